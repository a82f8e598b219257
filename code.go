package belay

import "fmt"

// A ResultStatus is the broad class of a [Result]. Each [Code] has exactly one.
type ResultStatus string

// The statuses of a result.
const (
	StatusOK          ResultStatus = "ok"
	StatusError       ResultStatus = "error"
	StatusBlocked     ResultStatus = "blocked"
	StatusTimeout     ResultStatus = "timeout"
	StatusUnavailable ResultStatus = "unavailable"
)

// A Code says what became of a tool call.
//
// A tool may use a code of its own for a refusal in its domain, such as
// "commit_rejected". The tool did its work, so the status of such a code is ok.
type Code string

// The codes, by their status.
const (
	CodeOK      Code = "ok"
	CodeNoMatch Code = "no_match"

	// Those whose status is error.

	CodeArgumentError       Code = "argument_error"
	CodeArtifactError       Code = "artifact_error" // a declared output is missing or cannot be kept
	CodeInterrupted         Code = "interrupted"
	CodeNonZeroExit         Code = "non_zero_exit"
	CodeToolError           Code = "tool_error"
	CodeToolReportedFailure Code = "tool_reported_failure"
	CodeUnknownTool         Code = "unknown_tool"

	// Those whose status is blocked.

	CodeApprovalDenied    Code = "approval_denied"
	CodeArgumentsTooLarge Code = "arguments_too_large"
	CodeCommandBlocked    Code = "command_blocked"
	CodeElevationBlocked  Code = "elevation_blocked"
	CodeHookBlocked       Code = "hook_blocked"
	CodePathBlocked       Code = "path_blocked"
	CodePathProtected     Code = "path_protected"
	CodePolicyBlocked     Code = "policy_blocked"
	CodeResultWithheld    Code = "result_withheld" // the call ran, and a hook blocked its result
	CodeTimeoutTooLong    Code = "timeout_too_long"
	CodeUndeclaredOutput  Code = "undeclared_output"
	CodeWorkdirBlocked    Code = "workdir_blocked"

	// Those whose statuses are timeout and unavailable.

	CodeToolTimeout     Code = "tool_timeout"
	CodeToolUnavailable Code = "tool_unavailable"
)

// Status returns the status that c has.
func (c Code) Status() ResultStatus {
	switch c {
	case CodeArgumentError, CodeArtifactError, CodeInterrupted, CodeNonZeroExit,
		CodeToolError, CodeToolReportedFailure, CodeUnknownTool:
		return StatusError
	case CodeApprovalDenied, CodeArgumentsTooLarge, CodeCommandBlocked, CodeElevationBlocked,
		CodeHookBlocked, CodePathBlocked, CodePathProtected, CodePolicyBlocked,
		CodeResultWithheld, CodeTimeoutTooLong, CodeUndeclaredOutput, CodeWorkdirBlocked:
		return StatusBlocked
	case CodeToolTimeout:
		return StatusTimeout
	case CodeToolUnavailable:
		return StatusUnavailable
	}
	return StatusOK
}

// Errorf returns an error that gives a tool's result this code, where any other
// gives [CodeToolError]. [errors.Is] and [errors.As] find the code in it.
func (c Code) Errorf(format string, args ...any) error {
	return &codedError{c, fmt.Errorf(format, args...)}
}

func (c Code) Error() string { return string(c) }

type codedError struct {
	code  Code
	cause error
}

func (e *codedError) Error() string   { return e.cause.Error() }
func (e *codedError) Unwrap() []error { return []error{e.code, e.cause} }
