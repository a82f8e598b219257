package provider

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/scope"
	"github.com/belay/belay/provider/internal/limit"
	"github.com/belay/belay/provider/internal/wire"
)

// maxAdjustments bounds how often one call changes a request that was refused.
const maxAdjustments = 5

// A model is a [belay.Model] behind any of the wires.
type model struct {
	info     belay.ModelInfo
	id       string // the provider's name for it
	origin   string // the tag on its provider data
	format   wire.Format
	endpoint *endpoint
	limiter  *limit.Limiter
	logger   *slog.Logger

	temperature *float64
	effort      Effort
	maxOutput   int
	webSearch   bool
	extraBody   []byte
	idleTimeout time.Duration
	trustEOF    bool

	effortWarning  string // says how the effort was fitted to the model
	warnedOfEffort atomic.Bool

	unopened atomic.Bool // see [wire.Builder.Unopened]

	known knowledge
	tools atomic.Pointer[wire.Toolset] // the latest, which the next run probably has too
}

func (m *model) Info() belay.ModelInfo { return m.info }

// Format keeps fmt away from the URL and the headers.
func (m *model) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, m.info.Name) }

// Generate sends the request again only in a changed form: with what the server has said it
// would take, such as a new key or a lower output limit, or without an option.
func (m *model) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	if emit == nil {
		emit = func(belay.Delta) {}
	}
	x := &exchange{model: m, req: req, emit: emit, conversation: m.conversation(ctx, req.Session), traits: m.known.load()}
	x.traits.quirks |= wire.Quirks(x.conversation.quirks.Load())
	if req.Probe {
		x.conversation = x.conversation.fork()
	}
	for adjustments := 0; ; {
		reply, f := x.attempt(ctx)
		switch {
		case f == nil:
			if !req.Probe {
				x.remember(reply)
				x.warn(reply)
			}
			if m.effortWarning != "" && !req.Probe && !m.warnedOfEffort.Swap(true) {
				reply.Warnings = append(reply.Warnings, m.effortWarning)
			}
			if x.searches() && reply.Usage.Cost == 0 { // searches are billed apart from the tokens
				reply.Usage.CostBound = belay.AtLeast
			}
			return reply, nil
		case x.streamed:
			return nil, x.explain(f)
		case adjustments < maxAdjustments && x.adjust(f):
			adjustments++
		case !f.Refused || f.Code != belay.InputInvalid:
			return nil, x.explain(f)
		case !x.omitOptions(f):
			return nil, x.explain(x.trial.refusal)
		}
	}
}

// A conversation is what a model keeps of a session during one run.
type conversation struct {
	history *wire.History
	tools   atomic.Pointer[wire.Toolset]
	counted atomic.Pointer[tokenCount]
	quirks  atomic.Uint64 // of those in perRun
}

// fork returns a copy of c whose changes do not reach c.
func (c *conversation) fork() *conversation {
	fork := &conversation{history: c.history.Fork()}
	fork.tools.Store(c.tools.Load())
	fork.counted.Store(c.counted.Load())
	return fork
}

// A tokenCount is what the provider counted for a prompt of some weight.
type tokenCount struct{ weight, tokens int }

func (m *model) conversation(ctx context.Context, session string) *conversation {
	type key struct {
		model   *model
		session string
	}
	open := func() (*conversation, error) {
		return &conversation{history: &wire.History{Format: m.format, Replayable: m.replayable}}, nil
	}
	c, err := scope.Value(ctx, key{m, session}, open)
	if err != nil { // outside a run there is nowhere to keep it
		c, _ = open()
	}
	return c
}

func (m *model) replayable(o *belay.Opaque) bool {
	return o.Origin == m.origin && !m.known.rejected.has(o.Data)
}

func (c *conversation) toolset(m *model, tools []*belay.Tool, rules wire.ToolRules) *wire.Toolset {
	ts := c.tools.Load()
	if ts.Matches(tools, rules) {
		return ts
	}
	ts = m.tools.Load()
	if !ts.Matches(tools, rules) {
		ts = wire.NewToolset(m.format, tools, rules)
		m.tools.Store(ts)
	}
	c.tools.Store(ts)
	return ts
}

// estimate guesses the tokens of a prompt, from the last count if it has grown
// since. Most of the guess is then the provider's own figure.
func (c *conversation) estimate(weight int) int {
	if last := c.counted.Load(); last != nil && weight >= last.weight {
		return last.tokens + (weight-last.weight)/3
	}
	return weight / 4
}
