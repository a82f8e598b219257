package script_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay"
	"github.com/belay/belay/natural/script"
	"github.com/belay/belay/provider/replay"
)

func always(reply string) model {
	return func(*belay.Request) (replay.Turn, error) { return turnOf(reply), nil }
}

func TestAChangedScriptIsReported(t *testing.T) {
	const source = `
rows = [0] * 1000
def half(): return 1
tools.note(text = "a")
"""natural
Read <rows> into <:x>.
"""
agent("Hello.")
`
	h := newHost(t)
	h.model = func(req *belay.Request) (replay.Turn, error) {
		if req.Messages[0].Text == "Hello." {
			return turnOf("say Hi."), nil
		}
		return turnOf("assign x half() && pass"), nil
	}
	if _, err := h.run(t.Context(), source); err != nil {
		t.Fatal(err)
	}
	h.model = func(*belay.Request) (replay.Turn, error) { return replay.Turn{}, errNoTurn }
	for _, change := range [][2]string{
		{`"a"`, `"b"`}, {"tools.note", "tools.denied"}, {"Read", "Sum"}, {"[0] * 1000", "[0] * 999 + [1]"}, {"return 1", "return 2"},
		{"return 1", "return tools.note(text = 'new') and 1 // 0"}, {"Hello", "Goodbye"}, {`tools.note(text = "a")`, ""},
		{`agent("Hello.")`, `tools.note(text = "a")`}, {`tools.note(text = "a")`, `attempt(agent, "a")`},
	} {
		if outcome, err := h.run(t.Context(), strings.Replace(source, change[0], change[1], 1)); !errors.Is(err, belay.ErrMismatch) || outcome.Status != belay.RunFailed {
			t.Errorf("%q: %v, %v", change, outcome.Status, err)
		}
	}
	if _, err := h.run(t.Context(), source, "an argument"); !errors.Is(err, belay.ErrMismatch) {
		t.Error(err)
	}
	// What the log has no word on can change.
	if _, err := h.run(t.Context(), "# A comment.\n"+source+`tools.note(text = "more")`); err != nil || !slices.Equal(h.notes, []string{"a", "more"}) {
		t.Error(err, h.notes)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const source = "def f(x):\n\t\"\"\"natural\n\t---\n\tdeny: [pass]\n\t---\n\tReturn <x>, not \\<y>.\n\t\"\"\"\nprint(f('é'))\n"
	h := newHost(t)
	h.model = always("return x")
	for _, saved := range []string{source, "\ufeff" + source, strings.ReplaceAll(source, "\n", "\r\n"), strings.ReplaceAll(source, "\n", "\r")} {
		if _, err := h.run(t.Context(), saved); err != nil || !slices.Equal(h.printed, []string{"é"}) {
			t.Errorf("%q: %q, %v", saved, h.printed, err)
		}
	}
	latin1 := strings.ReplaceAll(source, "é", "\xe9")
	if _, err := h.run(t.Context(), latin1); err == nil || !strings.Contains(err.Error(), "not UTF-8 at line 8") {
		t.Errorf("Latin-1: %v", err)
	}
}

func TestWhatOnlyLooksLikeAStepIsWarnedOf(t *testing.T) {
	for _, opening := range []string{"natural \n\\<br>", "Natural\n", "\n  natural\n"} {
		if s, err := script.Compile("t.star", []byte(`"""`+opening+`Go."""`)); err != nil || s.NeedsModel() || len(s.Warnings) != 1 {
			t.Errorf("%q: %+v, %v", opening, s, err)
		}
	}
}

func TestAFailedStepChangesNothing(t *testing.T) {
	const source = `
shared = [1, 2]
state = {"a": shared, "b": (shared, set([3])), "c": {"token": "t", "d": []}}
def grow(x, into = shared):
    into.append(x)
    state["c"].pop("d", None)
def f(n):
    """natural
    Change <state> and <:n>, with <grow>.
    """
before = str([shared, state])
print(attempt(scope, f, 1, review = fail).ok, before == str([shared, state]))
shared.append(0)
print(state["a"] == shared, state["b"][0] == shared)
`
	changes := rapid.SampledFrom([]string{
		"eval state.a.pop()", "eval state.clear()", "eval state.b[1].add(n)", "eval state.update(a = [])", "eval state.c.d.append(state.a)",
		"eval grow(n)", "eval grow(1, state.c.d)", "eval state.c.pop('token')", "eval state.a.insert(0, 1.0), 1 // 0", "assign n n + 1", "eval state.popitem()",
	})
	rapid.Check(t, func(rt *rapid.T) {
		turns := rapid.SliceOfN(changes, 1, 5).Draw(rt, "changes")
		turns = append(turns, rapid.SampledFrom([]string{"raise no", "pass", "fail content_filtered"}).Draw(rt, "end"))
		h := newHost(t)
		h.model = func(req *belay.Request) (replay.Turn, error) {
			return turnOf(turns[min(len(req.Messages)/2, len(turns)-1)]), nil
		}
		if _, err := h.run(t.Context(), source); err != nil || !slices.Equal(h.printed, []string{"False True", "True True"}) {
			rt.Fatal(h.printed, err)
		}
	})
}

const doubling = `
items = list(range(int(args[0])))
def double(n):
    """natural
    Return twice <n>.
    """
print(parallel_map(double, items, workers = 32) == [2 * n for n in items])
`

func TestARerunTakesUpOnlyTheItemsThatFailed(t *testing.T) {
	var calls atomic.Int64
	h := newHost(t)
	h.model = func(*belay.Request) (replay.Turn, error) {
		if n := calls.Add(1); n%10 == 0 && n <= 100 {
			return turnOf("fail content_filtered"), nil
		}
		return turnOf("return 2 * n"), nil
	}
	if _, err := h.run(t.Context(), doubling, "100"); !strings.Contains(fmt.Sprint(err), "10 of 100 items failed") {
		t.Fatal(err)
	}
	if last := string(h.events[len(h.events)-1].Data); !strings.Contains(last, `"done":90,"failed":10,"total":100`) {
		t.Error(last)
	}
	if outcome, err := h.run(t.Context(), doubling, "100"); err != nil || calls.Load() != 110 || h.printed[0] != "True" || outcome.Usage.OutputTokens != 1100 {
		t.Error(err, calls.Load(), h.printed, outcome.Usage)
	}
}

func TestAMapIsBounded(t *testing.T) {
	var running, most atomic.Int64
	full := make(chan struct{})
	h := newHost(t)
	h.model = func(*belay.Request) (replay.Turn, error) {
		n := running.Add(1)
		defer running.Add(-1)
		if n == 32 && most.CompareAndSwap(0, n) {
			close(full)
		} else if n > 32 {
			t.Errorf("%d items at once", n)
		}
		<-full
		return turnOf("return 2 * n"), nil
	}
	if _, err := h.run(t.Context(), doubling, "100"); err != nil {
		t.Error(err)
	}
}

func TestAnInterruptStopsAnEndlessLoop(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s, err := script.Compile("t.star", []byte("print(1)\nwhile True: attempt(len, [])"))
	if err != nil {
		t.Fatal(err)
	}
	h := newHost(t)
	if outcome, err := s.Run(ctx, h.agent(), script.Config{Print: func(string) { cancel() }}); outcome.Status != belay.RunInterrupted || !errors.Is(err, context.Canceled) {
		t.Error(outcome, err)
	}
}

func TestAnApprovalWithinARunPrintsNothingTwice(t *testing.T) {
	h := newHost(t)
	agent, _ := h.agent().With(func(c *belay.Config) {
		c.OnApproval = func(ctx context.Context, s *belay.Session, a belay.Approval) {
			if a.Child != "" {
				_ = s.Settle(ctx, belay.Decision{CallID: a.CallID, Approved: true})
			}
		}
	})
	s, _ := script.Compile("t.star", []byte(`print(1); print(tools.guarded(text = "a").text)`))
	var printed []string
	if _, err := s.Run(t.Context(), agent, script.Config{Print: func(line string) { printed = append(printed, line) }}); err != nil || fmt.Sprint(printed) != "[1 1:a]" {
		t.Error(printed, err)
	}
}

func TestAStepOnItsOpeningLineIsWarnedOf(t *testing.T) {
	for text, want := range map[string]int{"natural Set <:x>.": 1, "natural: Read\n<x>.": 1, "natural sort order": 0, "Natural order of <x>.": 0} {
		if s, err := script.Compile("t.star", []byte(`"""`+text+`"""`)); err != nil || s.NeedsModel() || len(s.Warnings) != want {
			t.Errorf("%q: %+v, %v", text, s, err)
		}
	}
}
