package belay

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/schema"
)

const (
	maxArgsSize     = 16 << 20
	defaultTimeout  = 360 * time.Second
	maxAskedTimeout = 1800 * time.Second
	timeoutArg      = "timeout_sec"
)

// validate fills in the call's tool and deadline, or says why it cannot run. It
// repairs nothing: half of a path or of a file is worse than none.
func (b *toolbox) validate(call *Call) *Result {
	tool := b.byName[call.Name]
	if answer, ok := b.withheld[call.Name]; ok {
		return &answer
	} else if tool == nil {
		return &Result{Code: CodeUnknownTool, Text: fmt.Sprintf("There is no tool named %q. The tools are: %s.",
			clip.Chars(call.Name, 100), cmp.Or(strings.Join(b.names(), ", "), "none"))}
	}
	if len(call.Args) > maxArgsSize {
		return &Result{Code: CodeArgumentsTooLarge, Text: fmt.Sprintf("The arguments are over the limit of %d MiB.", maxArgsSize>>20)}
	}
	var args map[string]any
	if err := json.Unmarshal(call.Args, &args); err != nil || args == nil {
		return &Result{Code: CodeArgumentError, Text: malformed(call.Args, err)}
	}
	rules, err := tool.schema()
	if err != nil {
		return &Result{Code: CodeToolError, Text: "The call did not run, because the tool's schema cannot be used: " + err.Error()}
	}
	if reason := ambiguous(call.Args, args, rules); reason != "" {
		return &Result{Code: CodeArgumentError, Text: "The call did not run, because " + reason + "."}
	}

	call.Tool, call.Timeout = &tool.Tool, cmp.Or(tool.Timeout, defaultTimeout)
	before := len(args)
	for name, value := range args {
		if value == nil && rules.NullMeansAbsent(name) {
			delete(args, name)
		}
	}
	if asked, ok := args[timeoutArg]; ok && rules.Has(timeoutArg) {
		if seconds := positive(asked); seconds > 0 {
			ceiling := max(maxAskedTimeout, call.Timeout)
			call.Timeout = time.Duration(min(seconds, ceiling.Seconds()) * float64(time.Second))
		}
		if number, _ := asked.(float64); number <= 0 {
			delete(args, timeoutArg)
		}
	}
	if err := rules.Check(args); err != nil {
		return &Result{Code: CodeArgumentError, Text: "The call did not run, because its arguments do not fit the tool's schema: " +
			clip.Middle(err.Error(), 1000)}
	}
	if len(args) < before {
		call.Args = jsonx.Without(call.Args, func(name string, _ []byte) bool { _, kept := args[name]; return !kept })
	}
	return nil
}

// ambiguous says why a handler or the log might read arguments otherwise than
// the validator does.
func ambiguous(raw []byte, args map[string]any, s *schema.Schema) string {
	if !jsonx.Valid(raw) {
		return fmt.Sprintf("its arguments are nested more than %d deep", jsonx.MaxDepth)
	}
	if jsonx.RepeatsName(raw, args) {
		return "a name occurs twice in one object of its arguments"
	}
	for name := range args {
		if proper := s.Respell(name); proper != name { // encoding/json ignores case
			return fmt.Sprintf("%q must be spelt %q", name, proper)
		}
	}
	return ""
}

func malformed(args []byte, err error) string {
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	switch {
	case !ok:
		return "The call did not run, because its arguments are not a JSON object."
	case syntax.Offset >= int64(len(bytes.TrimRight(args, " \t\r\n"))) && strings.Contains(err.Error(), "unexpected end"):
		return "The call did not run, because its arguments were cut off. Send it again, whole; if it is long, split the work into smaller calls."
	}
	return fmt.Sprintf("The call did not run, because its arguments are not valid JSON: %v, at byte %d.", err, syntax.Offset)
}

// positive reads a number, or a string that is one. Junk is zero.
func positive(v any) float64 {
	number, _ := v.(float64)
	if text, ok := v.(string); ok {
		number, _ = strconv.ParseFloat(strings.TrimSpace(text), 64)
	}
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return 0
	}
	return max(number, 0)
}
