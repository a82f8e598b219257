// Package gemini is the generateContent wire format.
package gemini

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

// Format is the [wire.Format].
type Format struct{}

// Route implements [wire.Format]. A base that names a version is taken as it is,
// which is how Vertex AI is reached.
func (Format) Route(base, model string) wire.Route {
	if !slices.ContainsFunc(strings.Split(base, "/"), func(segment string) bool { return strings.HasPrefix(segment, "v1") }) {
		base += "/v1beta"
	}
	if !strings.HasPrefix(model, "models/") && !strings.HasPrefix(model, "tunedModels/") {
		model = "models/" + model
	}
	early := strings.HasPrefix(model, "models/gemini-1.") || strings.HasPrefix(model, "models/gemini-2.")
	return wire.Route{
		Path:       strings.TrimSuffix(base, "/models") + "/" + model + ":streamGenerateContent",
		Query:      "alt=sse",
		KeyHeader:  "X-Goog-Api-Key",
		Reserved:   []string{"contents", "systemInstruction", "system_instruction", "tools"},
		Quirks:     wire.FilesInResults.If(!early) | wire.OmitSearchParts.If(early),
		SearchTool: `{"googleSearch":{}}`,
		BaseForm:   "is the server's origin",
	}
}

// Tools implements [wire.Format].
func (Format) Tools(w *rawjson.Writer, tools []wire.Tool) {
	w.Next(`"tools":[{"functionDeclarations":[`)
	for _, t := range tools {
		w.Next(`{"name":`).String(t.Name).Raw(`,"description":`).String(t.Description).
			Raw(`,"parametersJsonSchema":`).Value(t.Schema).Raw(`}`)
	}
	w.Raw(`]}]`)
}

// Open implements [wire.Format].
func (Format) Open(w *rawjson.Writer, instructions string, _ wire.Quirks) {
	if instructions != "" {
		w.Next(`"systemInstruction":{"parts":[{"text":`).String(instructions).Raw(`}]}`)
	}
	w.Next(`"contents":[`)
}

// Message implements [wire.Format].
func (Format) Message(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	switch m.Role {
	case belay.RoleAssistant:
		writeModel(w.Next(`{"role":"model","parts":[`), m, c)
	case belay.RoleTool:
		writeResults(w.Next(`{"role":"user","parts":[`), m, c)
	default:
		writeUser(w.Next(`{"role":"user","parts":[`), m)
	}
	w.Raw(`]}`)
}

func writeUser(w *rawjson.Writer, m *belay.Message) {
	if m.Text != "" {
		w.Next(`{"text":`).String(m.Text).Raw(`}`)
	}
	for _, a := range m.Attachments {
		if wire.KindOf(a) == wire.TextFile {
			w.Next(`{"text":`).String(wire.FileText(a)).Raw(`}`)
		} else {
			writeFile(w, a)
		}
	}
}

func writeFile(w *rawjson.Writer, a belay.Attachment) {
	w.Next(`{"inlineData":{"mimeType":`).String(a.MediaType).Raw(`,"data":`).Base64("", a.Data).Raw(`}}`)
}

func writeModel(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	for _, p := range wire.Parts(m) {
		switch {
		case p.Kind == wire.DataPart:
			w.Next("").Value(p.Data)
		case p.Kind == wire.TextPart && (p.Text != "" || p.Data != nil):
			w.Next(`{"text":`).String(p.Text).Splice(p.Data).Raw(`}`)
		case p.Kind == wire.CallPart:
			w.Next(`{"functionCall":{`)
			writeID(w, p, c.Quirks)
			w.Next(`"name":`).String(c.Tools.Name(p.Call.Name)).Raw(`,"args":`).Value(wire.Args(p.Call)).Raw(`}`)
			if signature := rawjson.ParseObject(p.Data).Get("thoughtSignature"); signature != nil {
				w.Raw(`,"thoughtSignature":`).Value(signature)
			} else if p.Call == &m.ToolCalls[0] {
				// The first call of a batch must be signed. This is the documented
				// stand-in for a call that the model did not make itself.
				w.Raw(`,"thoughtSignature":"skip_thought_signature_validator"`)
			}
			w.Raw(`}`)
		}
	}
}

