package script_test

import (
	"context"
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/flood"
	"github.com/belay/belay/natural/script"
)

func TestLongChainsAreRefusedBeforeTheyOverflowTheStack(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(32 << 20))
	for _, c := range [][3]string{
		{"x = 1", "+1", ""},
		{"x = 1", " or 1", ""},
		{"x = args", ".a", ""},
		{"x = args", "[0]", ""},
		{"x = args", "[:]", ""},
		{"x = args", "()", ""},
		{"args", ".a", " = 1"},
		{"x = [1 for a in args", " if 1", "]"},
		{"x = [1", " for a in args", "]"},
		{"while 1: x = 1", "*1", ""},
		{"def f(a = 1", "-1", "): pass"},
		{"x = lambda: {1: 1", "|1", "}"},
		{"if 1: pass", "\nelif 1: pass", ""},
	} {
		compile := func(n int) error {
			_, err := script.Compile("a.star", []byte("\n"+c[0]+strings.Repeat(c[1], n)+c[2]))
			return err
		}
		if err := compile(9900); err != nil {
			t.Errorf("%q within the limit: %v", c, err)
		}
		if got := fmt.Sprint(compile(200_000)); !regexp.MustCompile(`^a.star:\d+:\d+: `).MatchString(got) || !strings.Contains(got, "more than 10000 deep") {
			t.Errorf("%q: %s", c, got)
		}
	}
}

func TestStepsTimesVariablesIsBounded(t *testing.T) {
	source := []byte("def f():\n")
	for i := range 1001 {
		source = fmt.Appendf(source, "  v%d = 1\n  'natural\\nGo.'\n", i)
	}
	if _, err := script.Compile("a.star", source); !strings.Contains(fmt.Sprint(err), "more than 1000000 variables") {
		t.Errorf("got %v", err)
	}
}

func TestBranchesInARowAreBounded(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(128 << 20))
	for n, want := range map[int]string{100_000: "<nil>", 100_001: "more than 100000 branches"} {
		if _, err := script.Compile("a.star", []byte(strings.Repeat("args or args\n", n))); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d branches: got %v, want %s", n, err, want)
		}
	}
}

func TestOnlyTheFirstUndefinedNameGetsASuggestion(t *testing.T) {
	var source []byte
	for i := range 2000 {
		source = fmt.Appendf(source, "value%d = valeu%d\n", i, i)
	}
	flood.AllocatesAtMost(t, 200*len(source), func() {
		if _, err := script.Compile("a.star", source); !strings.HasPrefix(fmt.Sprint(err), "a.star:1:10: undefined: valeu0") {
			t.Errorf("got %v", err)
		}
	})
}

func TestPrintingADeepValueIsAnError(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(32 << 20))
	for _, use := range []string{"print(x)", "str(x)", "repr([x])", "fail(*[x])", "'%s' % [x]", "s = '%r'; s %= [x]", "'{a}'.format(a = x)", "json.encode(x)"} {
		for _, build := range []string{"x = ()\nfor i in range(200000): x = (x,)\n", "x = {}\nx[1] = [struct(parent = x)]\n"} {
			_, err := newHost(t).run(t.Context(), build+use)
			if got := fmt.Sprint(err); !strings.Contains(got, ":3:") || !strings.Contains(got, "nested more than 10000 deep") {
				t.Errorf("%s: got %s", build+use, got)
			}
		}
	}
	_, err := newHost(t).run(t.Context(), "x = [7 % -len('abcd')]\nx.append(x)\nfail('%s' % struct(a = x))")
	if want := "struct(a = [-1, [...]])"; !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

// searches counts how often secrets are looked for, which in a workspace takes a stat for each folder.
type searches struct{ atomic.Int64 }

func (s *searches) Secrets(context.Context) map[string]string {
	s.Add(1)
	return nil
}

func TestArgumentsShareOneSearchForSecrets(t *testing.T) {
	s, err := script.Compile("t.star", []byte("pass"))
	if err != nil {
		t.Fatal(err)
	}
	count := func(args int) int64 {
		source, config := new(searches), newHost(t).agent().Config()
		tool := belay.NewTool("keeper", "", func(context.Context, struct{}) (string, error) { return "", nil })
		tool.Secrets, config.Tools = source, []*belay.Tool{tool}
		agent, err := belay.New(config)
		if err == nil {
			_, err = s.Run(t.Context(), agent, script.Config{Args: make([]string, args)})
		}
		if err != nil {
			t.Fatal(err)
		}
		return source.Load()
	}
	if one, many := count(1), count(100); one == 0 || many != one {
		t.Errorf("%d searches for one argument, and %d for a hundred", one, many)
	}
}
