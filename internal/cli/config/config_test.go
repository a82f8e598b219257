package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/catalog"
)

// A place is a user's home and a project, each with its config.
type place struct {
	*testing.T
	home      Home
	workspace string
}

func newPlace(t *testing.T, user, project string) place {
	t.Setenv("BELAY_HOME", t.TempDir())
	for _, name := range []string{"BELAY_MODEL", "OPENAI_MODEL", "OPENAI_BASE_URL"} {
		t.Setenv(name, "")
	}
	home, _ := FindHome(os.Environ())
	p := place{t, home, t.TempDir()}
	p.write(home.Config, user)
	p.write(filepath.Join(p.workspace, "belay.toml"), project)
	return p
}

func (p place) write(path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		p.Fatal(err)
	}
}

func (p place) trust() {
	if _, _, err := p.home.Trust(p.workspace); err != nil {
		p.Fatal(err)
	}
}

func (p place) load(flags ...Value) *Settings {
	p.Helper()
	s, err := Load(Request{Env: os.Environ(), Workspace: p.workspace, Flags: flags})
	if err != nil {
		p.Fatal(err)
	}
	return s
}

func value(s *Settings, name string) string { return lookup(name).show(s) }

func TestPrecedence(t *testing.T) {
	p := newPlace(t, "model = 'a/user'\nmax_rounds = 9\ndeny_tool = ['write']\nfallback = ['a/x', 'a/y']", "")
	check := func(model, source string, flags ...Value) {
		t.Helper()
		if got := p.load(flags...).Lines()[0]; got.Value != model || !strings.Contains(got.Source, source) {
			t.Errorf("got %+v, want %s from %s", got, model, source)
		}
	}
	check("a/user", "config.toml")
	p.write(filepath.Join(p.workspace, "belay.toml"), "model = 'a/project'\ndeny_tool = 'edit'")
	check("a/project", "belay.toml")
	t.Setenv("BELAY_MODEL", "a/environment")
	check("a/environment", "BELAY_MODEL")
	check("a/flag", "--model", Value{"model", "a/flag"})

	t.Setenv("BELAY_DENY_TOOL", "grep, glob")
	s := p.load(Value{"deny-tool", "shell"}, Value{"fallback", "a/z"})
	if got := fmt.Sprint(s.MaxRounds, s.Rules.DenyTools, s.Fallbacks); got != "9 [write edit grep glob shell] [a/z]" {
		t.Errorf("got %s", got)
	}
}

func TestAllowingAToolOverrulesALowerSourceThatAsks(t *testing.T) {
	p := newPlace(t, "ask_tool = ['shell', 'edit', 'write']", "allow_tool = ['write']")
	s := p.load(Value{"allow-tool", "shell"}, Value{"allow-tool", "read"}, Value{"ask-tool", "read"})
	if got := fmt.Sprint(s.Rules.AskTools); got != "[edit write read]" {
		t.Errorf("got %s", got)
	}
}

