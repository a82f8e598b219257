//go:build unix

package shellcmd

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belay/belay/internal/testing/testenv"
)

// fits reports whether words could expand to args.
func fits(words []Word, args []string) bool {
	if len(words) == 0 {
		return len(args) == 0
	}
	w := words[0]
	if w.Many && fits(words[1:], args) {
		return true
	}
	return len(args) > 0 && w.MayBe(args[0]) && (fits(words[1:], args[1:]) || w.Many && fits(words, args[1:]))
}

// Real bash runs lines that are put together from harmless parts. Each time that it
// starts the program "probe", Parse must have foreseen that, with those arguments.
func TestParseForeseesWhatBashRuns(t *testing.T) {
	bash := testenv.Program(t, "bash")
	dir := t.TempDir()
	log := filepath.Join(dir, ".log")
	script := "#!/bin/sh\nline=probe; for a; do line=\"$line|$a\"; done; printf '%s\\0' \"$line\" >>\"" + log + "\"\n"
	if err := os.WriteFile(filepath.Join(dir, "probe"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	one := rapid.SampledFrom[[]string]
	names := one([]string{"probe", "probe", "probe", `pro\be`, `"pro"'be'`, "pro\\\nbe", "$'probe'", "$p", "prob?", "{probe,x}"})
	args := one([]string{
		"a", "-x", "''", `"a b"`, `a\ b`, `'\'`, `"\a\$\"\\"`, "$v", `"$v"`, `a"$v"`, "a$v", `"$@"`, `"a${e[@]}"`, "*", `\*`, "'*'", "[", "[o-q]robe",
		"{}", "{a,b}", "a{1..2}", "{a}", `{a\,b}`, `{"a",b}`, `$'a\tb'`, `$"a"`, "a#b", "a=b", "$", `"$"`, "\"a\\\nb\"",
	})
	// In a wrapper, C is a simple command, L is a line, and Q is a line in quotes.
	prefixes := one([]string{"env C", "env -u X A=b C", "nice -n1 C", "timeout -s KILL 9 C", "command C", "stdbuf -o L C", "sh -c Q", "bash -ec Q x", "eval Q"})
	wrappers := one([]string{
		"C", "C", "L; L", "L && L", "L | L", "( L )", "{ L; }", ": $( L )", `: "$( L )"`, ": ${u:-$( L )}", `: "${u:-"$( L )"}"`, "cat <( L )", "x=$( L )",
		"if L; then L; fi", "for i in 1; do L; done", "case a in a) L;; esac", "[[ $( L ) ]]", ": $(( $( L ) + 1 ))", "( trap Q EXIT )", "time C",
		"echo i j | xargs C", "echo i | xargs -I{} C", `find . -maxdepth 0 -exec C \;`, "find . -maxdepth 0 -exec C {} +", "echo Q | sh", "( exec C )",
		"{ cat <<E; :\n$( C )\nE\n}", ": <<<$( L )",
	})
	var expand func(t *rapid.T, template string, depth int) string
	expand = func(t *rapid.T, template string, depth int) string {
		parts := strings.Split(template, " ")
		for i, part := range parts {
			kind, rest := strings.TrimRight(part, ";"), strings.TrimLeft(part, "CLQ")
			switch {
			case i > 0 && parts[i-1] == "-o":
			case kind == "C" && depth > 0 && rapid.Bool().Draw(t, "wrap"):
				parts[i] = expand(t, prefixes.Draw(t, "prefix"), depth-1) + rest
			case kind == "C":
				parts[i] = names.Draw(t, "name") + " " + strings.Join(rapid.SliceOfN(args, 0, 3).Draw(t, "args"), " ") + " " + rest
			case kind == "L" && depth > 0:
				parts[i] = expand(t, wrappers.Draw(t, "wrapper"), depth-1) + rest
			case kind == "L":
				parts[i] = expand(t, "C", 0) + rest
			case kind == "Q":
				parts[i] = "'" + strings.ReplaceAll(expand(t, "L", depth-1), "'", `'\''`) + "'"
			}
		}
		return strings.Join(parts, " ")
	}
	exact := 0
	rapid.Check(t, func(t *rapid.T) {
		line := expand(t, "L", 3)
		_ = os.Remove(log)
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		cmd := exec.CommandContext(ctx, bash, "-c", line)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir + ":/usr/bin:/bin", "p=probe", "v=x y"}
		_, _ = cmd.CombinedOutput() // which waits for all that it started
		ran, _ := os.ReadFile(log)
		commands := Parse(line).Commands
		for run := range strings.SplitSeq(string(ran), "\x00") {
			i := slices.IndexFunc(commands, func(c Command) bool { return fits(c.Words, strings.Split(run, "|")) })
			if run != "" && i < 0 {
				t.Fatalf("%s\nran %q, but Parse saw only %q", line, run, commands)
			}
			if run != "" && commands[i].Words[0].Known {
				exact++
			}
		}
	})
	if exact == 0 {
		t.Error("Parse called everything unknown")
	}
}

func TestParse(t *testing.T) {
	for line, want := range map[string]string{
		`a "b c" | d $e`:               "a 'b c'; d ...",
		"timeout 5 env A=1 go test":    "timeout 5 env A=1 go test; env A=1 go test; go test",
		"xargs -n 1 rm":                "xargs -n 1 rm; rm ...",
		`find . -exec mv {} "x{}" \;`:  "find . -exec mv {} x{} ;; mv ... x...",
		`sh -c 'ls src/*.go "a$(id)"'`: `sh -c 'ls src/*.go "a$(id)"'; ls src/... a...; id`,
		"ls\n(":                        "...; ls",
	} {
		var got []string
		for _, c := range Parse(line).Commands {
			got = append(got, c.String())
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestWorkIsBounded(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(32 << 20))
	for _, unit := range []string{"(", "$(", "eval ", "find -exec ", "xargs -Ia ", "a|", "ls&&", "${a:-", "{ ", "$((", "if ", "$((1+"} {
		line := strings.Repeat(unit, MaxLen/len(unit)-4) + "grep"
		EndsInSearch(line)
		if !slices.ContainsFunc(Parse(line).Commands, func(c Command) bool { return c.Name() == "" }) {
			t.Errorf("%q repeated was taken as known", unit)
		}
	}
	long := strings.Repeat("a $(b) && c\n", 10_000)
	if got := Parse(long).Commands; len(got) != 30_000 {
		t.Errorf("a long, flat script has %d commands", len(got))
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a && env -u b c=d xargs -I% sh -ec 'find . -exec grep {} +' <<E >&2\n$(e ${f:-`g`})\nE")
	f.Add("export -n a=(b) c; for D in e; do [ -v \"$f\" ]; done; trap -- 'g' h")
	f.Add("sh + -c a")
	f.Fuzz(func(t *testing.T, line string) {
		EndsInSearch(line)
		for _, c := range Parse(line).Commands {
			if len(c.Words) == 0 || c.Wrapper && c.Name() == "" {
				t.Fatalf("%q gave %+v", line, c)
			}
		}
	})
}
