// Package chat is the Chat Completions wire format, in the many dialects of the
// servers that imitate it.
package chat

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

// Route implements [wire.Format].
func (Format) Route(base, _ string) wire.Route {
	const path = "/chat/completions"
	return wire.Route{
		Path:      strings.TrimSuffix(base, path) + path,
		KeyHeader: "Authorization",
		Reserved:  []string{"messages", "tools"},
		Quirks:    wire.SearchOption,
		BaseForm:  "usually ends in /v1",
	}
}

// Tools implements [wire.Format].
func (Format) Tools(w *rawjson.Writer, tools []wire.Tool) {
	w.Next(`"tools":[`)
	for _, t := range tools {
		w.Next(`{"type":"function","function":{"name":`).String(t.Name).
			Raw(`,"description":`).String(t.Description).Raw(`,"parameters":`).Value(t.Schema).Raw(`}}`)
	}
	w.Raw(`]`)
}

// Open implements [wire.Format].
func (Format) Open(w *rawjson.Writer, instructions string, _ wire.Quirks) {
	w.Next(`"messages":[`)
	if instructions != "" {
		w.Next(`{"role":"system","content":`).String(instructions).Raw(`}`)
	}
}

// Message implements [wire.Format].
func (Format) Message(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	switch m.Role {
	case belay.RoleAssistant:
		writeAssistant(w, m, c)
	case belay.RoleTool:
		for _, out := range m.ToolOutputs {
			w.Next(`{"role":"tool","tool_call_id":`).String(callID(out.CallID, c.Quirks)).
				Raw(`,"content":`).String(out.Text).Raw(`}`)
		}
	default:
		writeUser(w, m)
	}
}

func writeUser(w *rawjson.Writer, m *belay.Message) {
	w.Next(`{"role":"user","content":`)
	// Servers for text-only models refuse a list of parts.
	if !slices.ContainsFunc(m.Attachments, func(a belay.Attachment) bool { return wire.KindOf(a) != wire.TextFile }) {
		text := m.Text
		for _, a := range m.Attachments {
			text += "\n\n" + wire.FileText(a)
		}
		w.String(text).Raw(`}`)
		return
	}
	w.Raw(`[`)
	if m.Text != "" {
		w.Next(`{"type":"text","text":`).String(m.Text).Raw(`}`)
	}
	for _, a := range m.Attachments {
		switch wire.KindOf(a) {
		case wire.Image:
			w.Next(`{"type":"image_url","image_url":{"url":`).Base64(wire.DataURL(a), a.Data).Raw(`}}`)
		case wire.PDF:
			w.Next(`{"type":"file","file":{"filename":`).String(wire.FileName(a)).
				Raw(`,"file_data":`).Base64(wire.DataURL(a), a.Data).Raw(`}}`)
		case wire.TextFile:
			w.Next(`{"type":"text","text":`).String(wire.FileText(a)).Raw(`}`)
		}
	}
	w.Raw(`]}`)
}

func writeAssistant(w *rawjson.Writer, m *belay.Message, c wire.Context) {
	parts := wire.Parts(m)
	var reasoning []byte
	if len(parts) > 0 && parts[0].Kind == wire.DataPart {
		reasoning = parts[0].Data
	}
	thinking := rawjson.Get(reasoning, "content")
	w.Next(`{"role":"assistant","content":`)
	switch {
	case thinking != nil:
		w.Raw(`[`).Value(thinking)
		if m.Text != "" {
			w.Next(`{"type":"text","text":`).String(m.Text).Raw(`}`)
		}
		w.Raw(`]`)
	case m.Text == "":
		w.Raw(`null`).Splice(reasoning)
	default:
		w.String(m.Text).Splice(reasoning)
	}
	if c.Quirks.Has(wire.RequireReasoning) && rawjson.ParseObject(reasoning).Get("reasoning_content") == nil {
		w.Next(`"reasoning_content":""`)
	}
	if len(m.ToolCalls) > 0 {
		w.Next(`"tool_calls":[`)
		for _, p := range parts {
			if p.Kind != wire.CallPart {
				continue
			}
			w.Next(`{"id":`).String(callID(p.Call.ID, c.Quirks)).
				Raw(`,"type":"function","function":{"name":`).String(c.Tools.Name(p.Call.Name)).
				Raw(`,"arguments":`).String(string(wire.Args(p.Call))).Raw(`}`).Splice(p.Data)
			if p.Data == nil && p.Call == &m.ToolCalls[0] && c.Quirks.Has(wire.SignCalls) {
				w.Next(`"extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}`)
			}
			w.Raw(`}`)
		}
		w.Raw(`]`)
	}
	w.Raw(`}`)
}

