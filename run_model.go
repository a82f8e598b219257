package belay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/belay/belay/internal/breaker"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
)

// conversation names the session to a provider, which need not learn its id.
func (r *run) conversation() string { return digest(r.session.key.Tenant, r.session.key.ID) }

// normalise returns a reply's message as it will be stored.
func (r *run) normalise(reply *Reply) Message {
	from := reply.Message
	m := Message{Role: RoleAssistant, Model: from.Model, Text: validText(from.Text), Reasoning: validText(from.Reasoning)}
	if from.Opaque != nil && jsonx.Valid(from.Opaque.Data) {
		m.Opaque = from.Opaque
	}
	m.Citations = normaliseCitations(from.Citations)
	for i, c := range from.ToolCalls {
		if !isName(c.ID) || r.state.callIDs[c.ID] || slices.ContainsFunc(m.ToolCalls, func(d ToolCall) bool { return d.ID == c.ID }) {
			c.ID = newCallID()
		}
		// No arguments means {}, unless the reply was cut before they began.
		args, cut := bytes.TrimSpace(c.Args), reply.Cut && i == len(from.ToolCalls)-1
		if !cut && (len(args) == 0 || string(args) == "null") {
			c.Args = json.RawMessage("{}")
		}
		m.ToolCalls = append(m.ToolCalls, ToolCall{c.ID, validText(c.Name), json.RawMessage(validText(string(c.Args)))})
	}
	return m
}

// normaliseCitations keeps each web address once, so that what is stored is safe to link to.
func normaliseCitations(given []Citation) (citations []Citation) {
	const most = 256
	for _, c := range given {
		u, err := url.Parse(c.URL)
		isWeb := err == nil && (u.Scheme == "https" || u.Scheme == "http") && utf8.ValidString(c.URL)
		if isWeb && len(citations) < most && !slices.ContainsFunc(citations, func(kept Citation) bool { return kept.URL == c.URL }) {
			citations = append(citations, Citation{c.URL, clip.Line(validText(c.Title), maxLabelSize)})
		}
	}
	return citations
}

func newCallID() string { return "call_" + newID(12) }

const maxCallsInRound = 1024

// checkReply fails the attempt for a reply that is neither calls nor a whole answer.
func (r *run) checkReply(req *Request, reply *Reply, m *Message) ([]Event, *Error) {
	empty := strings.TrimSpace(m.Text) == ""
	if req.NoTools && len(m.ToolCalls) > 0 {
		if empty {
			return nil, &Error{Code: ToolLoopGuard, Reason: fmt.Sprintf(
				"the model used its %d tool rounds and then asked for more instead of answering: raise the round limit and resume", r.config.MaxRounds)}
		}
		m.ToolCalls, m.Opaque = nil, nil
	}
	switch {
	case len(m.ToolCalls) > maxCallsInRound:
		return nil, &Error{Code: ProviderTemporary, Reason: fmt.Sprintf("the model made %d calls at once, and the limit is %d", len(m.ToolCalls), maxCallsInRound)}
	case len(m.ToolCalls) > 0:
		return nil, nil
	case reply.Cut:
		var events []Event
		if r.state.turn.notices[noticeCutAnswer] == 0 {
			events = append(events, noticeEvent(noticeCutAnswer, "Your last reply was cut off at the output limit and has been discarded. Reply again, more briefly."))
		}
		return events, &Error{Code: ProviderTemporary, Reason: "the answer was cut off at the output limit: raise that limit, or ask for less"}
	case empty:
		return nil, &Error{Code: ProviderTemporary, Reason: "the model's reply was empty",
			Advice: "Your last reply was empty. Go on with the task: call a tool, or give your answer."}
	}
	return nil, nil
}

var retryableCodes = []ErrorCode{
	ContextOverflow, ProviderRateLimited, ProviderTemporary, ProviderTimeout, ProviderUnavailable, ToolReplayMismatch,
}

// A modelCall is a request, and what to do with its reply.
type modelCall struct {
	req  *Request
	emit func(Delta)
	// accept returns the events to store for a reply, or why it is of no use.
	accept func(*Reply) ([]Event, *Error)
	// canMend says that the request is the conversation's own, so parts can be left out of it.
	canMend bool
	// hasFallback says that the next attempt will make another request, so a refusal is not the end.
	hasFallback bool
}

