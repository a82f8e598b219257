package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/ollama"
	"github.com/belay/belay/provider/internal/rawjson"
)

const (
	// Ollama sets memory aside for the whole context, so a model's own length is too costly a
	// default, and the server's 4,096 is too little for an agent.
	defaultOllamaWindow = 32768
	minOllamaWindow     = 4096

	showTimeout = 30 * time.Second
	maxShown    = 16 << 20
)

// An ollamaModel chooses the context length of a [model] on Ollama's wire.
type ollamaModel struct {
	*model
	userWindow int
	state      atomic.Pointer[ollama.Model] // nil until the server has been asked

	// chat serves a base URL that ends in /v1 and has no more of Ollama behind it, as a proxy may.
	chat    belay.Model
	useChat atomic.Bool
}

func (c Config) openOllama(p preset, id, urlEnv string) (_ belay.Model, err error) {
	extra := rawjson.Get(rawjson.Get(c.ExtraBody, "options"), "num_ctx")
	o := &ollamaModel{userWindow: cmp.Or(ollama.Tokens(string(extra)), c.ContextWindow)}
	if o.model, err = c.newModel(p, ollama.Format{Model: o.current}, id, urlEnv); err != nil {
		return nil, err
	}
	if base, _, _ := strings.Cut(c.BaseURL, "?"); strings.Contains(strings.TrimSpace(base)+"/", "/v1/") {
		c.Wire = ChatCompletions
		if o.chat, err = c.newModel(p, c.Wire.format(), id, urlEnv); err != nil {
			return nil, err
		}
	}
	return o, nil
}

func (o *ollamaModel) Info() belay.ModelInfo {
	info := o.info
	info.ContextWindow = o.userWindow
	if state := o.state.Load(); state != nil {
		info.ContextWindow = state.Window
	}
	return info
}

// current returns the state, or else the one for a server that says nothing of its model.
func (o *ollamaModel) current() ollama.Model {
	if state := o.state.Load(); state != nil {
		return *state
	}
	return o.sized(ollama.Model{})
}

// sized chooses the first context length. One that the user gave Belay never changes.
func (o *ollamaModel) sized(m ollama.Model) ollama.Model {
	if m.Remote || strings.HasSuffix(o.id, "cloud") || o.endpoint.request.URL.Host == "ollama.com" {
		m.Window = m.MaxWindow
	}
	m.Window = lower(m.MaxWindow, cmp.Or(o.userWindow, m.Window, ollama.Tokens(getenv("OLLAMA_CONTEXT_LENGTH")), defaultOllamaWindow))
	if o.userWindow > 0 {
		m.MaxWindow = m.Window
	}
	return m
}

func (o *ollamaModel) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	foreign := o.useChat.Load()
	if !foreign && o.state.Load() == nil {
		foreign = !o.show(ctx)
	}
	if foreign && o.chat != nil {
		reply, err := o.chat.Generate(ctx, req, emit)
		if err == nil {
			o.useChat.Store(true)
		}
		return reply, err
	}

	reply, err := o.generate(ctx, req, emit)
	if err != nil {
		return nil, o.advise(err)
	}
	if foreign {
		o.state.CompareAndSwap(nil, new(o.current()))
	}
	reply.Warnings = append(reply.Warnings, o.warnings(req)...)
	return reply, nil
}

// show asks the server about the model. It returns false if the server has declined to say,
// and true after a passing failure too, which the next request will report.
func (o *ollamaModel) show(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, min(o.idleTimeout, showTimeout))
	defer cancel()
	e := *o.endpoint
	e.request = e.request.Clone(ctx)
	setPath(e.request.URL, strings.TrimSuffix(e.route.Path, ollama.ChatPath)+ollama.ShowPath)
	key, err := e.keys.get(ctx, nil, o.idleTimeout)
	if err != nil {
		return true
	}
	resp, err := e.post(ctx, key, nil, nil, fmt.Appendf(nil, `{"model":%s}`, rawjson.Quote(o.id)))
	if err != nil {
		return true
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxShown))
	m, ok := ollama.ReadModel(body)
	if ok {
		o.state.CompareAndSwap(nil, new(o.sized(m)))
	}
	return ok || err != nil || resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode > http.StatusNotImplemented
}

// generate doubles the context length for a request that does not fit, and halves it for a
// machine that has too little memory. The agent compacts well before the former is needed,
// unless one message is very long.
func (o *ollamaModel) generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	streamed := false
	note := func(d belay.Delta) {
		streamed = true
		if emit != nil {
			emit(d)
		}
	}
	var overflow error
	first := o.current()
	for m := first; ; o.state.Store(new(m)) {
		reply, err := o.model.Generate(ctx, req, note)
		failure, failed := errors.AsType[*belay.Error](err)
		if !failed || streamed {
			return reply, err
		}
		noMemory := o.userWindow == 0 && failure.Code == belay.ProviderTemporary && strings.Contains(failure.Reason, "memory")
		switch {
		case failure.Code == belay.ContextOverflow && m.Window < m.MaxWindow:
			overflow, m.Window = err, min(2*m.Window, m.MaxWindow)
			continue
		case noMemory && overflow != nil:
			err, first.MaxWindow = overflow, max(first.Window, m.Window/2)
		case noMemory && m.Window > minOllamaWindow:
			m.Window = max(m.Window/2, minOllamaWindow)
			m.MaxWindow = m.Window
			continue
		}
		if m.Window != first.Window && (overflow != nil || failure.Code != belay.ContextOverflow) { // the change did not help
			o.state.Store(&first)
		}
		return nil, err
	}
}

// advise adds the remedy that only Ollama has.
func (o *ollamaModel) advise(err error) error {
	if failure, ok := errors.AsType[*belay.Error](err); ok && strings.Contains(failure.Reason, "' not found") {
		line, rest, _ := strings.Cut(failure.Reason, "\n")
		failure.Reason = strings.TrimSpace(line + " To fetch the model, run: ollama pull " + o.id + "\n" + rest)
	}
	return err
}

// warnings names what the request's new messages lost on the way.
func (o *ollamaModel) warnings(req *belay.Request) (warnings []string) {
	m := o.current()
	for _, message := range slices.Backward(req.Messages) {
		if message.Role == belay.RoleAssistant {
			break
		}
		for _, a := range message.Attachments {
			if note := m.LeavesOut(a); note != "" {
				warnings = append(warnings, note)
			}
		}
	}
	if m.NoThinking && o.effort != "" && !req.Probe && !o.warnedOfEffort.Swap(true) {
		warnings = append(warnings, o.info.Name+" does not reason, so the effort is left out.")
	}
	return warnings
}
