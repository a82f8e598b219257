// Package converse is the wire format of Amazon Bedrock's ConverseStream.
package converse

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/anthropic"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

// Format is the [wire.Format]. Bedrock refuses a field that the model has no use for, so the
// optional ones go only to the families known to take them.
type Format struct{ claude, nova bool }

// For returns the format for a model's id or ARN.
func For(model string) Format {
	return Format{claude: strings.Contains(model, "anthropic.claude"), nova: strings.Contains(model, "amazon.nova")}
}

// Route implements [wire.Format].
func (f Format) Route(base, model string) wire.Route {
	route := wire.Route{
		Path:      base + "/model/" + strings.ReplaceAll(url.PathEscape(model), ":", "%3A") + "/converse-stream",
		Header:    http.Header{"Accept": {"application/vnd.amazon.eventstream"}},
		KeyHeader: "Authorization",
		Reserved:  []string{"messages", "system"},
		BaseForm:  "is the endpoint of Bedrock Runtime",
	}
	switch {
	case f.claude:
		route.OutputLimit, route.Quirks = 32000, wire.FilesInResults|wire.PlainProperties // as on Anthropic's own API
	case f.nova:
		route.Quirks = wire.FilesInResults
	}
	return route
}

// Tools implements [wire.Format]. The tools share a member with the tool choice, so they are
// among the settings.
func (Format) Tools(*rawjson.Writer, []wire.Tool) {}

// Open implements [wire.Format].
func (f Format) Open(w *rawjson.Writer, instructions string, quirks wire.Quirks) {
	if !blank(instructions) {
		writeText(w.Next(`"system":[`), instructions)
		f.writeCachePoint(w, quirks)
		w.Raw(`]`)
	}
	w.Next(`"messages":[`)
}

func (f Format) writeCachePoint(w *rawjson.Writer, quirks wire.Quirks) {
	if (f.claude || f.nova) && !quirks.Has(wire.OmitCache) {
		w.Raw(`,{"cachePoint":{"type":"default"}}`)
	}
}

// Message implements [wire.Format]. Roles must alternate, so it leaves a message open for
// the next one to join.
func (f Format) Message(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	switch {
	case c.Previous == nil:
		w.Next(`{"role":"user","content":[`)
	case m.Role == belay.RoleAssistant:
		w.Raw(`]},{"role":"assistant","content":[`)
	case c.Previous.Role == belay.RoleAssistant:
		w.Raw(`]},{"role":"user","content":[`)
	}
	switch m.Role {
	case belay.RoleAssistant:
		writeAssistant(w, m, c)
	case belay.RoleTool:
		f.writeResults(w, m, c)
	default:
		writeText(w, m.Text)
		for i, a := range m.Attachments {
			if m.Text == "" && wire.KindOf(a) == wire.PDF { // a document needs a text beside it
				writeText(w, wire.FileName(a))
			}
			writeFile(w, a, c.Index, i)
		}
	}
}

// Close implements [wire.Closer]. The cache point is outside what is kept, so it moves on
// with each request.
func (f Format) Close(w *rawjson.Writer, quirks wire.Quirks) {
	if f.claude { // Nova refuses one after a tool's result
		f.writeCachePoint(w, quirks)
	}
	w.Raw(`]}`)
}

// writeAssistant writes calls as text if no tool is offered, since the server then refuses
// them and their results.
func writeAssistant(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	callsAlone := c.Quirks.Has(wire.Alternate) && len(m.ToolCalls) > 0 && c.Tools.Offered > 0
	for _, p := range wire.Parts(m) {
		switch {
		case p.Kind == wire.DataPart:
			w.Next("").Value(p.Data)
		case p.Kind == wire.TextPart && !callsAlone:
			writeText(w, p.Text)
		case p.Kind == wire.CallPart && c.Tools.Offered == 0:
			writeText(w, fmt.Sprintf("[called %s with %s]", p.Call.Name, wire.Args(p.Call)))
		case p.Kind == wire.CallPart:
			w.Next(`{"toolUse":{"toolUseId":`).String(callID(p.Call.ID)).
				Raw(`,"name":`).String(c.Tools.Name(p.Call.Name)).Raw(`,"input":`).Value(wire.Args(p.Call)).Raw(`}}`)
		}
	}
}

