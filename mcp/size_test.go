//go:build linux

package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/flood"
)

// answers makes a site give its own result for a method.
func (s *site) answers(method string, stream bool, result func() io.Reader) {
	s.fails(func(w http.ResponseWriter, _ *http.Request, body string) bool {
		request := asObject(json.RawMessage(body))
		if string(request["method"]) != `"`+method+`"` {
			return false
		}
		w.Header().Set("Content-Type", "application/json")
		if stream {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: ")
		}
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":`, request["id"])
		_, _ = io.Copy(w, result())
		fmt.Fprint(w, "}\n\n")
		return true
	})
}

func endless(head, piece string) func() io.Reader {
	piece = strings.Repeat(piece, 1000)
	return func() io.Reader { return &flood.Reader{Head: head, Piece: func(int) string { return piece }} }
}

func TestEndlessAnswersOverHTTP(t *testing.T) {
	for _, stream := range []bool{false, true} {
		s := newSite(t, "modern")
		s.answers("tools/call", stream, endless(`{"content":[`, `{},`))
		r := connect(t, Server{Name: "s", URL: s.URL})
		flood.AllocatesAtMost(t, 32<<20, func() { r.expect("s__echo", `{}`, belay.CodeInterrupted, "limit of 1000000 JSON values") })

		s.answers("tools/list", stream, endless(`{"tools":[`, `{"name":"a"},`))
		flood.AllocatesAtMost(t, 8<<20, func() { contains(t, connect(t, Server{Name: "s", URL: s.URL}).failure(0), "limit of 1000 tools") })
	}
}

func TestPagesOfAListShareOneLimit(t *testing.T) {
	s, pages := newSite(t, "modern"), atomic.Int32{}
	s.answers("tools/list", false, func() io.Reader {
		return strings.NewReader(fmt.Sprintf(`{"nextCursor":"%d","tools":[{"name":"a","description":"%s"}]}`, pages.Add(1), strings.Repeat("x", 4<<20)))
	})
	contains(t, connect(t, Server{Name: "s", URL: s.URL}).failure(0), "limit of 32 MiB")
	if pages.Load() != 8 {
		t.Errorf("%d pages of 4 MiB were read, want 8", pages.Load())
	}
}

func TestSchemasAreNotCompiledPastTheTimeout(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := newPeer(&Client{}, fake()).adapt(ctx, []*sdk.Tool{{Name: "a"}}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestOddServerFileCostsItsBytes(t *testing.T) {
	var spellings, unknown strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&spellings, `"mcp%s":{},`, strings.NewReplacer("0", "_", "1", "-").Replace(fmt.Sprintf("%b", i)))
		fmt.Fprintf(&unknown, `"unknown%d":1,`, i)
	}
	for _, file := range []string{
		`{` + spellings.String() + `}`,
		strings.Repeat(`{"mcpServers":{},"mcp":`, 2000) + `{}` + strings.Repeat(`}`, 2000),
		`{"mcpServers":{"a":{` + unknown.String() + `"command":"a"}}}`,
	} {
		flood.AllocatesAtMost(t, 200*len(file), func() {
			servers, _ := parse([]byte(file), &variables{})
			if len(servers) > 0 && len(servers[0].notes) > maxNotes+1 {
				t.Errorf("%d notes", len(servers[0].notes))
			}
		})
	}
}
