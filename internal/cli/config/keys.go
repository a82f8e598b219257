package config

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/sandbox"
)

// Keys returns every setting that is a flag, a variable and a key of the config files.
var Keys = sync.OnceValue(func() []*Key {
	return slices.Concat(group("Model", modelKeys()), group("Limits", limitKeys()), group("Approvals and policy", policyKeys()),
		group("Sandbox", sandboxKeys()), group("Skills", skillKeys()), group("MCP", mcpKeys()), group("Subagents, memory, review and browser", featureKeys()))
})

func group(heading string, keys []*Key) []*Key {
	for _, key := range keys {
		key.Group = heading
	}
	return keys
}

func modelKeys() []*Key {
	return []*Key{
		scalarKey(Key{Name: "model", Arg: "PROVIDER/NAME", Usage: "the model, such as anthropic/claude-sonnet-5 or ollama/qwen3"},
			func(s *Settings) *string { return &s.Model }, parseModel, mayChooseModel),
		scalarKey(Key{Name: "base-url", Arg: "URL", Usage: "the model's server, in place of the provider's own", hide: hideCredentials},
			func(s *Settings) *string { return &s.BaseURL }, parseText, nil),
		replaceKey(Key{Name: "fallback", Arg: "PROVIDER/NAME", Usage: "a model to try when those before it fail"},
			func(s *Settings) *[]string { return &s.Fallbacks }, parseModel),
		scalarKey(Key{Name: "context-window", Arg: "TOKENS", Usage: "the model's window (default: the catalogue's, or learned)"},
			func(s *Settings) *int { return &s.ContextWindow }, parseCount, lowerThanSet),
		scalarKey(Key{Name: "temperature", Arg: "NUMBER", Usage: "the sampling temperature"},
			func(s *Settings) **float64 { return &s.Temperature }, parseTemperature, always),
		scalarKey(Key{Name: "max-output-tokens", Arg: "N", Usage: "the limit of one reply"},
			func(s *Settings) *int { return &s.MaxOutputTokens }, parseCount, lowerThanSet),
		scalarKey(Key{Name: "effort", Arg: "LEVEL", Usage: "how much the model reasons: low, medium, high or a word of its provider's"},
			func(s *Settings) *string { return &s.Effort }, parseWord, nil),
		scalarKey(Key{Name: "web-search", Usage: "let the model use its vendor's own web search, which no policy governs"},
			func(s *Settings) *bool { return &s.WebSearch }, parseSwitch, stricter(true, false)),
		appendKey(Key{Name: "instructions", Arg: "TEXT", Usage: "more for the system prompt"},
			func(s *Settings) *[]string { return &s.Instructions }, narrows),
	}
}

func limitKeys() []*Key {
	return []*Key{
		scalarKey(Key{Name: "max-rounds", Arg: "N", Usage: "tool rounds before the model must answer (default 100)"},
			func(s *Settings) *int { return &s.MaxRounds }, parseCount, lower),
		scalarKey(Key{Name: "max-attempts", Arg: "N", Usage: "failures in a row that end the run (default 5)"},
			func(s *Settings) *int { return &s.MaxAttempts }, parseCount, lower),
		replaceKey(Key{Name: "retry-on", Arg: "CODE", Usage: "retry only these error codes"},
			func(s *Settings) *[]string { return &s.RetryOn }, parseWord),
		scalarKey(Key{Name: "max-messages", Arg: "N", Usage: "the most messages to send"},
			func(s *Settings) *int { return &s.MaxMessages }, parseCount, lower),
		scalarKey(Key{Name: "max-tokens", Arg: "N", Usage: "the turn's budget of tokens"},
			func(s *Settings) *int { return &s.Budget.Tokens }, parseCount, lower),
		scalarKey(Key{Name: "max-cost", Arg: "USD", Usage: "the turn's budget, by the catalogue's prices or yours"},
			func(s *Settings) *float64 { return &s.Budget.Cost }, parseDollars, lower),
		scalarKey(Key{Name: "max-time", Arg: "DURATION", Usage: "the run's budget of time, such as 30m"},
			func(s *Settings) *time.Duration { return &s.Budget.Time }, ParseDuration, lower),
	}
}