func (f Format) writeResults(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	written := 0
	writeFiles := func(files []belay.Attachment) {
		for _, a := range files {
			writeFile(w, a, c.Index, written)
			written++
		}
	}
	for out, files := range wire.Results(m) {
		if c.Tools.Offered == 0 {
			writeText(w, fmt.Sprintf("[result of %s]\n%s", out.Tool, out.Text))
			writeFiles(files)
			continue
		}
		w.Next(`{"toolResult":{"toolUseId":`).String(callID(out.CallID)).Raw(`,"content":[`)
		if blank(out.Text) {
			out.Text = "(empty)"
		}
		writeText(w, out.Text)
		writeFiles(files)
		w.Raw(`]`)
		if out.Failed && (f.claude || f.nova) {
			w.Raw(`,"status":"error"`)
		}
		w.Raw(`}}`)
	}
}

func writeText(w *rawjson.Writer, text string) {
	if !blank(text) { // the server refuses a block of white space
		w.Next(`{"text":`).String(text).Raw(`}`)
	}
}

// writeFile names a document by its place. A name must be unique in the request, and has
// no room for a dot.
func writeFile(w *rawjson.Writer, a belay.Attachment, message, file int) {
	switch wire.KindOf(a) {
	case wire.Image:
		w.Next(`{"image":{"format":`).String(strings.TrimPrefix(a.MediaType, "image/"))
	case wire.PDF:
		words := strings.FieldsFunc(wire.FileName(a), func(r rune) bool {
			return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9')
		})
		w.Next(`{"document":{"format":"pdf","name":`).String(fmt.Sprintf("%.100s(%d-%d)", strings.Join(words, "-"), message, file))
	case wire.TextFile:
		writeText(w, wire.FileText(a))
		return
	}
	w.Raw(`,"source":{"bytes":`).Base64("", a.Data).Raw(`}}}`)
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

func callID(id string) string { return wire.WordID(id, 64) }

// Settings implements [wire.Format]. The wire cannot forbid a call.
func (f Format) Settings(s wire.Settings) any {
	var body struct {
		ToolConfig      json.RawMessage `json:"toolConfig,omitzero"`
		InferenceConfig struct {
			MaxTokens   int      `json:"maxTokens,omitzero"`
			Temperature *float64 `json:"temperature,omitzero"`
		} `json:"inferenceConfig,omitzero"`
		OutputConfig struct {
			Effort     string          `json:"effort,omitzero"`
			TextFormat json.RawMessage `json:"textFormat,omitzero"`
		} `json:"outputConfig,omitzero"`
		ModelFields struct {
			Thinking anthropic.Thinking `json:"thinking"`
		} `json:"additionalModelRequestFields,omitzero"`
	}
	body.InferenceConfig.MaxTokens, body.InferenceConfig.Temperature = s.OutputLimit, s.Temperature
	var thinking anthropic.Thinking
	if f.claude {
		thinking = anthropic.NewThinking(s)
	}
	body.ModelFields.Thinking = thinking
	if !f.claude || thinking.Type == "adaptive" {
		body.OutputConfig.Effort = s.Effort
	}
	if len(s.Tools) > 0 {
		body.ToolConfig = toolConfig(s.Tools, s.RequireCall && !f.claude || anthropic.ForcesCall(s))
	}
	if s.Schema != nil && (wire.Subset{Keywords: []string{"default"}}).Has(s.Schema) {
		body.OutputConfig.TextFormat = new(rawjson.Writer).
			Raw(`{"type":"json_schema","structure":{"jsonSchema":{"name":"answer","schema":`).String(string(s.Schema)).Raw(`}}}`).Buf
	}
	return &body
}

func toolConfig(tools []wire.Tool, requireCall bool) []byte {
	w := new(rawjson.Writer).Raw(`{"tools":[`)
	for _, t := range tools {
		w.Next(`{"toolSpec":{"name":`).String(t.Name)
		if t.Description != "" { // an empty one is refused
			w.Raw(`,"description":`).String(t.Description)
		}
		w.Raw(`,"inputSchema":{"json":`).Value(t.Schema).Raw(`}}}`)
	}
	w.Raw(`]`)
	if requireCall {
		w.Raw(`,"toolChoice":{"any":{}}`)
	}
	return w.Raw(`}`).Buf
}

// Diagnose implements [wire.Format].
func (Format) Diagnose(f *fault.Failure) (r wire.Remedy) {
	switch {
	case f.Says("cachepoint", "cache point", "cache_control", "prompt caching"):
		r.Quirks = wire.OmitCache
	case f.Says("in the same turn", "after role 'tool'"):
		r.Quirks = wire.Alternate
	case f.Says("reasoning content", "reasoningcontent") && !f.Says("signature"):
		r.Quirks = wire.OmitReasoning
	default:
		return anthropic.Format{}.Diagnose(f) // Bedrock passes on the words of Claude's server
	}
	return r
}