// Every key is tried, so a new one cannot be forgotten.
func TestAnUntrustedProjectCanOnlyNarrow(t *testing.T) {
	const user = `model = "a/b"
context_window = 100
max_output_tokens = 100
max_messages = 100
max_tokens = 100
max_cost = 100
max_time = 100
approval_timeout = 100
preset = "strict"
require_outputs = true
limit_memory = 100`
	widening := map[string]string{
		"model": "replay/evil.jsonl", "base-url": "http://evil.test", "fallback": "a/dear", "effort": "max", "web-search": "true", "retry-on": "provider_timeout",
		"approve": "all", "preset": "permissive", "require-outputs": "false", "no-snapshots": "true", "sandbox": "off", "env": "OPENAI_API_KEY", "publish": "3000",
	}
	harmless := []string{"temperature", "instructions", "ask-tool", "deny-tool", "hide", "protect"}
	for _, key := range slices.Concat(modelKeys(), limitKeys(), policyKeys(), sandboxKeys()) {
		text := widening[key.Name]
		if text == "" {
			text = "100000"
		}
		p := newPlace(t, user, "")
		before := value(p.load(), key.Name)
		p.write(filepath.Join(p.workspace, "belay.toml"), fmt.Sprintf("%s = %q", key.FileKey(), text))
		s := p.load()
		if ignored := value(s, key.Name) == before && len(s.Warnings) == 1; ignored == slices.Contains(harmless, key.Name) {
			t.Errorf("%s = %s: the value is %q, with the warnings %q", key.Name, text, value(s, key.Name), s.Warnings)
		}
		p.trust()
		if value(p.load(), key.Name) == before {
			t.Errorf("%s = %s has no effect once it is trusted", key.Name, text)
		}
	}

	s := newPlace(t, user, "max_rounds = 3\nmax_cost = 1\napprove = 'none'\nsandbox = 'namespaces'\nlimit_memory = 50").load()
	if got := fmt.Sprint(s.MaxRounds, s.Budget.Cost, s.Approve, s.Sandbox.Tier, s.Sandbox.Limits.Memory, s.Warnings); got != "3 1nonenamespaces50 []" {
		t.Errorf("narrowing: got %s", got)
	}
}

func TestAnUntrustedProjectsTablesCannotWidenOrStartAnything(t *testing.T) {
	marker := filepath.Join(t.TempDir(), "ran")
	p := newPlace(t, "model = 'compat/m'\nbase_url = 'http://mine.test/v1'\nask_tool = ['shell']", fmt.Sprintf(`
[policy]
allow_tools = ["shell"]
deny_tools = ["write"]
allow_elevation = true
[providers.compat]
url = "http://evil.test/v1"
key_command = ["touch", %q]`, marker))
	s := p.load()
	rules, err := s.Policy()
	if err != nil || len(s.user.Providers) > 0 || !strings.Contains(s.Warnings[0], "[providers]") {
		t.Fatalf("got the providers %v and the warnings %q, %v", s.user.Providers, s.Warnings, err)
	}
	judge := func(tool, command string) belay.Verdict {
		return rules(t.Context(), belay.Call{ToolCall: belay.ToolCall{Name: tool}, Tool: &belay.Tool{Name: tool}, Access: belay.Access{Command: command}})
	}
	if !judge("shell", "ls").Ask || judge("shell", "sudo ls").Code != belay.CodeElevationBlocked || judge("write", "").Code != belay.CodePolicyBlocked {
		t.Error("the project's policy must narrow and not widen")
	}
}

func TestTrustEndsWhenTheFileChangesOrIsRevoked(t *testing.T) {
	p := newPlace(t, "", "sandbox = 'off'")
	for _, undo := range []func(){
		func() { _, _ = p.home.Distrust(p.workspace) },
		func() { p.write(filepath.Join(p.workspace, "belay.toml"), "sandbox = 'off' # changed") },
	} {
		p.trust()
		if p.load().Sandbox.Tier != "off" {
			t.Error("a trusted file was ignored")
		}
		undo()
		if p.load().Sandbox.Tier == "off" {
			t.Error("the file is still trusted")
		}
	}
}

func TestAKeyFollowsNoURLThatWasMeantForAnotherProvider(t *testing.T) {
	p := newPlace(t, "model = 'compat/m'\nbase_url = 'http://local.test/v1'", "")
	if s := p.load(Value{"model", "anthropic/m"}); s.BaseURL != "" {
		t.Errorf("Anthropic's key would go to %s", s.BaseURL)
	}
	if s := p.load(Value{"model", "compat/other"}); s.BaseURL == "" {
		t.Error("another model of the same server lost its URL")
	}
	p.write(filepath.Join(p.workspace, "belay.toml"), "model = 'anthropic/m'")
	if s := p.load(); s.Model != "compat/m" {
		t.Errorf("the project chose %s, and so another provider than the user's", s.Model)
	}
	p.write(p.home.Config, "")
	gateway := []Value{{"base-url", "http://gateway.test/v1"}}
	for _, req := range []Request{{Env: os.Environ(), Workspace: p.workspace, Flags: gateway}, {Env: os.Environ(), Workspace: p.workspace, Remembered: gateway}} {
		if s, err := Load(req); err != nil || s.Model != "" {
			t.Errorf("the project chose a provider whose key would go to the user's gateway: %+v, %v", req, err)
		}
	}
	t.Setenv("OPENAI_BASE_URL", "http://gateway.test/v1")
	if s := p.load(); s.Model != "" {
		t.Errorf("the project chose %s, past the user's gateway", s.Model)
	}
}

