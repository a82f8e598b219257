package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"
)

type operation struct {
	OperationID string
	Security    *[]struct{}
	Parameters  []parameter
	RequestBody payload
	Responses   map[string]payload
}

type parameter struct {
	Ref      string `json:"$ref"`
	Name, In string
}

type payload struct {
	Ref     string `json:"$ref"`
	Content map[string]struct{ Schema json.RawMessage }
}

// A contract is the OpenAPI document, with its operations by their patterns.
type contract struct {
	operations map[string]operation
	failure    payload
	schemas    json.RawMessage
	mux        *http.ServeMux
	compiled   sync.Map
}

var theContract = sync.OnceValues(func() (*contract, error) {
	data, err := openAPIDocument()
	if err != nil {
		return nil, err
	}
	var document struct {
		Paths      map[string]map[string]json.RawMessage
		Components struct {
			Schemas    json.RawMessage
			Responses  map[string]payload
			Parameters map[string]parameter
		}
	}
	if err := json.Unmarshal(bytes.ReplaceAll(data, []byte("#/components/schemas/"), []byte("#/$defs/")), &document); err != nil {
		return nil, err
	}
	parts := document.Components
	c := &contract{operations: map[string]operation{}, failure: parts.Responses["Error"], schemas: parts.Schemas, mux: http.NewServeMux()}
	for path, item := range document.Paths {
		var shared []parameter
		_ = json.Unmarshal(item["parameters"], &shared) // not every path has any
		delete(item, "parameters")
		for method, text := range item {
			var op operation
			if err := json.Unmarshal(text, &op); err != nil {
				return nil, err
			}
			op.Parameters = append(op.Parameters, shared...)
			for i, p := range op.Parameters {
				if name, ok := strings.CutPrefix(p.Ref, "#/components/parameters/"); ok {
					op.Parameters[i] = parts.Parameters[name]
				}
			}
			method = strings.ToUpper(method)
			c.operations[method+" "+path] = op
			c.mux.Handle(method+" "+prefix+path, http.NotFoundHandler())
		}
	}
	return c, nil
})

// conforms holds a response against the document, and its request too if that succeeded.
func conforms(req *http.Request, body string, r response) error {
	c, err := theContract()
	if err != nil {
		return err
	}
	_, pattern := c.mux.Handler(req)
	op, described := c.operations[strings.Replace(pattern, prefix, "", 1)]
	want, ok := op.Responses[fmt.Sprint(r.status)]
	switch {
	case r.status >= 400:
		want = c.failure
	case !described || req.Method == http.MethodHead: // the console, or a preflight
		return nil
	case !ok:
		return fmt.Errorf("status %d is not described", r.status)
	default:
		if err := c.checkRequest(op, req.URL.Query(), body); err != nil {
			return err
		}
	}
	kind := r.header.Get("Content-Type")
	content, ok := want.Content[kind]
	if !ok && (r.body != "" || len(want.Content) > 0) {
		return fmt.Errorf("the type %q is not described", kind)
	} else if kind != "application/json" {
		return nil
	}
	return c.validate(content.Schema, r.body, true)
}

func (c *contract) checkRequest(op operation, query url.Values, body string) error {
	for name := range query {
		if !slices.Contains(op.Parameters, parameter{Name: name, In: "query"}) {
			return fmt.Errorf("the parameter %s is not described", name)
		}
	}
	if schema := op.RequestBody.Content["application/json"].Schema; schema != nil && body != "" {
		return c.validate(schema, strings.TrimPrefix(body, "\ufeff"), false)
	}
	return nil
}

// validate, where it is strict, also refuses fields that are not described. The
// document itself allows them, so that generated clients outlive a release.
func (c *contract) validate(schema json.RawMessage, text string, strict bool) error {
	key := fmt.Sprint(strict, string(schema))
	resolved, ok := c.compiled.Load(key)
	if !ok {
		var s jsonschema.Schema
		if err := json.Unmarshal(fmt.Appendf(nil, `{"$defs":%s,"items":%s}`, c.schemas, schema), &s); err != nil {
			return err
		}
		if strict {
			closeObjects(&s)
		}
		var err error
		if resolved, err = s.Resolve(nil); err != nil {
			return err
		}
		c.compiled.Store(key, resolved)
	}
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return err
	}
	return resolved.(*jsonschema.Resolved).Validate([]any{value})
}

func closeObjects(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if s.Properties != nil && s.AdditionalProperties == nil {
		s.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
	}
	closeObjects(s.Items)
	for _, group := range []map[string]*jsonschema.Schema{s.Defs, s.Properties} {
		for _, inner := range group {
			closeObjects(inner)
		}
	}
}

func TestTheDocumentHasTheRoutesAndNoOthers(t *testing.T) {
	c := must(theContract())(t)
	var patterns []string
	ids := map[string]bool{"": true}
	for _, r := range routes() {
		patterns = append(patterns, r.pattern)
		op := c.operations[r.pattern]
		if (op.Security != nil) != (r.kind == public) {
			t.Errorf("%s: the document is wrong about its need of a token", r.pattern)
		}
		if ids[op.OperationID] || op.Responses["default"].Ref == "" {
			t.Errorf("%s needs an operationId of its own, and a default response", r.pattern)
		}
		ids[op.OperationID] = true
		for _, name := range regexp.MustCompile(`{(\w+)}`).FindAllStringSubmatch(r.pattern, -1) {
			if !slices.Contains(op.Parameters, parameter{Name: name[1], In: "path"}) {
				t.Errorf("%s: %s is not described", r.pattern, name[0])
			}
		}
	}
	slices.Sort(patterns)
	if diff := cmp.Diff(patterns, slices.Sorted(maps.Keys(c.operations))); diff != "" {
		t.Errorf("-routes +document:\n%s", diff)
	}
}

func TestAResponseThatDepartsFromTheDocumentIsCaught(t *testing.T) {
	req := must(http.NewRequest(http.MethodGet, prefix+"/v1/me", nil))(t)
	for body, good := range map[string]bool{
		`{"tenant":"","user":"","role":"","model":""}`:           true,
		`{"tenant":"","user":"","role":""}`:                      false,
		`{"tenant":1,"user":"","role":"","model":""}`:            false,
		`{"tenant":"","user":"","role":"","model":"","more":""}`: false,
	} {
		if err := conforms(req, "", response{200, http.Header{"Content-Type": {"application/json"}}, body}); (err == nil) != good {
			t.Errorf("%s: %v", body, err)
		}
	}
}
