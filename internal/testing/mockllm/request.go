package mockllm

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// A Request is what a client sent, in the same terms for every wire.
type Request struct {
	Wire   Wire
	Time   time.Time
	URL    *url.URL
	Header http.Header
	Body   []byte
	// Refusal says why the request was illegal. The rest may then be incomplete.
	Refusal string

	Model        string
	Instructions string
	Tools        []Tool
	// Messages has a round's results in one message of the role "tool".
	Messages    []Message
	NoTools     bool
	OutputLimit int

	serial int
}

// A Tool is a tool's declaration.
type Tool struct {
	Name   string
	Schema json.RawMessage
}

// A Message has the role "user", "assistant" or "tool".
type Message struct {
	Role    string
	Text    string
	Files   []File
	Calls   []Call
	Results []Result
	// Reasoned reports that reasoning, or a true signature, came back with it.
	Reasoned bool
}

// A File is an image or a PDF.
type File struct {
	MediaType string
	Data      []byte
}

// A Result is a tool's output.
type Result struct{ CallID, Text string }

// Tokens returns the size of the request in the server's tokens.
func (r *Request) Tokens() int { return len(r.Body) / 4 }

// Last returns the last message.
func (r *Request) Last() Message { return r.Messages[len(r.Messages)-1] }

func newRequest(hr *http.Request) (*Request, bool) {
	r := &Request{Time: time.Now(), URL: hr.URL, Header: hr.Header}
	switch path := hr.URL.Path; {
	case strings.HasSuffix(path, "/v1/chat/completions"):
		r.Wire = Chat
	case strings.HasSuffix(path, "/v1/responses"):
		r.Wire = Responses
	case path == "/api/chat":
		r.Wire = Ollama
	case strings.HasPrefix(path, "/model/") && strings.HasSuffix(path, "/converse-stream"):
		r.Wire, r.Model = Bedrock, strings.TrimSuffix(strings.TrimPrefix(path, "/model/"), "/converse-stream")
	case strings.Contains(path, "/publishers/anthropic/models/") && strings.HasSuffix(path, ":streamRawPredict"):
		r.Wire, r.Model = Vertex, strings.TrimSuffix(path[strings.LastIndex(path, "/")+1:], ":streamRawPredict")
	case path == "/v1/messages":
		r.Wire = Anthropic
	case strings.HasPrefix(path, "/v1beta/models/") && strings.HasSuffix(path, ":streamGenerateContent"):
		r.Wire, r.Model = Gemini, strings.TrimSuffix(strings.TrimPrefix(path, "/v1beta/models/"), ":streamGenerateContent")
	}
	return r, r.Wire != "" && hr.Method == http.MethodPost
}

// strict decodes JSON, and refuses fields that v lacks.
func strict(data []byte, v any) error {
	if !json.Valid(data) || !utf8.Valid(data) {
		return errors.New("the body is not valid JSON")
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	return dec.Decode(v)
}

// textOrParts is content that is a string or a list.
type textOrParts[Part any] struct {
	Text  string
	Parts []Part
}

func (c *textOrParts[Part]) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &c.Text) == nil {
		return nil
	}
	return strict(data, &c.Parts)
}

// A refusal is in a vendor's words, which clients read.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// open returns the last message if it has the role, and else adds one.
func (r *Request) open(role string) *Message {
	if len(r.Messages) == 0 || r.Last().Role != role {
		r.Messages = append(r.Messages, Message{Role: role})
	}
	return &r.Messages[len(r.Messages)-1]
}

func (r *Request) addTool(pattern, name string, schema json.RawMessage) error {
	if !matches(pattern, name) {
		return refuse("tool name %q does not match the pattern %s", name, pattern)
	}
	if slices.ContainsFunc(r.Tools, func(t Tool) bool { return t.Name == name }) {
		return refuse("tool names must be unique: %q", name)
	}
	var root object
	if json.Unmarshal(schema, &root) != nil || root["type"] != "object" || root["properties"] == nil {
		return refuse("the schema of %q must be of type object, with properties", name)
	}
	for _, key := range []string{"anyOf", "oneOf", "allOf", "enum", "not"} {
		if root[key] != nil {
			return refuse("the schema of %q must not have %s at the top level", name, key)
		}
	}
	r.Tools = append(r.Tools, Tool{name, schema})
	return checkSchema(root)
}

func checkSchema(value any) error {
	schema, ok := value.(object)
	if !ok {
		return refuse("%v is not a schema", value)
	}
	if required, has := schema["required"]; has && required == nil {
		return refuse("required: None is not of type 'array'")
	}
	if schema["type"] == "array" {
		if schema["items"] == nil {
			return refuse("array schema missing items")
		}
		return checkSchema(schema["items"])
	}
	properties, _ := schema["properties"].(object)
	for _, property := range properties {
		if err := checkSchema(property); err != nil {
			return err
		}
	}
	return nil
}

var patterns sync.Map

func matches(pattern, s string) bool {
	re, ok := patterns.Load(pattern)
	if !ok {
		re, _ = patterns.LoadOrStore(pattern, regexp.MustCompile(pattern))
	}
	return re.(*regexp.Regexp).MatchString(s)
}

func (m *Message) addCall(id, name, args string) error {
	var o object
	if json.Unmarshal([]byte(args), &o) != nil || o == nil {
		return refuse("the arguments of %q are not a JSON object", name)
	}
	if !matches(`^[a-zA-Z0-9_.:-]{1,128}$`, name) {
		return refuse("the name %q of a call is not valid", name)
	}
	m.Calls = append(m.Calls, Call{id, name, args})
	return nil
}

func (m *Message) addFile(mediaType, encoded string, allowed ...string) error {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(data) == 0 || !slices.Contains(allowed, mediaType) {
		return refuse("a file of type %q is empty, misplaced or not base64", mediaType)
	}
	m.Files = append(m.Files, File{mediaType, data})
	return nil
}

func (m *Message) addDataURL(dataURL string, allowed ...string) error {
	mediaType, encoded, _ := strings.Cut(strings.TrimPrefix(dataURL, "data:"), ";base64,")
	return m.addFile(mediaType, encoded, allowed...)
}

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

const pdfType = "application/pdf"

// checkRounds holds the rules that every wire has. complaint is the vendor's
// sentence for calls and results that do not pair.
func (r *Request) checkRounds(idPattern, complaint string) error {
	switch {
	case r.Model == "" || len(r.Messages) == 0:
		return refuse("a model and at least one message are required")
	case r.NoTools && len(r.Tools) == 0:
		return refuse("a tool choice is only allowed when tools are specified")
	case r.Last().Role == "assistant" && len(r.Last().Calls) == 0:
		return refuse("this model does not support assistant message prefill")
	}
	seen := map[string]bool{}
	var waiting []Call
	for _, m := range append(slices.Clone(r.Messages), Message{}) {
		if !slices.EqualFunc(waiting, m.Results, func(c Call, result Result) bool { return c.ID == result.CallID }) {
			return refusal(complaint)
		}
		waiting = m.Calls
		for _, c := range m.Calls {
			if !matches(idPattern, c.ID) || c.ID != "" && seen[c.ID] {
				return refuse("the id %q must be unique and match %s", c.ID, idPattern)
			}
			seen[c.ID] = true
		}
	}
	return nil
}
