package belay

// This file is the gate's first step: from what a model wrote to arguments that fit.

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/text/clip"
)

const (
	maxArgsSize     = 16 << 20
	defaultTimeout  = 360 * time.Second
	maxAskedTimeout = 1800 * time.Second
	timeoutArg      = "timeout_sec"
)

// validate fills in the call's tool and deadline, or says why it cannot run. It converts
// what is whole, and repairs nothing: half of a path or of a file is worse than none.
func (set *toolset) validate(call *Call, kind roundKind) *Result {
	tool := set.find(call.Name, kind)
	if tool == nil {
		if answer, ok := set.withheld[call.Name]; ok {
			return &answer
		}
		return &Result{Code: CodeUnknownTool, Text: fmt.Sprintf("There is no tool named %q. The tools are: %s.",
			clip.Chars(call.Name, 100), cmp.Or(strings.Join(set.names(), ", "), "none"))}
	}
	if len(call.Args) > maxArgsSize {
		return &Result{Code: CodeArgumentsTooLarge, Text: fmt.Sprintf("The arguments are over the limit of %d MiB.", maxArgsSize>>20)}
	}
	if tool.Prepare != nil && jsonx.Valid(call.Args) {
		if err := tool.prepare(call); err != nil {
			return &Result{Code: CodeToolError, Text: "The call did not run: " + err.Error()}
		}
	}
	parsed, err := schema.Parse(call.Args)
	args, ok := parsed.(map[string]any)
	if !ok {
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
	var changed []string
	misfit := rules.Check(args)
	if misfit != nil {
		changed = rules.Convert(args)
	}
	if asked, ok := args[timeoutArg]; ok && rules.Has(timeoutArg) {
		if seconds := positive(asked); seconds > 0 {
			ceiling := max(maxAskedTimeout, call.Timeout)
			call.Timeout = time.Duration(min(seconds, ceiling.Seconds()) * float64(time.Second))
		}
		if _, isNumber := asked.(json.Number); !isNumber || positive(asked) == 0 {
			delete(args, timeoutArg)
			changed = append(changed, timeoutArg)
		}
	}
	if changed != nil {
		misfit = rules.Check(args)
	}
	if misfit != nil {
		return &Result{Code: CodeArgumentError, Text: "The call did not run, because its arguments do not fit the tool's schema: " +
			clip.Middle(misfit.Error(), 1000) + listArguments(rules)}
	}
	if changed != nil {
		slices.Sort(changed)
		call.Args = jsonx.Rewrite(call.Args, func(name string, raw []byte) (string, []byte) {
			value, kept := args[name]
			if _, found := slices.BinarySearch(changed, name); found && kept {
				raw, _ = jsonx.Marshal(value) // what was decoded encodes
			} else if !kept {
				raw = nil
			}
			return name, raw
		})
		if !jsonx.Valid(call.Args) {
			return &Result{Code: CodeArgumentError, Text: fmt.Sprintf("The call did not run, because its arguments are nested more than %d deep.", jsonx.MaxDepth)}
		}
	}
	return nil
}

func (t *Tool) prepare(call *Call) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the tool panicked: %v", p)
		}
	}()
	if bytes.HasPrefix(bytes.TrimSpace(call.Args), []byte("{")) {
		call.Args = t.Prepare(slices.Clone(call.Args))
	}
	return nil
}

func listArguments(rules *schema.Schema) string {
	var list string
	required, optional := rules.Members()
	if len(required) > 0 {
		list += "\nRequired arguments: " + clip.Chars(strings.Join(required, ", "), 1000)
	}
	if len(optional) > 0 {
		list += "\nOptional arguments: " + clip.Chars(strings.Join(optional, ", "), 1000)
	}
	return list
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
	text, _ := v.(string)
	if digits, ok := v.(json.Number); ok {
		text = digits.String()
	}
	number, _ := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return 0
	}
	return max(number, 0)
}