// attempt makes one model call, and stores what came of it. It returns an error only if the run must end.
func (r *run) attempt(ctx context.Context, call modelCall) error {
	model := r.route.take(r.models)
	info := model.Info()
	streamed := 0
	reply, err := model.Generate(r.traceModel(ctx, info.Name, call.req), call.req, func(d Delta) {
		streamed += len(d.Text) + len(d.Reasoning)
		call.emit(d)
	})
	usage := meter(info, call.req, reply, err, streamed)
	defer r.charge(usage)

	var failure *Error
	switch {
	case err != nil:
		failure = cmp.Or(stopped(ctx), classify(err))
	case reply == nil:
		failure = errorf(RuntimeUnknown, "%s returned neither a reply nor an error", info.Name)
	default:
		failure = r.checkTruncation(ctx, model, call.req, usage)
	}
	if failure != nil {
		return r.failAttempt(ctx, call, model, failure, usage, nil)
	}

	priced := *reply
	priced.Usage, priced.Message.Model = usage, info.Name
	events, failure := call.accept(&priced)
	for _, text := range reply.Warnings {
		events = append(events, warningEvent(text))
	}
	if failure != nil {
		return r.failAttempt(ctx, call, model, failure, usage, events)
	}
	r.route.succeeded(model)
	return r.record(events...)
}

// failAttempt stores a failure with what is to be done about it, and returns it if nothing is.
func (r *run) failAttempt(ctx context.Context, call modelCall, model *candidate, failure *Error, usage Usage, events []Event) error {
	t := &r.state.turn
	attempt := t.describeAttempt(AttemptFailed, model.Info().Name)
	wait, again := r.planRetry(model, failure)

	// A server error is put down to the request only once it has been repeated. An overflow
	// is probed at once, since a summary would drop the file at fault without a word.
	stuck := !again || failure.Code == ContextOverflow || failure.Code == ProviderTemporary && t.attempt.streak == 1
	switch {
	case call.canMend && failure.Refused && stuck:
		mended, cause := r.mend(ctx, model, call.req, failure)
		if cause == nil {
			events, wait, again = append(events, mended...), 0, true
			r.route = route{next: model}
		} else if cause != failure && !again {
			failure = cmp.Or(stopped(ctx), cause)
			wait, again = r.planRetry(model, failure)
		}
	case call.hasFallback && !again && failure.Code == InputInvalid && !model.Info().Scripted:
		r.route, again = route{}, t.attempt.streak+1 < r.config.MaxAttempts
	}
	if again && call.canMend && failure.Advice != "" && !r.state.history.endsWithNotice(failure.Advice) {
		events = append(events, noticeEvent(noticeBadReply, validText(failure.Advice)))
	}

	// A new file can be refused for its bytes, which says nothing of the window.
	unstated := failure.Code == ContextOverflow && failure.ContextWindow == 0 && !failure.notOfSize
	if unstated && call.canMend && len(r.suspects(attempt.Model).files) == 0 {
		attempt.RefusedTokens = r.window().estimate()
	}
	attempt.ErrorCode, attempt.Reason, attempt.ContextWindow = failure.Code, failure.Reason, failure.ContextWindow
	if again {
		attempt.Status, attempt.RetryInMS = AttemptRetry, wait.Milliseconds()
	}
	err := r.record(append([]Event{{Type: EventAttemptFailed, Attempt: attempt, Usage: &usage}}, events...)...)
	if err != nil || again {
		return err
	}
	return failure
}

// meter returns what a model call used. It estimates what the provider did not count, so
// that budgets hold and nothing looks free. streamed is the bytes of the deltas.
func meter(info ModelInfo, req *Request, reply *Reply, err error, streamed int) Usage {
	var u Usage
	var partial bool
	switch {
	case err != nil:
		// Providers count output in their last chunk. With no output, nothing shows that the request was taken on.
		u = classify(err).Usage
		partial = streamed > 0 || u.OutputTokens > 0
	case reply != nil:
		u, streamed = reply.Usage, sizeOf(&reply.Message)-messageOverhead+len(reply.Message.Reasoning)
		partial = u.InputTokens == 0 || u.OutputTokens == 0
	}
	if partial && !info.Scripted {
		u = u.atLeast(req, streamed)
		if u.Cost == 0 { // the provider may have billed for more than it had counted so far
			u.CostBound = AtLeast
		}
	}
	return info.Prices.Apply(u)
}

func (u Usage) atLeast(req *Request, outputBytes int) Usage {
	tokens := func(bytes int) int { return (bytes + bytesPerToken - 1) / bytesPerToken }
	if u.InputTokens == 0 {
		u.InputTokens, u.Estimated = tokens(req.size()), true
	}
	// A true count can be below the estimate, but not by half.
	if u.OutputTokens < tokens(outputBytes)/2 || u.OutputTokens == 0 && outputBytes > 0 {
		u.OutputTokens, u.Estimated = tokens(outputBytes), true
	}
	return u
}

