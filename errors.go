package belay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/belay/belay/internal/text/clip"
)

// Errors of sessions and stores, for [errors.Is].
var (
	ErrBusy     = errors.New("the session is being run by someone else")
	ErrNotFound = errors.New("not found")
	ErrWaiting  = errors.New("a call is waiting for approval")
	ErrSettled  = errors.New("the call is not waiting for approval")
	ErrIdle     = errors.New("no turn is in progress")
	ErrMismatch = errors.New("the log has other input in this place")
	// ErrConflict is a [Store]'s answer to an append at the wrong place.
	ErrConflict = errors.New("the log has changed")
	// ErrFenced is a [Store]'s answer to a driver that has lost its claim.
	ErrFenced = errors.New("the session was taken over")
)

// An ErrorCode says why an attempt or a run failed.
// It is also a target for [errors.Is], which matches an [*Error] with that code.
type ErrorCode string

func (c ErrorCode) Error() string { return string(c) }

// The error codes. By default an agent retries ContextOverflow,
// ToolReplayMismatch, ProviderTimeout, ProviderRateLimited, ProviderTemporary
// and ProviderUnavailable.
const (
	AuthInvalid             ErrorCode = "auth_invalid_credentials"
	BudgetExceeded          ErrorCode = "budget_exceeded"
	ContentFiltered         ErrorCode = "content_filtered"
	ContextOverflow         ErrorCode = "context_overflow"
	ControlInterrupted      ErrorCode = "control_interrupted"
	InputInvalid            ErrorCode = "input_invalid_request"
	ProviderQuotaExhausted  ErrorCode = "provider_quota_exhausted"
	ProviderRateLimited     ErrorCode = "provider_rate_limited"
	ProviderTemporary       ErrorCode = "provider_temporary_error"
	ProviderTimeout         ErrorCode = "provider_timeout"
	ProviderUnavailable     ErrorCode = "provider_unavailable"
	RelayInvalid            ErrorCode = "relay_envelope_invalid"
	RelayUnsupportedVersion ErrorCode = "relay_envelope_unsupported_version"
	RuntimeUnknown          ErrorCode = "runtime_unknown_error"
	ToolExecutionFailed     ErrorCode = "tool_execution_failed"
	ToolLoopGuard           ErrorCode = "tool_loop_guard"
	ToolReplayMismatch      ErrorCode = "tool_replay_protocol_mismatch"
)

// An Error is the classified failure of a model call or of a run.
type Error struct {
	Code ErrorCode
	// Reason is for a person, and holds no secret. It is stored, up to 12,000
	// characters.
	Reason string
	// Err is the cause, if there is one.
	Err error

	// The rest is for a [Model] to set.

	// RetryAfter is how long the provider asked its callers to wait.
	RetryAfter time.Duration
	// Final reports that the same request must not be sent again, whatever Code is.
	Final bool
	// Refused reports that the server may object to something in the request, and the model
	// cannot tell what. The agent then looks for the part at fault, with [Request.Probe].
	Refused bool
	// Advice tells the model what was wrong with its reply, before the next attempt.
	Advice string
	// ContextWindow is the limit, in tokens, that an overflow error stated.
	ContextWindow int
	// Usage is what the failed call used, as far as the provider said.
	Usage Usage

	byHook bool
	// notOfSize marks an overflow that a summary cures, though it says nothing of the window.
	notOfSize bool
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Reason }

// Is reports whether target is e's code.
func (e *Error) Is(target error) bool { return target == e.Code }

func (e *Error) Unwrap() error { return e.Err }

func errorf(code ErrorCode, format string, args ...any) *Error {
	return &Error{Code: code, Reason: fmt.Sprintf(format, args...)}
}

func invalidInput(format string, args ...any) *Error { return errorf(InputInvalid, format, args...) }

const maxReasonChars = 12_000

// classify gives any error a code, and a reason that can be stored.
func classify(err error) *Error {
	failure := Error{Reason: err.Error(), Err: err}
	typed, isTyped := errors.AsType[*Error](err)
	network, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case isTyped:
		failure = *typed
	case isNetwork && !network.Timeout():
		failure.Code = ProviderUnavailable
	case isNetwork || errors.Is(err, context.DeadlineExceeded):
		failure.Code = ProviderTimeout
	}
	failure.Code = cmp.Or(failure.Code, RuntimeUnknown)
	failure.Reason = clip.Chars(validText(failure.Reason), maxReasonChars)
	return &failure
}

// stopped says why ctx has ended, and is nil if it has not.
func stopped(ctx context.Context) *Error {
	cause := context.Cause(ctx)
	if cause == nil {
		return nil
	}
	if failure, ok := errors.AsType[*Error](cause); ok {
		return failure
	}
	failure := &Error{Code: ControlInterrupted, Reason: cause.Error(), Err: cause}
	if !errors.Is(cause, ctx.Err()) {
		failure.Err = errors.Join(cause, ctx.Err())
	}
	return failure
}
