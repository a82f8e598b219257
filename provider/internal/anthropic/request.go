// Package anthropic is the Messages wire format.
package anthropic

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

// Format is the [wire.Format].
type Format struct{}

// Route implements [wire.Format].
func (Format) Route(base, _ string) wire.Route {
	return wire.Route{
		Path:        strings.TrimSuffix(strings.TrimSuffix(base, "/messages"), "/v1") + "/v1/messages",
		Header:      http.Header{"Anthropic-Version": {"2023-06-01"}},
		KeyHeader:   "X-Api-Key",
		Reserved:    []string{"messages", "system", "tools"},
		OutputLimit: 32000,
		Quirks:      wire.PlainProperties | wire.EagerTools | wire.FilesInResults,
		SearchTool:  `{"type":"web_search_20250305","name":"web_search"}`,
		BaseForm:    "is the server's origin",
	}
}

// Tools implements [wire.Format].
func (Format) Tools(w *rawjson.Writer, tools []wire.Tool) {
	w.Next(`"tools":[`)
	for _, t := range tools {
		w.Next(`{"name":`).String(t.Name).Raw(`,"description":`).String(t.Description).
			Raw(`,"input_schema":`).Value(t.Schema)
		if t.Eager {
			w.Raw(`,"eager_input_streaming":true`)
		}
		w.Raw(`}`)
	}
	w.Raw(`]`)
}

// Open implements [wire.Format].
func (Format) Open(w *rawjson.Writer, instructions string, quirks wire.Quirks) {
	if !blank(instructions) {
		w.Next(`"system":[{"type":"text","text":`).String(instructions)
		if !quirks.Has(wire.OmitCache) {
			w.Raw(`,"cache_control":{"type":"ephemeral"}`) // sessions with the same instructions share this prefix
		}
		w.Raw(`}]`)
	}
	w.Next(`"messages":[`)
}

// Message implements [wire.Format]. The server joins neighbouring user messages.
func (Format) Message(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	switch m.Role {
	case belay.RoleAssistant:
		w.Next(`{"role":"assistant","content":[`)
		for _, p := range wire.Parts(m) {
			switch p.Kind {
			case wire.DataPart:
				w.Next("").Value(p.Data)
			case wire.TextPart:
				writeText(w, p.Text, p.Data)
			case wire.CallPart:
				w.Next(`{"type":"tool_use","id":`).String(callID(p.Call.ID)).
					Raw(`,"name":`).String(c.Tools.Name(p.Call.Name)).Raw(`,"input":`).Value(wire.Args(p.Call)).Raw(`}`)
			}
		}
	case belay.RoleTool:
		w.Next(`{"role":"user","content":[`)
		for out, files := range wire.Results(m) {
			w.Next(`{"type":"tool_result","tool_use_id":`).String(callID(out.CallID)).Raw(`,"content":`)
			if len(files) == 0 {
				w.String(out.Text)
			} else {
				writeContent(w.Raw(`[`), out.Text, files)
				w.Raw(`]`)
			}
			if out.Failed {
				w.Raw(`,"is_error":true`)
			}
			w.Raw(`}`)
		}
	default:
		w.Next(`{"role":"user","content":[`)
		writeContent(w, m.Text, m.Attachments)
	}
	w.Raw(`]}`)
}

func writeContent(w *rawjson.Writer, text string, files []belay.Attachment) {
	writeText(w, text, nil)
	for _, a := range files {
		switch wire.KindOf(a) {
		case wire.Image:
			writeFile(w, "image", a)
		case wire.PDF:
			writeFile(w, "document", a)
		case wire.TextFile:
			writeText(w, wire.FileText(a), nil)
		}
	}
}

func writeText(w *rawjson.Writer, text string, members []byte) {
	if !blank(text) { // the server refuses a block of white space
		w.Next(`{"type":"text","text":`).String(text).Splice(members).Raw(`}`)
	}
}

