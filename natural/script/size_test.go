package script_test

import (
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"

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