func writeResults(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	var calls []wire.Part
	if c.Previous != nil {
		calls = slices.DeleteFunc(wire.Parts(c.Previous), func(p wire.Part) bool { return p.Kind != wire.CallPart })
	}
	for out, files := range wire.Results(m) {
		w.Next(`{"functionResponse":{`)
		name := out.Tool
		if len(calls) > 0 {
			name = calls[0].Call.Name
			writeID(w, calls[0], c.Quirks)
			calls = calls[1:]
		}
		key := "output"
		if out.Failed {
			key = "error"
		}
		w.Next(`"name":`).String(c.Tools.Name(name)).Raw(`,"response":{`).String(key).Raw(`:`).String(out.Text).Raw(`}`)
		if len(files) > 0 {
			w.Raw(`,"parts":[`)
			for _, a := range files {
				writeFile(w, a)
			}
			w.Raw(`]`)
		}
		w.Raw(`}}`)
	}
}

// writeID writes a call's id if the server gave it one. A server that gives none
// may refuse one, and pairs calls with results by their order.
func writeID(w *rawjson.Writer, call wire.Part, quirks wire.Quirks) {
	if !quirks.Has(wire.OmitCallIDs) && rawjson.ParseObject(call.Data).Get("id") != nil {
		w.Next(`"id":`).String(call.Call.ID)
	}
}

// Settings implements [wire.Format].
func (Format) Settings(s wire.Settings) any {
	var body struct {
		Generation struct {
			Temperature     *float64 `json:"temperature,omitzero"`
			MaxOutputTokens int      `json:"maxOutputTokens,omitzero"`
			Thinking        struct {
				Level   string `json:"thinkingLevel,omitzero"`
				Budget  *int   `json:"thinkingBudget,omitzero"`
				Summary bool   `json:"includeThoughts,omitzero"`
			} `json:"thinkingConfig,omitzero"`
			MediaType string          `json:"responseMimeType,omitzero"`
			Schema    json.RawMessage `json:"responseJsonSchema,omitzero"`
		} `json:"generationConfig,omitzero"`
		ToolConfig struct {
			Calling struct {
				Mode string `json:"mode"`
			} `json:"functionCallingConfig,omitzero"`
			SearchParts bool `json:"includeServerSideToolInvocations,omitzero"`
		} `json:"toolConfig,omitzero"`
	}
	body.Generation.Temperature, body.Generation.MaxOutputTokens = s.Temperature, s.OutputLimit
	thinking := &body.Generation.Thinking
	thinking.Summary = !s.Quirks.Has(wire.OmitSummary) && s.Effort != "none"
	if s.Effort != "" && s.Quirks.Has(wire.BudgetThinking) {
		thinking.Budget = new(s.ThinkingBudget())
	} else {
		thinking.Level = strings.ToUpper(s.Effort)
	}
	if rawjson.IsObject(s.Schema) {
		body.Generation.MediaType, body.Generation.Schema = "application/json", s.Schema
	}
	switch {
	case s.ForbidCalls:
		body.ToolConfig.Calling.Mode = "NONE"
	case s.RequireCall:
		body.ToolConfig.Calling.Mode = "ANY"
	}
	// Search goes together with functions only if its steps are in the history.
	body.ToolConfig.SearchParts = s.WebSearch && s.HasTools && !s.Quirks.Has(wire.OmitSearchParts)
	return &body
}

// Diagnose implements [wire.Format].
func (Format) Diagnose(f *fault.Failure) wire.Remedy {
	if f.Says(`unknown name "id"`) {
		return wire.Remedy{Quirks: wire.OmitCallIDs}
	}
	if f.SaysUnsupported("thinking level", "thinking_level", "thinkinglevel") {
		return wire.Remedy{Quirks: wire.BudgetThinking}
	}
	return wire.Remedy{DropReasoning: f.Says("thought signature", "thought_signature", "thoughtsignature")}
}