func writeFile(w *rawjson.Writer, blockType string, a belay.Attachment) {
	w.Next(`{"type":`).String(blockType).Raw(`,"source":{"type":"base64","media_type":`).String(a.MediaType).
		Raw(`,"data":`).Base64("", a.Data).Raw(`}}`)
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

func callID(id string) string { return wire.WordID(id, 64) }

// Settings implements [wire.Format].
func (Format) Settings(s wire.Settings) any {
	type typed struct {
		Type string `json:"type"`
	}
	var body struct {
		Model     string `json:"model"`
		Stream    bool   `json:"stream"`
		MaxTokens int    `json:"max_tokens"`
		// At the top level this marks the last block, and no message has to change
		// when the next one takes over the mark.
		CacheControl typed    `json:"cache_control,omitzero"`
		Temperature  *float64 `json:"temperature,omitzero"`
		Thinking     Thinking `json:"thinking,omitzero"`
		OutputConfig struct {
			Effort string `json:"effort,omitzero"`
			Format struct {
				Type   string          `json:"type"`
				Schema json.RawMessage `json:"schema"`
			} `json:"format,omitzero"`
		} `json:"output_config,omitzero"`
		ToolChoice typed `json:"tool_choice,omitzero"`
	}
	body.Model, body.Stream, body.MaxTokens, body.Temperature = s.Model, true, s.OutputLimit, s.Temperature
	if !s.Quirks.Has(wire.OmitCache) {
		body.CacheControl.Type = "ephemeral"
	}
	body.Thinking = NewThinking(s)
	if body.Thinking.Type == "adaptive" {
		body.OutputConfig.Effort = s.Effort
	}
	if s.Schema != nil && (wire.Subset{Keywords: []string{"default"}}).Has(s.Schema) {
		body.OutputConfig.Format.Type, body.OutputConfig.Format.Schema = "json_schema", s.Schema
	}
	switch {
	case s.ForbidCalls:
		body.ToolChoice.Type = "none"
	case ForcesCall(s):
		body.ToolChoice.Type = "any"
	}
	return &body
}

// Thinking is how a request asks Claude to reason.
type Thinking struct {
	Type    string `json:"type"`
	Budget  int    `json:"budget_tokens,omitzero"`
	Display string `json:"display,omitzero"`
}

// NewThinking returns the zero value if the settings leave reasoning to the model's default.
func NewThinking(s wire.Settings) Thinking {
	budget := s.ThinkingBudget()
	switch {
	case s.Effort == "" && (!s.Quirks.Has(wire.ThinksUnasked) || s.Quirks.Has(wire.OmitSummary)),
		s.Quirks.Has(wire.BudgetThinking) && (budget == 0 || budget >= s.OutputLimit):
		return Thinking{}
	case s.Quirks.Has(wire.BudgetThinking):
		return Thinking{Type: "enabled", Budget: budget}
	case s.Quirks.Has(wire.OmitSummary):
		return Thinking{Type: "adaptive"}
	}
	return Thinking{Type: "adaptive", Display: "summarized"}
}

// ForcesCall reports whether to require a call. That leaves no room to think, so an effort wins over it.
func ForcesCall(s wire.Settings) bool {
	return s.RequireCall && (s.Effort == "" || NewThinking(s).Type == "")
}

// Diagnose implements [wire.Format].
func (Format) Diagnose(f *fault.Failure) (r wire.Remedy) {
	switch {
	case f.SaysUnsupported("cache_control"):
		r.Quirks = wire.OmitCache
	case f.SaysUnsupported("adaptive", "effort parameter") && !f.Says("display"), f.Says("input tag 'adaptive'"):
		r.Quirks = wire.BudgetThinking
	case f.Says("must alternate"):
		r.Quirks = wire.Alternate
	case f.Says("bound to a different conversation", "encrypted_content", "encrypted_index", "server_tool_use"),
		f.Says("thinking") && f.Says("signature", "cannot be modified", "final block", "invalid `data`"):
		r.DropReasoning = true
	}
	return r
}