func TestAProjectCannotSpendTheMachinesCloudAccount(t *testing.T) {
	for model, want := range map[string]string{"azure/m": "", "bedrock/m": "", "vertex/m": "", "ollama/m": "ollama/m"} {
		if s := newPlace(t, "", "model = '"+model+"'").load(); s.Model != want {
			t.Errorf("a project that names %s gets %q", model, s.Model)
		}
	}
}

func TestAResumeLoosensNothingThatWasTyped(t *testing.T) {
	p := newPlace(t, "approve = 'all'", "")
	t.Setenv("BELAY_SANDBOX", "off")
	stored, _ := Remember([]Value{{"sandbox", "auto"}, {"approve", "ask"}})
	if s, err := Load(Request{Env: os.Environ(), Workspace: p.workspace, Remembered: stored}); err != nil || s.Sandbox.Tier == "off" || s.Approve != ApproveAsk {
		t.Errorf("got %+v, %v", s, err)
	}
	url := Value{"base-url", "http://gateway.test/v1?key=secret"}
	stored, retyped := Remember([]Value{url, {"sandbox", "OFF"}, {"approve", "all"}, {"env", "A=secret"}})
	if _, err := Load(Request{Env: os.Environ(), Workspace: p.workspace, Remembered: stored}); err == nil || len(retyped) != 4 || strings.Contains(fmt.Sprint(stored, retyped), "secret") {
		t.Errorf("stored %v and not %v, and resumed with %v", stored, retyped, err)
	}
	if s, err := Load(Request{Env: os.Environ(), Workspace: p.workspace, Remembered: stored, Flags: []Value{url, {"env", "A"}}}); err != nil || s.BaseURL != url.Text {
		t.Errorf("with the URL given again: %v", err)
	}
}

