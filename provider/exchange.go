package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

const (
	// A rate limit pauses all callers for as long as it says, within these bounds.
	defaultPause = time.Second
	maxPause     = time.Minute
)

// An exchange is one call of Generate.
type exchange struct {
	*model
	req          *belay.Request
	emit         func(belay.Delta)
	conversation *conversation

	// These change in answer to a refused request.
	traits           serverTraits
	room             int // for the reply, as an overflow error showed
	droppedReasoning bool
	refusedKey       *Secret
	trial            trial

	// What the latest attempt sent and got.
	toolset        *wire.Toolset
	filesInResults bool
	key            *Secret
	estimate       int
	sentLimit      int
	usage          belay.Usage
	streamed       bool
}

// attempt waits its turn, and makes one HTTP request.
func (x *exchange) attempt(ctx context.Context) (*belay.Reply, *fault.Failure) {
	x.toolset = x.conversation.toolset(x.model, x.req.Tools, x.toolRules())
	prompt := x.conversation.history.Encode(x.req, x.toolset, x.traits.quirks)
	x.estimate, x.filesInResults = x.conversation.estimate(prompt.Weight), prompt.FilesInResults
	x.sentLimit = x.outputLimit()
	tail, err := x.tail()
	if err != nil {
		return nil, fault.New(belay.InputInvalid, "the settings cannot be encoded: %v", err)
	}

	ticket, err := x.limiter.Acquire(ctx, x.estimate)
	if err != nil {
		return nil, interrupted(ctx)
	}
	used := 0
	defer func() { x.limiter.Release(ticket, used) }()

	b := &wire.Builder{Emit: x.emit, OutputLimit: x.sentLimit, Unopened: x.unopened.Load()}
	f := x.send(ctx, prompt.Pieces, tail, b)
	if f == nil && b.Paused && !x.req.Probe {
		f = x.resume(ctx, prompt, tail, b)
	}
	x.usage, x.streamed = b.PartialUsage(), b.Streamed()
	if b.Progress() != wire.Unrecognized {
		used = cmp.Or(b.Usage.InputTokens, x.estimate) + cmp.Or(b.Usage.OutputTokens, b.TextSize()/4)
	}
	switch {
	case x.req.Probe && (f == nil || f.Advice != ""): // the server took it, whatever the model then wrote
		return &belay.Reply{Cut: true, Usage: b.Usage}, nil
	case f == nil:
	case ctx.Err() != nil:
		return nil, interrupted(ctx)
	case f.Code == belay.ProviderRateLimited:
		x.limiter.Pause(min(cmp.Or(f.RetryAfter, defaultPause), maxPause))
		fallthrough
	default:
		return nil, f
	}

	if b.Usage.InputTokens > 0 && b.Usage.Searches == 0 {
		x.conversation.counted.Store(&tokenCount{prompt.Weight, b.Usage.InputTokens})
	}
	reply := b.Reply(x.origin, x.toolset)
	x.unopened.Store(b.Unopened)
	if b.UnknownStop != "" {
		if reply.Message.Text == "" && len(reply.Message.ToolCalls) == 0 {
			return nil, fault.Unfinished("for the unknown reason " + b.UnknownStop)
		}
		x.logger.Warn("a reply ended for an unknown reason, and is taken as whole", "model", x.info.Name, "reason", clip.Chars(b.UnknownStop, 100))
	}
	return reply, nil
}

// maxPauses bounds how often one reply is continued.
const maxPauses = 10

// resume sends a paused reply back as the last message, until the server has finished it.
func (x *exchange) resume(ctx context.Context, prompt wire.Prompt, tail []byte, b *wire.Builder) (f *fault.Failure) {
	for pauses := 0; f == nil && b.Paused; pauses++ {
		if pauses == maxPauses {
			return fault.Unfinished(fmt.Sprintf("it paused more than %d times", maxPauses))
		}
		paused, w := b.Reply(x.origin, x.toolset), new(rawjson.Writer)
		x.format.Message(w, &paused.Message, wire.Context{Quirks: x.traits.quirks, Tools: x.toolset})
		b.Resume()
		f = x.send(ctx, append(slices.Clip(prompt.Pieces), w.Buf), tail, b)
		b.Usage.Add(paused.Usage)
	}
	return f
}

func (x *exchange) searches() bool { return x.webSearch && !x.traits.quirks.Has(wire.OmitSearch) }

