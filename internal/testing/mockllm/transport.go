package mockllm

import (
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"
)

// A response is a [Reply] in bytes.
type response struct {
	status int
	header http.Header
	delay  time.Duration
	chunks []string
	end    End
}

func (r response) wait(ctx context.Context) error {
	select {
	case <-time.After(r.delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ServeHTTP implements [http.Handler], and flushes each event.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resp := s.answer(r)
	if resp.wait(r.Context()) != nil {
		return
	}
	maps.Copy(w.Header(), resp.header)
	w.WriteHeader(resp.status)
	for _, chunk := range resp.chunks {
		_, _ = io.WriteString(w, chunk)
		_ = http.NewResponseController(w).Flush()
	}
	switch resp.end {
	case Reset:
		panic(http.ErrAbortHandler)
	case Hang:
		<-r.Context().Done()
	}
}

// Client returns a client whose requests all reach s, whatever their host, with
// no network. It works under testing/synctest.
func (s *Server) Client() *http.Client { return &http.Client{Transport: transport{s}} }

type transport struct{ *Server }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	defer r.Body.Close()
	resp := t.answer(r)
	if err := resp.wait(r.Context()); err != nil {
		return nil, err
	}
	var parts []io.Reader
	for _, chunk := range resp.chunks {
		parts = append(parts, strings.NewReader(chunk))
	}
	body := io.MultiReader(append(parts, ending{r.Context(), resp.end})...)
	return &http.Response{StatusCode: resp.status, Header: resp.header, Body: io.NopCloser(body), Request: r}, nil
}

type ending struct {
	ctx context.Context
	end End
}

func (e ending) Read([]byte) (int, error) {
	switch e.end {
	case Reset:
		return 0, io.ErrUnexpectedEOF
	case Hang:
		<-e.ctx.Done()
		return 0, e.ctx.Err()
	}
	return 0, io.EOF
}