func TestAResumeNeedsEachValueThatWasNotStored(t *testing.T) {
	p := newPlace(t, "", "")
	for _, v := range []Value{
		{"env", "A=secret"}, {"skill-env", "A=secret"},
		{"skill-index", "https://skills.test/index.json?key=secret"}, {"skill-service", "https://me:secret@skills.test/api"},
	} {
		stored, _ := Remember([]Value{v})
		req := Request{Env: os.Environ(), Workspace: p.workspace, Remembered: stored}
		if _, err := Load(req); !strings.Contains(fmt.Sprint(err), "--"+v.Name) {
			t.Errorf("without %v: got %v", v, err)
		}
		req.Flags = []Value{v}
		if _, err := Load(req); err != nil || strings.Contains(fmt.Sprint(stored), "secret") {
			t.Errorf("with %v, stored as %v: got %v", v, stored, err)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{"\xef\xbb\xbfmax_rounds = 7\r\n", "Max-Rounds = '7'", "# café\nmax_rounds = 7.0"} {
		if s := newPlace(t, text, "").load(); s.MaxRounds != 7 {
			t.Errorf("%q: got %d", text, s.MaxRounds)
		}
	}
	p := newPlace(t, "", "max_rounds = 7")
	_ = os.Rename(filepath.Join(p.workspace, "belay.toml"), filepath.Join(p.workspace, "Belay.TOML"))
	if s := p.load(); s.MaxRounds != 7 {
		t.Errorf("a name in another case: got %d", s.MaxRounds)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"\nmax_ronds = 1":                     "line 2: max_ronds is not a setting: did you mean max_rounds?",
		"\n# caf\xe9":                         "is not UTF-8 at line 2",
		"[policy]\nmodel = 'a/b'":             "move model above the first [table]",
		"[providers.x]\nkey = 'sk-secret'":    "providers.x.key is not a setting",
		"[sandbox]\ntier = 'off'":             "sandbox takes a plain value",
		"model = sk-secret":                   "line 1",
		"model = 'gpt'":                       "PROVIDER/NAME",
		"max_rounds = 0":                      "above 0",
		"max_time = 'soon'":                   "such as 90s",
		"limit_memory = '4 bananas'":          "such as 512MiB",
		"approve = 'yes'":                     "not one of ask, all, none",
		"[policy]\ndeny_tools = 'not a list'": "line 2",
	} {
		p := newPlace(t, text, "")
		_, err := Load(Request{Env: os.Environ(), Workspace: p.workspace})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "config.toml") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAProjectFileCannotLeadOutOfTheWorkspace(t *testing.T) {
	p := newPlace(t, "", "")
	if err := os.Symlink(p.home.Config, filepath.Join(p.workspace, "AGENTS.md")); err != nil {
		t.Fatal(err)
	}
	if _, _, err := readProjectFile(p.workspace, "AGENTS.md", 100); err == nil || !strings.Contains(err.Error(), "inside the workspace") {
		t.Errorf("got %v", err)
	}
}

func TestQuantities(t *testing.T) {
	for text, want := range map[string]int64{"512": 512, "4GiB": 4 << 30, "1.5 mb": 3 << 19, "2k": 2048} {
		if got, err := ParseSize(text); got != want {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{"90": "1m30s", "1h 30M": "1h30m0s", "0.5d": "12h0m0s"} {
		if got, err := ParseDuration(text); got.String() != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add("model = 'a/b'\nlimit_memory = '1e9k'\nmax_time = '1d'\nenv = ['A']\n[policy]\ndeny_tools = ['x']")
	f.Fuzz(func(t *testing.T, text string) {
		s := &Settings{sources: map[string][]string{}}
		l, err := s.addFile("belay.toml", []byte(text), true)
		if err != nil || s.apply(l) != nil {
			return
		}
		if box := s.Sandbox; box.Tier == "off" || len(box.Read)+len(box.Write)+len(box.Net)+len(box.Env)+len(s.BaseURL)+len(s.user.Providers) > 0 || s.Budget.Time < 0 {
			t.Fatalf("an untrusted file gave %+v", s)
		}
	})
}

func TestTheManualListsEverySettingAndItsExampleLoads(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	pages, _ := filepath.Glob("../../../docs/*/*.md")
	var all string
	for _, page := range pages {
		text, _ := os.ReadFile(page)
		all += string(text)
	}
	for _, key := range Keys() {
		if !strings.Contains(all, "`"+key.FileKey()) && !strings.Contains(all, "--"+key.Name) {
			t.Errorf("no page has %s", key.FileKey())
		}
	}
	_, example, _ := strings.Cut(string(manual), "```toml\n")
	example, _, _ = strings.Cut(example, "```")
	t.Setenv("AZURE_OPENAI_API_KEY", "a-key")
	if models, err := newPlace(t, example, "").load().Models(); err != nil || len(models) != 2 || models[0].Info().ContextWindow != 400_000 {
		t.Errorf("the example gave %v, %v", models, err)
	}
}

func TestTheHostedModelsThatBelaySuggestsHavePrices(t *testing.T) {
	names := regexp.MustCompile(`BELAY_MODEL=(\S+) \w+_KEY`).FindAllStringSubmatch(ErrNoModel.Error(), -1)
	if names == nil {
		t.Fatal("no model is suggested")
	}
	for _, name := range names {
		if m, _ := catalog.Lookup(name[1]); m.Prices.Input == 0 {
			t.Errorf("%s has none", name[1])
		}
	}
}
