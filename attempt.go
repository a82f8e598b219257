package belay

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/belay/belay/internal/text/clip"
)

var retryableCodes = []ErrorCode{
	ContextOverflow, ProviderRateLimited, ProviderTemporary, ProviderTimeout, ProviderUnavailable, ToolReplayMismatch,
}

// attempt makes one model call, and stores either the events that accept makes
// of the reply, or the failure. It returns an error only if the run must end.
func (r *run) attempt(ctx context.Context, req *Request, emit func(Delta), accept func(*Reply) ([]Event, *Error)) error {
	model := r.route.take(r.models)
	info := model.Info()
	reply, err := model.Generate(r.traceModel(ctx, info.Name, req), req, emit)

	var events []Event
	var failure *Error
	var usage Usage
	switch {
	case err != nil:
		failure = classify(err)
		usage = info.Prices.apply(failure.Usage)
		if ctx.Err() != nil {
			failure = stopped(ctx)
		}
	case reply == nil:
		failure = &Error{Code: RuntimeUnknown, Reason: info.Name + " returned neither a reply nor an error"}
	default:
		usage = info.Prices.apply(reply.Usage)
		priced := *reply
		priced.Usage, priced.Message.Model = usage, info.Name
		events, failure = accept(&priced)
	}
	defer r.charge(usage)
	if failure == nil {
		r.route.succeeded(model)
		return r.record(events...)
	}

	attempt := r.state.attempt(AttemptFailed, info.Name)
	attempt.ErrorCode, attempt.Reason, attempt.ContextWindow = failure.Code, failure.Reason, failure.ContextWindow
	wait, again := r.planRetry(model, failure)
	if again {
		attempt.Status, attempt.RetryInMS = AttemptRetry, wait.Milliseconds()
	}
	if err := r.record(append([]Event{{Type: EventAttemptFailed, Attempt: attempt, Usage: &usage}}, events...)...); err != nil || again {
		return err
	}
	return failure
}

// attempt describes the attempt that is ending.
func (s *state) attempt(status AttemptStatus, model string) *Attempt {
	a := s.turn.attempt
	return &Attempt{Number: a.failed + 1, Status: status, Model: model, ToolCount: a.tools, Compacted: a.compacted}
}

// planRetry decides whether another attempt follows a failure, and how soon.
func (r *run) planRetry(model *candidate, failure *Error) (wait time.Duration, again bool) {
	allowed := retryableCodes
	if r.config.RetryOn != nil {
		allowed = r.config.RetryOn
	}
	retryable := slices.Contains(allowed, failure.Code)
	streak := r.state.turn.attempt.streak + 1
	next, untried := r.route.failed(r.models, model, failure, retryable && !failure.Final)
	switch {
	case streak >= r.config.MaxAttempts:
		return 0, false
	case failure.Code == ContextOverflow: // the request will change, so waiting is no help
		return 0, retryable && r.planSummary(r.state.turn.attempt.overflows+1, failure.ContextWindow) > 0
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

const maxReasonChars = 12000

// classify gives any error a code and a reason that can be stored.
func classify(err error) *Error {
	failure := Error{Reason: err.Error(), Err: err}
	if typed, ok := errors.AsType[*Error](err); ok {
		failure = *typed
	} else if network, ok := errors.AsType[*net.OpError](err); ok && !network.Timeout() {
		failure.Code = ProviderUnavailable
	} else if ok || errors.Is(err, context.DeadlineExceeded) {
		failure.Code = ProviderTimeout
	}
	failure.Code = cmp.Or(failure.Code, RuntimeUnknown)
	failure.Reason = clip.Chars(validText(failure.Reason), maxReasonChars)
	return &failure
}
