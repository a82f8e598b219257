// Package policy decides which tool calls run, which wait for approval and which
// are blocked.
//
// It judges a call by what its tool declares in [belay.Access], so one set of
// rules serves built-in tools and yours alike. Rules say what a model may ask
// for. What a command can then do is for the sandbox to bound.
package policy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/shellcmd"
)

// Rules are a policy as plain data. The zero value blocks only privilege elevation.
//
// A block always wins. An Allow rule is no allowlist: it spares a call from asking.
// Against an Ask rule it wins only if it is a narrower case of that rule, as
// "git status" is of "git". The Only lists are the allowlists: nil admits all, and
// an empty one nothing.
type Rules struct {
	// These name tools, and may be globs such as "github__*".
	AllowTools []string `toml:"allow_tools"`
	AskTools   []string `toml:"ask_tools"`
	DenyTools  []string `toml:"deny_tools"`
	OnlyTools  []string `toml:"only_tools"`
	// AskChanges makes every tool that is not read-only ask.
	AskChanges bool `toml:"ask_changes"`

	// These match each command of a shell line by its first words, such as "git
	// push", where * stands for any text. "NAME=*" matches an assignment, and ">" a
	// redirection to a file. Once there is an AllowCommands rule, a line that they
	// do not wholly cover asks. What cannot be worked out before it runs matches no
	// Allow or Only rule, and every Ask or Deny rule that it might.
	AllowCommands []string `toml:"allow_commands"`
	AskCommands   []string `toml:"ask_commands"`
	DenyCommands  []string `toml:"deny_commands"`
	OnlyCommands  []string `toml:"only_commands"`
	// AllowElevation admits sudo, su and their kin.
	AllowElevation bool `toml:"allow_elevation"`

	// MaxArgBytes, if set, bounds the JSON of a call's arguments.
	MaxArgBytes int `toml:"max_arg_bytes"`
	// MaxTimeoutSec, if set, bounds the deadline of any tool that takes timeout_sec.
	MaxTimeoutSec int `toml:"max_timeout_sec"`

	// Workspace is where relative paths start. The default is the current folder.
	Workspace string `toml:"-"`
	// Workdirs, unless nil, are the folders in or below which commands may start.
	Workdirs []string `toml:"workdirs"`
	// Protect lists globs of paths that no tool may write. One without a slash
	// matches that name in any folder. Case is ignored.
	Protect []string `toml:"protect"`
	// Unless all four are nil, these are the zones of the paths that tools declare:
	// Read and Write run, AskRead and AskWrite ask, and any other is blocked. What
	// may be written may be read. The tools of package workspace have zones of
	// their own, which these can only narrow.
	Read     []string `toml:"read"`
	Write    []string `toml:"write"`
	AskRead  []string `toml:"ask_read"`
	AskWrite []string `toml:"ask_write"`
}

// Permissive returns rules under which ordinary work runs without asking.
func Permissive() Rules { return Rules{MaxArgBytes: 1 << 20} }

// Strict returns rules under which only read-only tools run without asking, and
// files that usually hold secrets cannot be written.
func Strict() Rules {
	return Rules{
		AskChanges:    true,
		MaxArgBytes:   256 << 10,
		MaxTimeoutSec: 600,
		Protect:       []string{".env", ".env.*", "*.pem", "*.key", ".ssh"},
	}
}

// Compile checks the rules, and returns their policy. The error names every bad rule.
func (r Rules) Compile() (belay.Policy, error) {
	p := &policy{maxArgBytes: r.MaxArgBytes, maxTimeoutSec: r.MaxTimeoutSec}
	var bad mistakes
	p.tools, p.commands, p.paths = compileTools(r, &bad), compileCommands(r, &bad), compilePaths(r, &bad)
	if r.MaxArgBytes < 0 || r.MaxTimeoutSec < 0 {
		bad = append(bad, errors.New("policy: max_arg_bytes and max_timeout_sec cannot be negative; 0 means no limit"))
	}
	if bad != nil {
		return nil, errors.Join(bad...)
	}
	return p.judge, nil
}

// mistakes collects what is wrong with some rules.
type mistakes []error

func (m *mistakes) add(list, rule, why string) {
	*m = append(*m, fmt.Errorf("policy: %s has %q: %s", list, rule, why))
}

// Join returns a policy that gives the strictest verdict of all: a block, else an
// ask. So rules that you do not trust, such as a repository's, can be joined to
// your own and can only narrow them. Nil policies are skipped.
func Join(policies ...belay.Policy) belay.Policy {
	policies = slices.DeleteFunc(slices.Clone(policies), func(p belay.Policy) bool { return p == nil })
	return func(ctx context.Context, call belay.Call) belay.Verdict {
		verdicts := make([]belay.Verdict, len(policies))
		for i, p := range policies {
			if verdicts[i] = p(ctx, call); verdicts[i].Code != "" {
				break
			}
		}
		return strictest(verdicts...)
	}
}

func strictest(verdicts ...belay.Verdict) (joined belay.Verdict) {
	for _, v := range verdicts {
		joined = joined.And(v)
	}
	return joined
}

type policy struct {
	tools                      toolRules
	commands                   commandRules
	paths                      pathRules
	maxArgBytes, maxTimeoutSec int
}

func block(code belay.Code, format string, args ...any) belay.Verdict {
	return belay.Verdict{Code: code, Reason: fmt.Sprintf(format, args...)}
}

func ask(format string, args ...any) belay.Verdict { return belay.Ask(fmt.Sprintf(format, args...)) }

func (p *policy) judge(_ context.Context, call belay.Call) belay.Verdict {
	if v := cmp.Or(p.tools.block(call.Name), p.limits(call)); v.Code != "" {
		return v
	}
	byTool := p.tools.ask(call)
	if call.Access.Command == "" {
		return strictest(p.paths.judge(call.Access), byTool)
	}
	line := shellcmd.Parse(call.Access.Command)
	if len(p.commands.allow) > 0 {
		// Rules for commands are narrower than any for the tool that runs them.
		if what, found := uncovered(p.commands.allow, line); !found {
			byTool = belay.Verdict{}
		} else if !p.tools.allows(call.Name) {
			byTool = ask("no rule allows %s", what)
		}
	}
	return strictest(p.commands.judge(line), p.paths.judge(call.Access), p.paths.redirections(call.Access.Dir, line), byTool)
}

func (p *policy) limits(call belay.Call) belay.Verdict {
	if p.maxArgBytes > 0 && len(call.Args) > p.maxArgBytes {
		return block(belay.CodeArgumentsTooLarge, "The arguments have %d bytes, and the limit is %d. Split the work into smaller calls.", len(call.Args), p.maxArgBytes)
	}
	if p.maxTimeoutSec > 0 && call.Timeout.Seconds() > float64(p.maxTimeoutSec) && takesTimeout(call.Tool) {
		return block(belay.CodeTimeoutTooLong, "This call could run for %v. Set timeout_sec to %d or less.", call.Timeout.Round(time.Millisecond), p.maxTimeoutSec)
	}
	return belay.Verdict{}
}

// takesTimeout reports whether the model chooses a tool's deadline. Any other is
// the host's choice, and to block for it would rule the tool out.
func takesTimeout(tool *belay.Tool) bool {
	var schema struct {
		Properties map[string]json.RawMessage `json:"properties"`
	}
	return tool != nil && json.Unmarshal(tool.Schema, &schema) == nil && schema.Properties["timeout_sec"] != nil
}