func callID(id string, quirks wire.Quirks) string {
	if quirks.Has(wire.ShortIDs) {
		return wire.ShortID(id)
	}
	return wire.BoundedID(id, 40)
}

// Settings implements [wire.Format].
func (Format) Settings(s wire.Settings) any {
	var body struct {
		Model         string `json:"model"`
		Stream        bool   `json:"stream"`
		StreamOptions struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options,omitzero"`
		CacheControl struct {
			Type string `json:"type"`
		} `json:"cache_control,omitzero"`
		Temperature         *float64 `json:"temperature,omitzero"`
		MaxTokens           int      `json:"max_tokens,omitzero"`
		MaxCompletionTokens int      `json:"max_completion_tokens,omitzero"`
		Effort              string   `json:"reasoning_effort,omitzero"`
		ToolChoice          string   `json:"tool_choice,omitzero"`
		CacheKey            string   `json:"prompt_cache_key,omitzero"`
		ResponseFormat      struct {
			Type   string            `json:"type"`
			Schema *wire.NamedSchema `json:"json_schema"`
		} `json:"response_format,omitzero"`
		SearchOptions json.RawMessage `json:"web_search_options,omitzero"`
		Plugins       json.RawMessage `json:"plugins,omitzero"`
	}
	body.Model, body.Stream, body.Temperature, body.Effort = s.Model, true, s.Temperature, s.Effort
	body.StreamOptions.IncludeUsage = !s.Quirks.Has(wire.OmitUsageOption)
	if s.Quirks.Has(wire.AskCache) && !s.Quirks.Has(wire.OmitCache) {
		body.CacheControl.Type = "ephemeral"
	}
	if s.Quirks.Has(wire.CompletionTokens) {
		body.MaxCompletionTokens = s.OutputLimit
	} else {
		body.MaxTokens = s.OutputLimit
	}
	body.ToolChoice = s.ToolChoice()
	if s.Quirks.Has(wire.CacheKeyField) {
		body.CacheKey = s.CacheKey()
	}
	if schema := wire.NameSchema(s.Schema); schema != nil {
		body.ResponseFormat.Type, body.ResponseFormat.Schema = "json_schema", schema
	}
	switch {
	case s.WebSearch && s.Quirks.Has(wire.SearchPlugin):
		body.Plugins = []byte(`[{"id":"web"}]`)
	case s.WebSearch:
		body.SearchOptions = []byte(`{}`)
	}
	return &body
}

// Diagnose implements [wire.Format].
func (Format) Diagnose(f *fault.Failure) (r wire.Remedy) {
	switch {
	case f.SaysUnsupported("stream_options"):
		r.Quirks = wire.OmitUsageOption
	case f.SaysUnsupported("cache_control"):
		r.Quirks = wire.OmitCache
	case f.SaysUnsupported("max_completion_tokens"): // "max_tokens is not supported: use ..."
		r.Quirks = wire.CompletionTokens
	case f.Says("must alternate", "unexpected role 'user'"):
		r.Quirks = wire.Alternate
	case f.Says("property keys should match"): // Anthropic's, through a gateway
		r.Quirks = wire.PlainProperties
	case f.Says("length of 9"):
		r.Quirks = wire.ShortIDs
	case f.Says("effort"): // the user's setting was refused, so dropping reasoning would not help
	case f.Says("reasoning_content") && f.Says("passed back", "missing", "required"):
		r.Quirks = wire.RequireReasoning
	case f.SaysUnsupported("reasoning", "extra_content"), f.Says("thinkchunk", "'thinking'"):
		r.Quirks = wire.OmitReasoning
	case f.Says("missing a thought_signature", "missing a `thought_signature`"):
		r.Quirks = wire.SignCalls
	case f.Says("signature", "encrypted", "reasoning_details", "reasoning_content"):
		r.DropReasoning = true
	}
	return r
}
