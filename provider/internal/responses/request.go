// Package responses is OpenAI's Responses wire format, used without state on
// the server: each request carries the whole conversation.
package responses

import (
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

const (
	maxID          = 64
	minOutputLimit = 16
)

// Format is the [wire.Format].
type Format struct{}

// Route implements [wire.Format].
func (Format) Route(base, _ string) wire.Route {
	const path = "/responses"
	return wire.Route{
		Path:       strings.TrimSuffix(base, path) + path,
		KeyHeader:  "Authorization",
		Reserved:   []string{"input", "instructions", "tools"},
		Quirks:     wire.FilesInResults,
		SearchTool: `{"type":"web_search"}`,
		BaseForm:   "ends in /v1; a server that has only Chat Completions needs the prefix compat/",
	}
}

// Tools implements [wire.Format].
func (Format) Tools(w *rawjson.Writer, tools []wire.Tool) {
	w.Next(`"tools":[`)
	for _, t := range tools {
		// Strict is the default here, and makes a model fill in optional arguments.
		w.Next(`{"type":"function","strict":false,"name":`).String(t.Name).
			Raw(`,"description":`).String(t.Description).Raw(`,"parameters":`).Value(t.Schema).Raw(`}`)
	}
	w.Raw(`]`)
}

// Open implements [wire.Format].
func (Format) Open(w *rawjson.Writer, instructions string, _ wire.Quirks) {
	if instructions != "" {
		w.Next(`"instructions":`).String(instructions)
	}
	w.Next(`"input":[`)
}

// Message implements [wire.Format].
func (Format) Message(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	switch m.Role {
	case belay.RoleAssistant:
		writeAssistant(w, m, c)
	case belay.RoleTool:
		for out, files := range wire.Results(m) {
			w.Next(`{"type":"function_call_output","call_id":`).String(wire.WordID(out.CallID, maxID)).Raw(`,"output":`)
			if len(files) == 0 {
				w.String(out.Text)
			} else {
				writeContent(w, out.Text, files)
			}
			w.Raw(`}`)
		}
	default:
		writeContent(w.Next(`{"type":"message","role":"user","content":`), m.Text, m.Attachments)
		w.Raw(`}`)
	}
}

func writeContent(w *rawjson.Writer, text string, files []belay.Attachment) {
	w.Raw(`[`)
	if text != "" {
		w.Next(`{"type":"input_text","text":`).String(text).Raw(`}`)
	}
	for _, a := range files {
		switch wire.KindOf(a) {
		case wire.Image:
			w.Next(`{"type":"input_image","detail":"auto","image_url":`).Base64(wire.DataURL(a), a.Data).Raw(`}`)
		case wire.PDF:
			w.Next(`{"type":"input_file","filename":`).String(wire.FileName(a)).
				Raw(`,"file_data":`).Base64(wire.DataURL(a), a.Data).Raw(`}`)
		case wire.TextFile:
			w.Next(`{"type":"input_text","text":`).String(wire.FileText(a)).Raw(`}`)
		}
	}
	w.Raw(`]`)
}

func writeAssistant(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	parts := wire.Parts(m)
	for len(parts) > 0 && parts[len(parts)-1].Kind == wire.DataPart {
		parts = parts[:len(parts)-1] // reasoning is refused without the item that it led to
	}
	for _, p := range parts {
		switch p.Kind {
		case wire.DataPart:
			w.Next("").Value(p.Data)
		case wire.TextPart:
			writeOutput(w.Next(""), p.Text, p.Data)
		case wire.CallPart:
			w.Next(`{"type":"function_call","call_id":`).String(wire.WordID(p.Call.ID, maxID)).
				Raw(`,"name":`).String(c.Tools.Name(p.Call.Name)).
				Raw(`,"arguments":`).String(string(wire.Args(p.Call))).Splice(p.Data).Raw(`}`)
		}
	}
}

func writeOutput(w *rawjson.Writer, text string, marks []byte) *rawjson.Writer {
	return w.Raw(`{"type":"message","role":"assistant","status":"completed","content":[{"type":"output_text","text":`).
		String(text).Raw(`,"annotations":[]}]`).Splice(marks).Raw(`}`)
}

// Settings implements [wire.Format].
func (Format) Settings(s wire.Settings) any {
	var body struct {
		Model           string   `json:"model"`
		Stream          bool     `json:"stream"`
		Store           bool     `json:"store"`
		Include         []string `json:"include,omitzero"`
		CacheKey        string   `json:"prompt_cache_key,omitzero"`
		Temperature     *float64 `json:"temperature,omitzero"`
		MaxOutputTokens int      `json:"max_output_tokens,omitzero"`
		Reasoning       struct {
			Effort  string `json:"effort,omitzero"`
			Summary string `json:"summary,omitzero"`
		} `json:"reasoning,omitzero"`
		Text struct {
			Format *wire.NamedSchema `json:"format"`
		} `json:"text,omitzero"`
		ToolChoice string `json:"tool_choice,omitzero"`
	}
	body.Model, body.Stream, body.Temperature, body.Reasoning.Effort = s.Model, true, s.Temperature, s.Effort
	if !s.Quirks.Has(wire.OmitReasoning) {
		body.Include = []string{"reasoning.encrypted_content"}
	}
	if !s.Quirks.Has(wire.OmitSummary) {
		body.Reasoning.Summary = "auto"
	}
	if format := wire.NameSchema(s.Schema); format != nil {
		format.Type, body.Text.Format = "json_schema", format
	}
	body.CacheKey = s.CacheKey()
	if s.OutputLimit > 0 {
		body.MaxOutputTokens = max(s.OutputLimit, minOutputLimit)
	}
	body.ToolChoice = s.ToolChoice()
	return &body
}

// Diagnose implements [wire.Format].
func (Format) Diagnose(f *fault.Failure) (r wire.Remedy) {
	switch {
	case f.SaysUnsupported("prompt_cache_key"):
		r.Quirks = wire.OmitCache
	case f.SaysUnsupported("encrypted content", "encrypted_content", `"include"`, "'include'", "`include`"):
		r.Quirks = wire.OmitReasoning
	case f.Says("must alternate"):
		r.Quirks = wire.Alternate
	case f.SaysUnsupported("'reasoning'"): // the setting, and not an item
	case f.Says("encrypted content", "encrypted_content", "'rs_", " rs_", "'ws_", "'reasoning'", "reasoning item"):
		r.DropReasoning = true
	}
	return r
}