func policyKeys() []*Key {
	return []*Key{
		scalarKey(Key{Name: "approve", Arg: "ask|all|none", Usage: "what becomes of calls that need approval (default ask)"},
			func(s *Settings) *Approve { return &s.Approve }, oneOf(ApproveAsk, ApproveAll, ApproveNone), stricter(ApproveAll, ApproveAsk, ApproveNone)),
		scalarKey(Key{Name: "approval-timeout", Arg: "DURATION", Usage: "deny a call that has waited so long"},
			func(s *Settings) *time.Duration { return &s.ApprovalTimeout }, ParseDuration, lower),
		scalarKey(Key{Name: "preset", Arg: "permissive|strict", Usage: "the policy to start from (default permissive)"},
			func(s *Settings) *string { return &s.Preset }, oneOf("permissive", "strict"), stricter("permissive", "strict")),
		appendKey(Key{Name: "allow-tool", Arg: "NAME", Usage: "a tool that runs without asking"},
			func(s *Settings) *[]string { return &s.Rules.AllowTools }, widens),
		appendKey(Key{Name: "ask-tool", Arg: "NAME", Usage: "a tool whose calls need approval"},
			func(s *Settings) *[]string { return &s.Rules.AskTools }, narrows),
		appendKey(Key{Name: "deny-tool", Arg: "NAME", Usage: "a tool that is blocked"},
			func(s *Settings) *[]string { return &s.Rules.DenyTools }, narrows),
		appendKey(Key{Name: "ask-read", Arg: "PATH", Usage: "a path that file tools may read once approved", IsPath: true},
			func(s *Settings) *[]string { return &s.AskRead }, widens),
		appendKey(Key{Name: "ask-write", Arg: "PATH", Usage: "a path that file tools may write once approved", IsPath: true},
			func(s *Settings) *[]string { return &s.AskWrite }, widens),
		scalarKey(Key{Name: "require-outputs", Usage: "block the result of a command that makes files it did not declare"},
			func(s *Settings) *bool { return &s.RequireOutputs }, parseSwitch, stricter(false, true)),
		scalarKey(Key{Name: "no-snapshots", Usage: "keep no copy of the workspace, and so have no diff and no undo"},
			func(s *Settings) *bool { return &s.NoSnapshots }, parseSwitch, nil),
	}
}

func sandboxKeys() []*Key {
	return []*Key{
		scalarKey(Key{Name: "sandbox", Arg: "auto|namespaces|landlock|landlock-only|off", Usage: "how commands are confined (default auto)", Confines: true},
			func(s *Settings) *sandbox.Tier { return &s.Sandbox.Tier }, sandbox.ParseTier,
			stricter(sandbox.Off, sandbox.LandlockOnly, sandbox.Landlock, sandbox.Auto, sandbox.Namespaces)),
		appendKey(Key{Name: "allow-read", Arg: "PATH", Usage: "another path that may be read", Confines: true, IsPath: true},
			func(s *Settings) *[]string { return &s.Sandbox.Read }, widens),
		appendKey(Key{Name: "allow-write", Arg: "PATH", Usage: "another path that may be written", Confines: true, IsPath: true},
			func(s *Settings) *[]string { return &s.Sandbox.Write }, widens),
		appendKey(Key{Name: "hide", Arg: "PATH", Usage: "a path that neither commands nor file tools can read", Confines: true, IsPath: true},
			func(s *Settings) *[]string { return &s.Sandbox.Hide }, narrows),
		appendKey(Key{Name: "protect", Arg: "GLOB", Usage: "files that neither commands nor file tools can change", Confines: true},
			func(s *Settings) *[]string { return &s.Sandbox.Protect }, narrows),
		appendKey(Key{Name: "allow-net", Arg: "HOST[:PORT]", Usage: "a host that commands may reach", Confines: true},
			func(s *Settings) *[]string { return &s.Sandbox.Net }, widens),
		replaceKey(Key{Name: "publish", Arg: "PORT", Usage: "a port at which your browser reaches a server in the sandbox", Confines: true},
			func(s *Settings) *[]string { return &s.publish }, parsePort),
		appendKey(Key{Name: "env", Arg: "NAME[=VALUE]", Usage: "a variable that commands get", Confines: true, hide: hideValue},
			func(s *Settings) *[]string { return &s.Sandbox.Env }, widens),
		scalarKey(Key{Name: "limit-cpu", Arg: "DURATION", Usage: "a command's CPU time", Confines: true},
			func(s *Settings) *time.Duration { return &s.Sandbox.Limits.CPUTime }, ParseDuration, lowerThanSet),
		scalarKey(Key{Name: "limit-memory", Arg: "SIZE", Usage: "a command's memory, such as 4GiB", Confines: true},
			func(s *Settings) *int64 { return &s.Sandbox.Limits.Memory }, ParseSize, lowerThanSet),
		scalarKey(Key{Name: "limit-file-size", Arg: "SIZE", Usage: "the size to which a file may grow", Confines: true},
			func(s *Settings) *int64 { return &s.Sandbox.Limits.FileSize }, ParseSize, lowerThanSet),
		scalarKey(Key{Name: "limit-open-files", Arg: "N", Usage: "a process's open files", Confines: true},
			func(s *Settings) *int { return &s.Sandbox.Limits.OpenFiles }, parseCount, lowerThanSet),
		scalarKey(Key{Name: "limit-processes", Arg: "N", Usage: "a command's processes and threads", Confines: true},
			func(s *Settings) *int { return &s.Sandbox.Limits.Processes }, parseCount, lowerThanSet),
	}
}