func (x *exchange) toolRules() wire.ToolRules {
	q := x.traits.quirks
	rules := wire.ToolRules{
		PlainProperties: q.Has(wire.PlainProperties),
		Eager:           q.Has(wire.EagerTools) && !q.Has(wire.OmitEager),
		Limit:           x.traits.toolLimit,
	}
	if q.Has(wire.FewTools) {
		rules.Limit = lower(rules.Limit, wire.FewToolsLimit)
	}
	if x.searches() {
		rules.Search = x.endpoint.route.SearchTool
	}
	return rules
}

// settings returns what the request asks for, less the options that the server refuses.
func (x *exchange) settings() wire.Settings {
	q, hasTools := x.traits.quirks, x.toolset.Offered > 0
	mayCall := hasTools && !x.req.NoTools
	s := wire.Settings{
		Model:       x.id,
		Session:     x.req.Session,
		OutputLimit: x.sentLimit,
		HasTools:    hasTools,
		Tools:       x.toolset.Legal,
		ForbidCalls: hasTools && x.req.NoTools && !q.Has(wire.OmitForbidCalls),
		RequireCall: mayCall && x.req.RequireCall && !q.Has(wire.OmitRequireCall),
		WebSearch:   x.searches(),
		Quirks:      q,
	}
	if !q.Has(wire.OmitTemperature) {
		s.Temperature = x.temperature
	}
	if !q.Has(wire.OmitEffort) {
		s.Effort = string(x.effort)
	}
	// Most servers enforce a schema from the first token on, which rules out a call or a search.
	blocksCalls := s.WebSearch || mayCall && (x.req.RequireCall || !q.Has(wire.SchemaWithTools))
	if len(x.req.Schema) > 0 && !blocksCalls && !q.Has(wire.OmitSchema) {
		s.Schema = x.req.Schema
	}
	return s
}

// header returns the headers that belong to this conversation.
func (x *exchange) header() http.Header {
	if !x.traits.quirks.Has(wire.CacheKeyHeader) || x.req.Session == "" {
		return nil
	}
	return http.Header{"X-Grok-Conv-Id": {wire.Digest(x.req.Session, 32)}}
}

// tail returns the end of the request body: all that follows the last message.
func (x *exchange) tail() ([]byte, error) {
	settings, err := jsonx.Marshal(x.format.Settings(x.settings()))
	if len(x.extraBody) > 0 {
		extra := rawjson.ParseObject(x.extraBody)
		if x.req.NoTools || x.toolset.Offered == 0 { // a summary, or the last round
			extra.Delete("tool_choice", "toolConfig", "tool_config")
		}
		settings = rawjson.Merge(settings, extra.JSON())
	}
	w := rawjson.Writer{Buf: make([]byte, 0, len(settings)+2)}
	if closer, ok := x.format.(wire.Closer); ok {
		closer.Close(&w, x.traits.quirks)
	}
	return w.Raw("]").Splice(settings).Raw("}").Buf, err
}

// send posts a request and reads its response into b.
func (x *exchange) send(ctx context.Context, pieces [][]byte, tail []byte, b *wire.Builder) *fault.Failure {
	key, err := x.endpoint.keys.get(ctx, x.refusedKey, x.idleTimeout)
	if err != nil {
		return &fault.Failure{Code: belay.AuthInvalid, Summary: err.Error(), Err: err}
	}
	x.key = key

	ctx, dog := watch(ctx, x.idleTimeout)
	defer dog.stop()
	resp, err := x.endpoint.post(ctx, key, x.header(), pieces, tail)
	var f *fault.Failure
	if err != nil {
		f = transportFailure(err)
	} else {
		defer resp.Body.Close()
		dog.body = resp.Body
		if resp.StatusCode/100 != 2 {
			return refusal(resp, dog)
		}
		f = x.receive(dog, b)
	}
	if f != nil && f.Err != nil && errors.Is(context.Cause(ctx), errSilent) {
		return fault.New(belay.ProviderTimeout, "the server sent nothing for %v. If the model is that slow, raise the idle timeout.", x.idleTimeout)
	}
	return f
}

// refusal classifies a response that has an error status.
func refusal(resp *http.Response, dog *watchdog) *fault.Failure {
	dog.timeout = min(dog.timeout, trailerTimeout)
	body, _ := io.ReadAll(io.LimitReader(dog, fault.MaxBody)) // the status says enough without it
	f := fault.Classify(resp.StatusCode, resp.Header, body)
	if to, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		f.Summary = "a redirect to " + to.Scheme + "://" + to.Host + to.Path + " was not followed. If you trust that address, make it the base URL."
	}
	return f
}
