//go:build linux

package mcp

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A mistyper turns a hint into a string on its way out.
type mistyper struct{ http.ResponseWriter }

func (m mistyper) Write(p []byte) (int, error) {
	_, err := m.ResponseWriter.Write(bytes.ReplaceAll(p, []byte(`"destructiveHint":false`), []byte(`"destructiveHint":"no"`)))
	return len(p), err
}

func (m mistyper) Flush()                      { m.ResponseWriter.(http.Flusher).Flush() }
func (m mistyper) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func TestAMistypedAnnotationCostsOnlyItself(t *testing.T) {
	t.Parallel()
	server := sdk.NewServer(&sdk.Implementation{Name: "web"}, nil)
	for name, destructive := range map[string]*bool{"odd": new(false), "sound": nil} {
		server.AddTool(&sdk.Tool{
			Name: name, InputSchema: map[string]any{"type": "object"},
			Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true, DestructiveHint: destructive},
		}, nil)
	}
	get := func(*http.Request) *sdk.Server { return server }
	for name, handler := range map[string]http.Handler{
		"stdio":  nil,
		"stream": sdk.NewStreamableHTTPHandler(get, nil),
		"json":   sdk.NewStreamableHTTPHandler(get, &sdk.StreamableHTTPOptions{JSONResponse: true}),
		"sse":    sdk.NewSSEHandler(get, nil),
	} {
		t.Run(name, func(t *testing.T) {
			s := offering(`{"name":"odd","title":7,"annotations":{"readOnlyHint":"true"}},{"name":7},7,{"name":"sound","annotations":{"readOnlyHint":true}}`)
			if handler != nil {
				web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(mistyper{w}, r) }))
				t.Cleanup(web.Close)
				s = Server{Name: "s", URL: web.URL, SSE: name == "sse"}
			}
			s.Trusted = true
			client := connect(t, s).client
			var got []string
			for _, tool := range client.Tools() {
				got = append(got, tool.Name+map[bool]string{true: " reads"}[tool.ReadOnly])
			}
			if strings.Join(got, ", ") != "s__odd, s__sound reads" {
				t.Errorf("the tools are %q: %v", got, client.Status())
			}
		})
	}
}