func (req *Request) size() int {
	n := len(req.Instructions)
	for _, t := range req.Tools {
		n += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	for _, m := range req.Messages {
		n += sizeOf(m)
	}
	return n
}

// describeAttempt describes the attempt that is ending.
func (t *turn) describeAttempt(status AttemptStatus, model string) *Attempt {
	a := t.attempt
	return &Attempt{Number: a.failed + 1, Status: status, Model: model, ToolCount: a.tools, Compacted: a.compacted}
}

// planRetry decides whether another attempt follows a failure, and how soon.
func (r *run) planRetry(model *candidate, failure *Error) (wait time.Duration, again bool) {
	allowed := retryableCodes
	if r.config.RetryOn != nil {
		allowed = r.config.RetryOn
	}
	retryable := slices.Contains(allowed, failure.Code)
	if failure.byHook { // which would block another model's text too
		return 0, false
	}
	streak := r.state.turn.attempt.streak + 1
	next, untried := r.route.failed(r.models, model, failure, retryable && !failure.Final)
	switch {
	case streak >= r.config.MaxAttempts:
		return 0, false
	case failure.Code == ContextOverflow: // the request will change, so waiting is no help
		return 0, retryable && r.window().planSummary(r.state.turn.attempt.overflows+1, failure.ContextWindow) > 0
	case failure.Code == ToolReplayMismatch:
		return 0, retryable && r.state.history.hasRounds()
	case next == nil:
		return 0, false
	case untried:
		return 0, true
	}
	return backoff(streak, r.route.failures[next]), true
}

const (
	maxBackoff = 30 * time.Second
	// A provider can ask for an hour, and an unattended run should not vanish for so long.
	maxHintedWait = 5 * time.Minute
)

// backoff honours a provider's hint. Without one it doubles from half a second,
// or for a rate limit triples from one, which lets five attempts outlast most of
// a one-minute window. Jitter keeps sessions that failed together apart.
func backoff(streak int, failure pastFailure) time.Duration {
	if failure.RetryAfter > 0 {
		wait := max(0, min(failure.RetryAfter, maxHintedWait)-time.Since(failure.at))
		return wait + time.Millisecond + rand.N(wait/10+1)
	}
	wait, factor := 500*time.Millisecond, time.Duration(2)
	if failure.Code == ProviderRateLimited {
		wait, factor = time.Second, 3
	}
	for range streak - 1 {
		wait = min(wait*factor, maxBackoff)
	}
	return wait + rand.N(wait/2)
}

// A candidate is a model behind a circuit breaker, which all of an agent's
// sessions share.
type candidate struct {
	Model
	breaker breaker.Breaker
}

// A route chooses among an agent's models for one run.
type route struct {
	next *candidate
	// failures holds each model's latest, since any model last succeeded.
	failures map[*candidate]pastFailure
}

type pastFailure struct {
	*Error
	at        time.Time
	retryable bool
}

// take returns the model for the next call. With every breaker open that is the
// first model, since refusing to try would help nobody.
func (r *route) take(models []*candidate) *candidate {
	if next := r.next; next != nil {
		r.next = nil
		return next
	}
	for _, m := range models {
		if m.breaker.Allow() {
			return m
		}
	}
	return models[0]
}

func (r *route) succeeded(model *candidate) {
	model.breaker.Succeed()
	r.failures = nil
}

// failed returns the model to try next, if any: one that has not failed yet, or
// else the one worth retrying whose failure is oldest.
func (r *route) failed(models []*candidate, model *candidate, failure *Error, retryable bool) (next *candidate, untried bool) {
	switch failure.Code {
	case AuthInvalid, ProviderQuotaExhausted:
		model.breaker.Trip()
	case ProviderRateLimited, ProviderTemporary, ProviderTimeout, ProviderUnavailable:
		model.breaker.Fail()
	case InputInvalid, ContentFiltered: // another model may take the request, and this one is not down
	default: // the fault is not this model's
		r.next = model
		return nil, false
	}
	if r.failures == nil {
		r.failures = map[*candidate]pastFailure{}
	}
	r.failures[model] = pastFailure{failure, time.Now(), retryable}
	for _, m := range models {
		past, tried := r.failures[m]
		if !tried && m.breaker.Allow() {
			r.next = m
			return m, true
		}
		if past.retryable && (r.next == nil || r.next == model || m != model && past.at.Before(r.failures[r.next].at)) {
			r.next = m
		}
	}
	return r.next, false
}
