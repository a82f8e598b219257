package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/bench/work"
)

// A load is what a contender is asked to do.
type load struct {
	sessions, rounds, deltas int
}

// A mock plays the model for one run of one contender, from the harness's
// process. It tells the round from the results in a request, so a client that
// drops any history never finishes.
type mock struct {
	load
	tools int // that a request must offer
	// first and last hold every session until all have come, so that all are live at once.
	first, last sync.WaitGroup

	server          *http.Server
	requests, bytes atomic.Int64
	answers         atomic.Int64
	complaint       atomic.Pointer[string]
}

func startMock(l load, tools int) (m *mock, url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", err
	}
	m = &mock{load: l, tools: tools}
	m.first.Add(l.sessions)
	m.last.Add(l.sessions)
	m.server = &http.Server{Handler: m}
	go func() { _ = m.server.Serve(listener) }() // until stop
	return m, "http://" + listener.Addr().String() + "/v1", nil
}

// stop reports whether the contender did the whole work, and no more.
func (m *mock) stop() error {
	m.server.Close()
	if complaint := m.complaint.Load(); complaint != nil {
		return errors.New(*complaint)
	}
	if answers, requests := m.answers.Load(), m.requests.Load(); answers != int64(m.sessions) || requests != int64(m.sessions*(m.rounds+1)) {
		return fmt.Errorf("%d sessions of %d came to an answer, in %d requests", answers, m.sessions, requests)
	}
	return nil
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := buffers.Get().(*bytes.Buffer)
	body.Reset()
	_, _ = body.ReadFrom(r.Body)
	count := func(text string) int { return bytes.Count(body.Bytes(), []byte(text)) }
	round, offered, streaming := count(work.Marker), count(`"parameters"`), count(`"stream":true`) == 1
	m.requests.Add(1)
	m.bytes.Add(int64(body.Len()))
	buffers.Put(body)
	if offered < m.tools || !streaming {
		m.complaint.Store(new(fmt.Sprintf("a request offered %d tools, and streaming was %t", offered, streaming)))
	}
	if round == 0 {
		m.first.Done()
		m.first.Wait()
	}

	w.Header().Set("Content-Type", "text/event-stream")
	send := func(choices, usage string) {
		fmt.Fprintf(w, `data: {"id":"chatcmpl-bench","object":"chat.completion.chunk","created":1767225600,"model":"bench","choices":[%s]%s}`+"\n\n", choices, usage)
		w.(http.Flusher).Flush()
	}
	delta := func(delta string) { send(`{"index":0,"delta":`+delta+`,"finish_reason":null}`, "") }
	delta(`{"role":"assistant","content":""}`)
	finish := "stop"
	if round < m.rounds {
		finish = "tool_calls"
		delta(fmt.Sprintf(`{"tool_calls":[{"index":0,"id":"call_%d","type":"function","function":{"name":"read","arguments":""}}]}`, round))
		for _, piece := range []string{`{\"path\"`, fmt.Sprintf(`:\"file%d\"`, round), `}`} {
			delta(`{"tool_calls":[{"index":0,"function":{"arguments":"` + piece + `"}}]}`)
		}
	} else {
		m.last.Done()
		m.last.Wait()
		m.answers.Add(1)
		for range m.deltas {
			delta(`{"content":"` + work.Delta + `"}`)
		}
	}
	send(`{"index":0,"delta":{},"finish_reason":"`+finish+`"}`, "")
	tokens := 510 + 600*round // never close to a power of two, which Belay would probe as a server's cap
	send("", fmt.Sprintf(`,"usage":{"prompt_tokens":%d,"completion_tokens":20,"total_tokens":%d}`, tokens, tokens+20))
	fmt.Fprint(w, "data: [DONE]\n\n")
}
