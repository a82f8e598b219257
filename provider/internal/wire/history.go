package wire

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/rawjson"
)

// A History is the encoded form of a conversation. It encodes each message
// once, for as long as each request extends the one before.
type History struct {
	Format Format
	// Replayable reports whether provider data may go back to this model.
	Replayable func(*belay.Opaque) bool

	mu           sync.Mutex
	tools        *Toolset
	instructions string
	quirks       Quirks
	sources      []*belay.Message
	last         *belay.Message // as it was written
	prompt       Prompt
}

// A Prompt is a request body up to and including its last message.
type Prompt struct {
	// Pieces are shared with other requests, and never change.
	Pieces [][]byte
	// Weight is the size in bytes, with a fixed sum for each image and PDF.
	Weight int
	// FilesInResults reports that some result holds a file.
	FilesInResults bool

	messages int
}

// fileWeight stands for an image or a PDF, whose bytes say little of its tokens.
const fileWeight = 6000

var writers = sync.Pool{New: func() any { return new(rawjson.Writer) }}

// Encode returns the prompt of req.
func (h *History) Encode(req *belay.Request, tools *Toolset, quirks Quirks) Prompt {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := writers.Get().(*rawjson.Writer)
	defer writers.Put(w)

	n := len(h.sources)
	if h.tools != tools || h.instructions != req.Instructions || h.quirks != quirks ||
		n == 0 || n > len(req.Messages) || !slices.Equal(h.sources, req.Messages[:n]) {
		h.tools, h.instructions, h.quirks, h.sources, h.last = tools, req.Instructions, quirks, nil, nil
		h.prompt = Prompt{Pieces: [][]byte{tools.opening}, Weight: len(tools.opening)}
		// The writer needs the last byte of the piece before, to place its commas.
		w.Value(tools.opening[len(tools.opening)-1:])
		h.Format.Open(w, req.Instructions, quirks)
		h.extend(w, req.Messages, 1)
	} else {
		h.extend(w, req.Messages[n:], 0)
	}
	return h.prompt.clipped()
}

func (p Prompt) clipped() Prompt {
	p.Pieces = slices.Clip(p.Pieces)
	return p
}

// Fork returns a copy of h that shares what is encoded so far.
func (h *History) Fork() *History {
	h.mu.Lock()
	defer h.mu.Unlock()
	return &History{
		Format: h.Format, Replayable: h.Replayable,
		tools: h.tools, instructions: h.instructions, quirks: h.quirks, sources: slices.Clip(h.sources), last: h.last,
		prompt: h.prompt.clipped(),
	}
}

// Forget makes the next request encode every message anew.
func (h *History) Forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sources = nil
}

// extend adds one piece: what w holds from skip on, followed by messages.
func (h *History) extend(w *rawjson.Writer, messages []*belay.Message, skip int) {
	for _, m := range messages {
		h.add(w, m)
	}
	if h.last == nil || h.last.Role == belay.RoleAssistant {
		h.write(w, &userBridge) // newer models refuse to continue a message of their own
	}
	h.sources = append(h.sources, messages...)
	if piece := w.Buf[skip:]; len(piece) > 0 {
		h.prompt.Pieces = append(h.prompt.Pieces, bytes.Clone(piece))
		h.prompt.Weight += len(piece)
	}
	w.Buf = w.Buf[:0]
}

// Bridges stand between messages that a server refuses as neighbours. Merging
// the neighbours would change a message that was already sent.
var (
	userBridge      = belay.Message{Role: belay.RoleUser, Text: "Continue."}
	assistantBridge = belay.Message{Role: belay.RoleAssistant, Text: "Understood."}
)

// add writes m in the form that [Format.Message] is promised.
func (h *History) add(w *rawjson.Writer, source *belay.Message) {
	m := *source
	blank := strings.TrimSpace(m.Text) == ""
	switch m.Role {
	case belay.RoleTool:
		if len(m.Attachments) > 0 && !h.fitsResults(source) {
			m.Attachments = nil
			h.write(w, &m)
			h.write(w, toolFiles(source.Attachments))
			return
		}
		h.prompt.FilesInResults = h.prompt.FilesInResults || len(m.Attachments) > 0
	case belay.RoleAssistant:
		m.ToolCalls = h.tools.wireCalls(m.ToolCalls)
		if m.Opaque != nil && (h.quirks.Has(OmitReasoning) || !h.Replayable(m.Opaque)) {
			m.Opaque = nil
		}
		if blank && len(m.ToolCalls) == 0 {
			m.Text = "(empty)"
		}
	default:
		m.Role = belay.RoleUser
		if blank && len(m.Attachments) == 0 {
			m.Text = "(empty)"
		} else if blank {
			m.Text = ""
		}
	}
	h.write(w, &m)
}

// fitsResults reports whether each of m's files can go into the result that it came with.
func (h *History) fitsResults(m *belay.Message) bool {
	files := 0
	for _, out := range m.ToolOutputs {
		files += max(0, out.Files)
	}
	return files == len(m.Attachments) && h.quirks.Has(FilesInResults) && !h.quirks.Has(FilesAfterResults)
}

func (h *History) write(w *rawjson.Writer, m *belay.Message) {
	afterAssistant := h.last != nil && h.last.Role == belay.RoleAssistant
	switch {
	case m.Role == belay.RoleAssistant && (h.last == nil || afterAssistant):
		h.write(w, &userBridge)
	case m.Role == belay.RoleUser && h.last != nil && !afterAssistant && h.quirks.Has(Alternate):
		h.write(w, &assistantBridge)
	}
	h.Format.Message(w, m, Context{Quirks: h.quirks, Tools: h.tools, Previous: h.last, Index: h.prompt.messages})
	h.prompt.messages++
	h.last = m
	for _, a := range m.Attachments {
		if KindOf(a) != TextFile {
			h.prompt.Weight += fileWeight - len(a.Data)*4/3
		}
	}
}

// toolFiles returns the user message that carries a round's attachments. Not
// every wire can put them into a result, and none may come between results.
func toolFiles(files []belay.Attachment) *belay.Message {
	return &belay.Message{Role: belay.RoleUser, Text: "These files are from the tool results above, not from the user.", Attachments: files}
}
