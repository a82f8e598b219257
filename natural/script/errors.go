package script

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/belay/belay"
)

// A located error begins with its place in the script.
type located struct {
	pos syntax.Position
	err error
}

func (e *located) Error() string { return e.pos.String() + ": " + e.err.Error() }
func (e *located) Unwrap() error { return e.err }

// A raised error is a step's raise, or a model's failure that a retry may not cure.
// A script can handle either.
type raised struct {
	Type    string `json:"error_type"`
	Message string `json:"message"`
	// At is the path of a failure, which has to be recorded if it is handled.
	At string `json:"at"`

	cause error
}

func (e *raised) Error() string {
	switch {
	case e.At != "":
		return e.Type + ": " + e.Message
	case e.Type != "":
		return "the step raised " + e.Type + ": " + e.Message
	}
	return "the step raised an error: " + e.Message
}

func (e *raised) Unwrap() error { return e.cause }

// A halt is an error that a script cannot handle. A rerun might not meet it, and
// would then take another path than the log.
type halt struct{ error }

func (h *halt) Unwrap() error { return h.error }

// classify sorts the error of a step, a turn or a call at a path.
func classify(err error, path string) error {
	if _, ok := errors.AsType[*raised](err); ok {
		return err
	}
	if failure, ok := errors.AsType[*belay.Error](err); ok && slices.Contains([]belay.ErrorCode{
		belay.ContentFiltered, belay.ContextOverflow, belay.ToolLoopGuard, belay.ToolExecutionFailed,
	}, failure.Code) {
		return &raised{Type: string(failure.Code), Message: failure.Reason, At: path, cause: err}
	}
	return &halt{err}
}

func halts(ctx context.Context, err error) bool {
	_, halted := errors.AsType[*halt](err)
	return halted || ctx.Err() != nil
}

// failsAllItems reports whether other items of a map would only meet the same error.
func failsAllItems(err error) bool {
	failure, ok := errors.AsType[*belay.Error](err)
	return errors.Is(err, belay.ErrMismatch) ||
		ok && slices.Contains([]belay.ErrorCode{belay.AuthInvalid, belay.ProviderQuotaExhausted, belay.BudgetExceeded}, failure.Code)
}

// A traced error has the calls that led to it.
type traced struct {
	text string
	err  error
}

func (e *traced) Error() string { return e.text }
func (e *traced) Unwrap() error { return e.err }

const maxFrames = 10

// trace returns the interpreter's error as the user's own line, then its callers.
func trace(err error) error {
	failure, ok := err.(*starlark.EvalError) //nolint:errorlint // one that is wrapped has been traced
	if !ok {
		return err
	}
	var lines []string
	for _, frame := range slices.Backward(failure.CallStack) {
		_, placed := failure.Unwrap().(*located) //nolint:errorlint // as above
		switch {
		case frame.Pos.Line == 0:
		case lines == nil && placed:
			lines = []string{failure.Msg}
		case lines == nil:
			lines = []string{fmt.Sprintf("%s: %s", frame.Pos, failure.Msg)}
		case len(lines) <= maxFrames:
			lines = append(lines, fmt.Sprintf("  called from %s", frame.Pos))
		}
	}
	if lines == nil {
		return err
	}
	return &traced{strings.Join(lines, "\n"), err}
}