// mayChooseModel lets a project pick a model, but not change where the user's keys
// and source code are sent. A replay is refused, since it would run the project's commands.
func mayChooseModel(s *Settings, from, to string) bool {
	prefix := prefixOf(to)
	switch {
	case prefix == "replay":
		return false
	case from != "":
		return prefix == prefixOf(from)
	case prefix == "azure" || prefix == "bedrock" || prefix == "vertex": // a machine has a cloud's credentials for other work
		return false
	case s.env.Get("OPENAI_MODEL") != "" || s.env.Get("OPENAI_BASE_URL") != "":
		return false
	default:
		return s.user.Providers[prefix].KeyCommand == nil && (prefix == "compat" || !s.urlPinned && s.BaseURL == "")
	}
}

func prefixOf(model string) string {
	prefix, _, _ := strings.Cut(model, "/")
	return strings.ToLower(prefix)
}

func hideValue(text string) string {
	if name, _, ok := strings.Cut(text, "="); ok {
		return name + "=…"
	}
	return text
}

func hideCredentials(text string) string {
	u, err := url.Parse(text)
	if err != nil {
		return "…"
	}
	if u.User == nil && u.RawQuery == "" {
		return text
	}
	return fmt.Sprintf("%s://%s%s…", u.Scheme, u.Host, u.Path)
}

// redacted stands for a URL that was not stored. Without it a resume would go to
// the provider's own server.
const redacted = "…"

// Overridden reports whether flags repeat or replace a remembered value.
func Overridden(v Value, flags []Value) bool {
	key := lookup(v.Name)
	// A variable's name, or a URL without its secrets.
	stem := func(text string) string { return strings.TrimRight(key.shown(text), "="+redacted) }
	return slices.ContainsFunc(flags, func(f Value) bool {
		return f == v || f.Name == v.Name && (!key.accumulates || v.withheld() && stem(f.Text) == stem(v.Text))
	})
}

// withheld reports whether v stands for a value that was not stored.
func (v Value) withheld() bool {
	key := lookup(v.Name)
	return key != nil && key.hide != nil && strings.HasSuffix(v.Text, redacted)
}

// Remember splits flags into those to store with a turn, for its resumes, and
// those that must be typed again: what may be secret, and what lifts a guard.
// A secret leaves a mark among the stored ones, so that no resume goes on without it.
func Remember(flags []Value) (stored, retyped []Value) {
	for _, v := range flags {
		shown := lookup(v.Name).shown(v.Text)
		word := strings.ToLower(strings.TrimSpace(v.Text))
		switch {
		case shown != v.Text && v.Name == "base-url":
			stored, retyped = append(stored, Value{v.Name, redacted}), append(retyped, Value{v.Name, shown})
		case shown != v.Text:
			stored, retyped = append(stored, Value{v.Name, shown}), append(retyped, Value{v.Name, shown})
		case v.Name == "approve" && word == "all", v.Name == "sandbox" && word == "off":
			retyped = append(retyped, Value{v.Name, shown})
		default:
			stored = append(stored, v)
		}
	}
	return stored, retyped
}
