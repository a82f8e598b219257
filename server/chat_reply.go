package server

import (
	"net/http"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
)

// restartNotice follows text that a failed attempt made void. OpenAI's stream has
// no way to take text back, and a silent join would read as one answer.
const restartNotice = "\n\n[The reply broke off, and starts again.]\n\n"

// A chatReply is a run as a chat completion, streamed or not.
type chatReply struct {
	*stream
	id      string
	created int64
	// live is set where text is sent as the model writes it.
	live         bool
	includeUsage bool

	opened  bool // the chunk with the role has been sent
	hadText bool // an earlier message had text
	// sent is what the client has of the present message. received is how much of
	// that the present attempt has written: less than all after a retry.
	sent     strings.Builder
	received int
	last     string // the last whole message
}

type completion struct {
	ID      string     `json:"id"`
	Object  string     `json:"object"`
	Created int64      `json:"created"`
	Model   string     `json:"model"`
	Choices []choice   `json:"choices"`
	Usage   *chatUsage `json:"usage,omitempty"`
}

type choice struct {
	Index        int         `json:"index"`
	Message      *chatAnswer `json:"message,omitempty"`
	Delta        *chatDelta  `json:"delta,omitempty"`
	Logprobs     *struct{}   `json:"logprobs"`
	FinishReason *string     `json:"finish_reason"`
}

type chatAnswer struct {
	Role    belay.MessageRole `json:"role"`
	Content string            `json:"content"`
	Refusal *string           `json:"refusal"`
}

type chatDelta struct {
	Role      belay.MessageRole `json:"role,omitempty"`
	Content   *string           `json:"content,omitempty"`
	Reasoning string            `json:"reasoning_content,omitempty"`
}

type chatUsage struct {
	Prompt        int `json:"prompt_tokens"`
	Completion    int `json:"completion_tokens"`
	Total         int `json:"total_tokens"`
	PromptDetails struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	CompletionDetails struct {
		Reasoning int `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

func newChatUsage(u belay.Usage) *chatUsage {
	usage := &chatUsage{Prompt: u.InputTokens, Completion: u.OutputTokens, Total: u.InputTokens + u.OutputTokens}
	usage.PromptDetails.Cached, usage.CompletionDetails.Reasoning = u.CachedTokens, u.ReasoningTokens
	return usage
}

func (r *chatReply) relay(e belay.Event) {
	switch {
	case !r.live:
	case e.Type == belay.EventReasoningDelta:
		r.sendChoice(choice{Delta: &chatDelta{Reasoning: e.Text}})
	case e.Type == belay.EventTextDelta:
		r.addDelta(e.Text)
	case e.Type == belay.EventAttemptFailed:
		r.received = 0
	case e.Type == belay.EventMessage && e.Message.Role == belay.RoleAssistant:
		r.endMessage(e.Message.Text)
	}
}

// addDelta sends more of the present message, skipping what the client has already.
func (r *chatReply) addDelta(text string) {
	ahead := r.sent.String()[r.received:]
	switch {
	case strings.HasPrefix(ahead, text):
	case strings.HasPrefix(text, ahead):
		r.appendText(text[len(ahead):])
	default:
		r.restart(r.sent.String()[:r.received] + text)
	}
	r.received += len(text)
}

// endMessage sends whatever the client lacks of a whole message.
func (r *chatReply) endMessage(text string) {
	if rest, ok := strings.CutPrefix(text, r.sent.String()); ok {
		r.appendText(rest)
	} else {
		r.restart(text)
	}
	r.hadText = r.hadText || text != ""
	r.sent.Reset()
	r.received, r.last = 0, text
}

func (r *chatReply) restart(text string) {
	r.sendText(restartNotice)
	r.sent.Reset()
	r.hadText = false
	r.appendText(text)
}

func (r *chatReply) appendText(text string) {
	if text == "" {
		return
	}
	if r.hadText && r.sent.Len() == 0 {
		r.sendText("\n\n")
	}
	r.sent.WriteString(text)
	r.sendText(text)
}

func (r *chatReply) sendText(text string) { r.sendChoice(choice{Delta: &chatDelta{Content: &text}}) }

func (r *chatReply) sendChoice(c choice) {
	if !r.opened {
		r.opened = true
		r.sendChoice(choice{Delta: &chatDelta{Role: belay.RoleAssistant, Content: new("")}})
	}
	r.sendChunk([]choice{c}, nil)
}

func (r *chatReply) sendChunk(choices []choice, usage *chatUsage) {
	r.sendJSON(completion{r.id, "chat.completion.chunk", r.created, modelID, choices, usage})
}

func (r *chatReply) sendJSON(value any) {
	data, _ := jsonx.Marshal(value) // strings and integers always encode
	r.send(0, data)
}

func (r *chatReply) finish(o *belay.Outcome) error {
	usage, stop := newChatUsage(o.Usage), new("stop")
	if !r.sse {
		answer := choice{Message: &chatAnswer{Role: belay.RoleAssistant, Content: o.Text}, FinishReason: stop}
		return r.x.reply(http.StatusOK, completion{r.id, "chat.completion", r.created, modelID, []choice{answer}, usage})
	}
	// An answer can also be a final tool's result, or several messages that were cut at the output limit.
	if r.last == "" || !strings.HasSuffix(strings.TrimSpace(o.Text), strings.TrimSpace(r.last)) {
		r.endMessage(o.Text)
	}
	r.sendChoice(choice{Delta: &chatDelta{}, FinishReason: stop})
	if r.includeUsage {
		r.sendChunk([]choice{}, usage)
	}
	r.send(0, []byte("[DONE]"))
	return nil
}

// fail returns the error for the HTTP status to report, or streams it if the status has been sent.
func (r *chatReply) fail(err error) error {
	if !r.begun {
		return err
	}
	r.sendJSON(r.x.errorBody(r.x.classify(err)))
	return nil
}
