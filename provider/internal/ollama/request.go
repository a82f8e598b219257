// Package ollama is Ollama's own chat format. Unlike its copy of Chat Completions, it can
// set the context length, and refuse input that does not fit in place of dropping it.
package ollama

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

// Format is the [wire.Format].
type Format struct {
	// Model returns what is known of the model now.
	Model func() Model
}

// ChatPath and ShowPath follow the base URL.
const (
	ChatPath = "/api/chat"
	ShowPath = "/api/show"
)

// Route implements [wire.Format].
func (Format) Route(base, _ string) wire.Route {
	base = strings.TrimSuffix(base, "/chat/completions")
	for _, suffix := range [...]string{"/v1", "/api", ChatPath} {
		if root, ok := strings.CutSuffix(base, suffix); ok {
			base = root
			break
		}
	}
	return wire.Route{
		Path:      base + ChatPath,
		KeyHeader: "Authorization",
		Reserved:  []string{"messages", "tools"},
		BaseForm:  "is the server's origin",
		Quirks:    wire.FilesInResults,
	}
}

// Tools implements [wire.Format].
func (Format) Tools(w *rawjson.Writer, tools []wire.Tool) {
	w.Next(`"tools":[`)
	for _, t := range tools {
		w.Next(`{"type":"function","function":{"name":`).String(t.Name).Raw(`,"description":`).String(t.Description).
			Raw(`,"parameters":`).Value(t.Schema).Raw(`}}`)
	}
	w.Raw(`]`)
}

// Open implements [wire.Format].
func (Format) Open(w *rawjson.Writer, instructions string, _ wire.Quirks) {
	w.Next(`"messages":[`)
	if instructions != "" {
		w.Raw(`{"role":"system","content":`).String(instructions).Raw(`}`)
	}
}

// Message implements [wire.Format].
func (f Format) Message(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	switch m.Role {
	case belay.RoleAssistant:
		writeAssistant(w, m, c)
	case belay.RoleTool:
		for out, files := range wire.Results(m) {
			w.Next(`{"role":"tool","tool_call_id":`).String(out.CallID).Raw(`,"tool_name":`).String(c.Tools.Name(out.Tool))
			f.writeContent(w, out.Text, files)
		}
	default:
		f.writeContent(w.Next(`{"role":"user"`), m.Text, m.Attachments)
	}
}

// writeContent writes the rest of a message.
func (f Format) writeContent(w *rawjson.Writer, text string, files []belay.Attachment) {
	var images []belay.Attachment
	for _, a := range files {
		switch note := f.Model().LeavesOut(a); {
		case note != "":
			text += "\n\n" + note
		case wire.KindOf(a) == wire.Image:
			images = append(images, a)
		default:
			text += "\n\n" + wire.FileText(a)
		}
	}
	w.Raw(`,"content":`).String(text)
	if len(images) > 0 {
		w.Raw(`,"images":[`)
		for _, a := range images {
			w.Next("").Base64("", a.Data)
		}
		w.Raw(`]`)
	}
	w.Raw(`}`)
}

// LeavesOut says why a is not sent, or returns "". The server would drop it without a word.
func (m Model) LeavesOut(a belay.Attachment) string {
	switch kind := wire.KindOf(a); {
	case kind == wire.PDF:
		return fmt.Sprintf("%s is left out: Ollama reads no PDF, so convert it to text first.", wire.FileName(a))
	case kind == wire.Image && m.NoVision:
		return fmt.Sprintf("%s is left out: this model cannot see images.", cmp.Or(a.Name, "An image"))
	}
	return ""
}

func writeAssistant(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	w.Next(`{"role":"assistant","content":`).String(m.Text)
	for _, p := range wire.Parts(m) {
		if p.Kind == wire.DataPart {
			w.Splice(p.Data)
		}
	}
	if len(m.ToolCalls) > 0 {
		w.Raw(`,"tool_calls":[`)
		for i := range m.ToolCalls {
			call := &m.ToolCalls[i]
			w.Next(`{"id":`).String(call.ID).Raw(`,"function":{"name":`).String(c.Tools.Name(call.Name)).
				Raw(`,"arguments":`).Value(wire.Args(call)).Raw(`}}`)
		}
		w.Raw(`]`)
	}
	w.Raw(`}`)
}

// Settings implements [wire.Format]. The wire cannot require or forbid a call.
func (f Format) Settings(s wire.Settings) any {
	var body struct {
		Model  string `json:"model"`
		Stream bool   `json:"stream"`
		// Both are sent as false. Truncate drops the oldest messages of a request that does
		// not fit, and Shift does so while the model writes.
		Truncate bool            `json:"truncate"`
		Shift    bool            `json:"shift"`
		Think    json.RawMessage `json:"think,omitzero"`
		Format   json.RawMessage `json:"format,omitzero"`
		Options  struct {
			Window      int      `json:"num_ctx"`
			OutputLimit int      `json:"num_predict,omitzero"`
			Temperature *float64 `json:"temperature,omitzero"`
		} `json:"options"`
	}
	model := f.Model()
	body.Model, body.Stream, body.Format = s.Model, true, s.Schema
	body.Options.Window, body.Options.OutputLimit, body.Options.Temperature = model.Window, s.OutputLimit, s.Temperature
	if s.Effort != "" && !model.NoThinking {
		body.Think = think(s.Effort)
	}
	return &body
}

// think spells an effort as the nearest of Ollama's levels.
func think(effort string) []byte {
	switch effort {
	case "none":
		return []byte("false")
	case "minimal":
		effort = "low"
	case "xhigh":
		effort = "high"
	}
	return rawjson.Quote(effort)
}

// Diagnose implements [wire.Format].
func (Format) Diagnose(*fault.Failure) wire.Remedy { return wire.Remedy{} }
