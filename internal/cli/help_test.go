//go:build linux

package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/provider"
)

func wholeCommand() *cobra.Command {
	root := rootCommand(process{})
	root.InitDefaultHelpCmd()
	return root
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
		text := example(cmd)
		if text == "" && !cmd.Hidden {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for line := range strings.Lines(text) {
			file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
			if err != nil {
				continue // a part of a longer example
			}
			for node := range syntax.Preorder(file) {
				if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "belay" {
					args, _ := expand.Fields(&expand.Config{Env: expand.FuncEnviron(func(name string) string { return map[string]string{"TOKEN": "t"}[name] })}, call.Args[1:]...)
					if err := parses(args); err != nil {
						t.Errorf("%s: %v", strings.TrimSpace(line), err)
					}
				}
			}
		}
	}
	visit(wholeCommand())
}

func parses(args []string) error {
	cmd, rest, err := wholeCommand().Find(args)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err == nil {
		err = cmd.ValidateArgs(cmd.Flags().Args())
	}
	return err
}

func TestHelpIsGrouped(t *testing.T) {
	d := newDesk(t)
	top, _ := d.exits(0, "--help")
	run, _ := d.exits(0, "run", "--help")
	for _, want := range []string{
		"\nWork:\n  run         Carry out", "\nServe:\n  serve       Serve", "\nFlags:\n      --session ID             chat in",
		"\nModel:\n      --model PROVIDER/NAME      the model", "\nSandbox:\n      --sandbox auto|namespaces|landlock|landlock-only|off",
		"\n  version     Print the version\n  completion  ",
	} {
		if !strings.Contains(top+run, want) {
			t.Errorf("%q is missing from:\n%s%s", want, top, run)
		}
	}
	for line := range strings.Lines(top + run) {
		if len(line) > 101 || strings.HasSuffix(line, " \n") {
			t.Errorf("too long, or padded: %q", line)
		}
	}
}

func TestTheOfferedPrefixesAreTheProviders(t *testing.T) {
	offered := process{env: []string{"BELAY_HOME=" + t.TempDir()}}.modelPrefixes()
	_, err := provider.Open("nobody/m")
	_, listed, _ := strings.Cut(err.Error(), "openai")
	listed, _, _ = strings.Cut("openai"+listed, " or replay")
	want := strings.Split(strings.ReplaceAll(listed+", replay,", ",", "/"), " ")
	slices.Sort(want)
	if !slices.Equal(offered, want) {
		t.Errorf("got %q, want %q", offered, want)
	}
}

// pressTab prints what bash would offer for each argument, on a line. The two
// functions stand for the package bash-completion, which splits the line.
const pressTab = `
_get_comp_words_by_ref() { words=("${COMP_WORDS[@]}"); cword=$COMP_CWORD; cur=${words[cword]}; prev=${words[cword-1]}; }
compopt() { :; }
source <(belay completion bash)
for COMP_LINE; do
	read -ra COMP_WORDS <<<"$COMP_LINE"
	[[ $COMP_LINE == *' ' ]] && COMP_WORDS+=('')
	COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMP_POINT=${#COMP_LINE} COMP_TYPE=37 COMPREPLY=()
	__start_belay
	echo "${COMPREPLY[*]}"
done`

func TestCompletionsInBash(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.env = append(d.env, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	tab := func(want map[string]string) {
		t.Helper()
		for line, want := range want {
			cmd := exec.Command(testenv.Program(t, "bash"), "-c", pressTab, "bash", line)
			cmd.Dir, cmd.Env = d.dir, d.env
			if got, err := cmd.CombinedOutput(); err != nil || strings.TrimSpace(string(got)) != want {
				t.Errorf("%q offers %q (%v), want %q", line, got, err, want)
			}
		}
	}
	tab(map[string]string{"belay resume ": ""})
	if made, _ := os.ReadDir(d.home); len(made) > 0 {
		t.Errorf("a completion made %v", made)
	}

	d.script("true")
	d.exits(0, "run", "--session", "over", "Go $(touch ran)")
	d.exits(0, "run", "--session", "o$(touch ran)", "Go")
	events, _ := d.exits(3, "run", "--session", "waits", "--json", "--ask-tool", "shell", "Go")
	if err := os.MkdirAll(filepath.Join(d.dir, "own", "tidy"), 0o700); err != nil {
		t.Fatal(err)
	}
	d.write(filepath.Join(d.dir, "own", "tidy", "SKILL.md"), "---\nname: tidy\ndescription: Tidies.\n---\nTidy up.\n")
	d.write(filepath.Join(d.home, "config.toml"), "[providers.office]\nwire = \"chat\"\n")
	tab(map[string]string{
		"belay sessions un":               "undo",
		"belay resume ":                   "waits over",
		"belay sessions rm waits ":        "over",
		"belay run --session o":           "over",
		"belay approve ":                  "waits",
		"belay deny waits ":               d.events(events, "approval_requested")[0].Approval.CallID,
		"belay skills run --skills own t": "tidy",
		"belay run --sandbox ":            "auto namespaces landlock landlock-only off",
		"belay run --model o":             "office/ ollama/ openai/ openrouter/",
		"belay run --max-ro":              "--max-rounds",
	})
	if _, err := os.Stat(filepath.Join(d.dir, "ran")); err == nil {
		t.Error("a session's id or title was run")
	}
}

func TestTheManualListsEveryCommand(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cmd := range wholeCommand().Commands() {
		var rows string
		for line := range strings.Lines(string(page)) {
			if names, _, _ := strings.Cut(line, " | "); strings.HasPrefix(line, "| `belay") && strings.Contains(names, "`"+cmd.CommandPath()) {
				rows += names
			}
		}
		if rows == "" && !cmd.Hidden {
			t.Errorf("%s is missing", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			if cmd.Name() != "completion" && !strings.Contains(rows, sub.CommandPath()) && !strings.Contains(rows, "`"+sub.Name()) {
				t.Errorf("%s is missing", sub.CommandPath())
			}
		}
	}
}
