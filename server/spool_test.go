package server

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belay/belay"
)

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first only ages what pools hold
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// A stalledClient takes nothing until it is resumed, where a socket would first take megabytes.
type stalledClient struct {
	*httptest.ResponseRecorder
	stalled, resume chan struct{}
}

func (c *stalledClient) Write(data []byte) (int, error) {
	if len(data) > 1000 && c.stalled != nil {
		c.stalled <- struct{}{}
		c.stalled = nil
		<-c.resume
	}
	return c.ResponseRecorder.Write(data)
}

// It measures the heap, and so cannot run beside other tests.
func TestStalledReadersHoldLittleMemory(t *testing.T) {
	const readers, answer = 2, 4 << 20
	for name, c := range map[string]struct{ request, accept, body string }{
		"a stream of events": {"GET /v1/sessions/s/events", eventStream, ""},
		"a page of events":   {"GET /v1/sessions/s/events", "", ""},
		"a chat":             {completions, "", ask("flood", "")},
		"a streamed chat":    {completions, "", ask("flood", `,"stream":true`)},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t, onSQLite(t))
			b.as("a.u").run("s", "flood")
			before := liveHeap()
			stalled, resume, got := make(chan struct{}), make(chan struct{}), make(chan string)
			for range readers {
				method, path, _ := strings.Cut(c.request, " ")
				r := httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(c.body))
				r.Header = http.Header{"Authorization": {"Bearer a.u"}, "Accept": {c.accept}}
				w := &stalledClient{httptest.NewRecorder(), stalled, resume}
				go func() { b.handler.ServeHTTP(w, r); got <- w.Body.String() }()
				<-stalled
			}
			b.eventually("the readers together hold less than one answer", func() bool { return liveHeap()-before < answer })
			close(resume)
			_ = b.handler.Drain(t.Context())
			for range readers {
				if n := strings.Count(<-got, "x"); n < answer {
					t.Errorf("a reader that went on got %d bytes of the answer", n)
				}
			}
		})
	}
}

func TestAReaderFarBehindGetsEveryEvent(t *testing.T) {
	t.Parallel()
	// It reads nothing for two whole runs, which can be slow.
	c := newBed(t, func(s *setup) { s.tune = func(h *Handler) { h.writeTimeout = time.Hour } }).as("a.u")
	c.send("s", "flood")
	f := c.follow("s", 0)
	defer f.Close()
	c.outcome("s", 0)
	c.run("s", "flood")
	for seq, last := int64(0), get[belay.SessionInfo](c, "/v1/sessions/s").Events; seq < last; {
		if e := f.event(); e.Seq == seq+1 {
			seq++
		} else if e.Seq != 0 {
			t.Fatalf("event %d followed %d", e.Seq, seq)
		}
	}
}

type pipedResponse struct {
	*httptest.ResponseRecorder
	pipe io.Writer
}

func (p pipedResponse) Write(data []byte) (int, error) { return p.pipe.Write(data) }

func TestASpoolKeepsOrderWithOrWithoutADisk(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(rt *rapid.T) {
		t.Setenv("TMPDIR", rapid.SampledFrom([]string{dir, filepath.Join(dir, "missing")}).Draw(rt, "folder"))
		r, w := io.Pipe()
		s := &spool{w: pipedResponse{httptest.NewRecorder(), w}}
		var want, got bytes.Buffer
		for i, size := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 50, maxUnsent / 3, maxUnsent}), 0, 12).Draw(rt, "sizes") {
			part := bytes.Repeat(fmt.Append(nil, i), size)
			want.Write(part)
			s.write(part)
			must(io.CopyN(&got, r, rapid.Int64Range(0, int64(want.Len()-got.Len())).Draw(rt, "read")))(t)
		}
		go func() { s.wait(); w.Close() }()
		must(got.ReadFrom(r))(t)
		if left := must(filepath.Glob(filepath.Join(dir, "*")))(t); !bytes.Equal(got.Bytes(), want.Bytes()) || len(left) > 0 {
			rt.Fatalf("%d bytes arrived as %d, and left %q", want.Len(), got.Len(), left)
		}
	})
}
