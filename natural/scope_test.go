package natural_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/natural"
	"github.com/belay/belay/provider/replay"
)

func code(err error) belay.ErrorCode {
	if failure, ok := errors.AsType[*belay.Error](err); ok {
		return failure.Code
	}
	return ""
}

func TestScopesCarrySettingsAndOverseeCalls(t *testing.T) {
	var caller belay.Caller
	who := belay.NewTool("who", "", func(ctx context.Context, _ struct{}) (string, error) {
		caller = belay.CallFrom(ctx).Caller
		return "me", nil
	})
	r := newRig(t, belay.Config{Instructions: "Agent's.", Roles: map[string]belay.Offer{"clerk": {Tools: []*belay.Tool{who}}}})
	r.model = replay.New(call("who"), eval("1"), pass)
	r.Scope = r.Nest(natural.Config{Name: "outer", Instructions: "Outer.", Model: r.model, Caller: belay.Caller{Tenant: "acme", Role: "clerk"}}).
		Nest(natural.Config{Instructions: "Inner.", Hooks: []belay.Hook{{Call: func(_ context.Context, c *belay.ToolCall) belay.Verdict {
			if c.Name == "eval" {
				return belay.Block("not today")
			}
			return belay.Verdict{}
		}}}})
	r.must(natural.Step{Text: "Go."})
	r.told("me", "not today")
	if got := r.model.Requests()[0].Instructions; !strings.HasSuffix(got, "Agent's.\n\nOuter.\n\nInner.") ||
		r.ID() != "run/outer/1" || caller.Tenant != "acme" || caller.Metadata["natural.step"] != "run/outer/1/1" {
		t.Error(got, r.ID(), caller)
	}
}

func TestABudgetCoversAllStepsOfAScope(t *testing.T) {
	r := newRig(t, belay.Config{}, eval("1"), pass)
	scope := r.Nest(natural.Config{Budget: belay.Budget{Tokens: 300}})
	for i, want := range []belay.ErrorCode{"", belay.BudgetExceeded, belay.BudgetExceeded} {
		if _, err := scope.Nest(natural.Config{}).Do(t.Context(), natural.Step{Text: "Go."}); code(err) != want {
			t.Errorf("step %d: %v", i, err)
		}
	}
	if len(r.model.Requests()) != 3 || scope.Usage().InputTokens != 270 || r.Usage() != scope.Usage() {
		t.Error(len(r.model.Requests()), scope.Usage(), r.Usage())
	}
}

func TestFallbacksAreTheAgents(t *testing.T) {
	backup := replay.New(pass)
	backup.Name = "replay/backup"
	newRig(t, belay.Config{Fallbacks: []belay.Model{backup}}, replay.Turn{ErrorCode: belay.ProviderUnavailable}).must(natural.Step{Text: "Go."})
	if len(backup.Requests()) != 1 {
		t.Error("the fallback was not used")
	}
}

func TestANestedStepSeesItsParent(t *testing.T) {
	r := newRig(t, belay.Config{}, assign("n", "20"), assign("n", "inner()"), pass)
	model := replay.New(eval("list.append(1)"), returns("n + len(list)"))
	scope := r.Nest(natural.Config{Model: model})
	n, list := 0, []int{5}
	r.must(natural.Step{Text: "Set <:n> with <inner>, and see <list>.", Vars: natural.Vars{"n": &n, "list": &list,
		"inner": func(ctx context.Context) (sum int, err error) {
			_, err = scope.Do(ctx, natural.Step{Text: "Return <n> plus the length of <list>.", Result: &sum})
			return sum, err
		},
	}})
	if n != 21 || len(list) != 1 || scope.Usage().OutputTokens != 20 || r.Usage().OutputTokens != 50 {
		t.Error(n, list, scope.Usage(), r.Usage())
	}
}

func TestStepsCannotNestForEver(t *testing.T) {
	r := newRig(t, belay.Config{}, eval("again()"), pass)
	var deepest error
	var again func(context.Context)
	again = func(ctx context.Context) {
		_, err := r.Do(ctx, natural.Step{Text: "<again>", Vars: natural.Vars{"again": again}})
		deepest = errors.Join(deepest, err)
	}
	again(t.Context())
	wantError(t, deepest, "nest only 16 deep")
}

func TestReviewsAcceptRejectAndRewrite(t *testing.T) {
	errTooMuch := errors.New("too much")
	for amount, want := range map[string]int{"5": 5, "500": 100, "5000": 0} {
		refund := 0
		_, err := newRig(t, belay.Config{}, assign("refund", amount), pass).
			Nest(natural.Config{Review: func(_ context.Context, task natural.Task, c *natural.Commit) error {
				if c.Values[task.Writes[0]].(int) > 100 {
					c.Values["refund"] = "100"
				}
				return nil
			}}).
			Nest(natural.Config{Review: func(_ context.Context, _ natural.Task, c *natural.Commit) error {
				if c.Values["refund"].(int) > 1000 {
					return errTooMuch
				}
				return nil
			}}).Do(t.Context(), natural.Step{Text: "Set <:refund>.", Vars: natural.Vars{"refund": &refund}})
		if refund != want || errors.Is(err, errTooMuch) != (want == 0) {
			t.Error(amount, refund, err)
		}
	}
}

func TestAnExecutorIsHeldToTheRules(t *testing.T) {
	for want, commits := range map[string][]natural.Commit{
		`cannot end with "break"`:      {{Outcome: natural.Break}},
		"size has no value":            {{}},
		"other is not a write binding": {{Values: map[string]any{"size": "small", "other": 2}}},
		`"huge" is not one of "small"`: {{Values: map[string]any{"size": "huge"}}},
		"the return value: want int":   {{Outcome: natural.Return, Result: "x"}},
		`"E" is not one of the step's`: {{Outcome: natural.Raise, ErrorType: "E"}},
		"this step needs another":      nil,
	} {
		size, other, result := "", 1, 0
		_, err := natural.New(nil, natural.Config{Executor: natural.Scripted(commits...)}).Do(t.Context(), natural.Step{
			Text: "---\nchoices: {size: [small, large]}\n---\nSet <:size>.", Vars: natural.Vars{"size": &size, "other": &other}, Result: &result,
		})
		wantError(t, err, want)
		if size != "" || other != 1 {
			t.Error(size, other)
		}
	}
}

func TestCoercionMakesOnlySoMuch(t *testing.T) {
	turns := []replay.Turn{assign("rows", `[{"name": "a", "qty": 1}] * 10000`), assign("ids", `{str(i): 1 for i in range(5001)}`)}
	for i := range 5 {
		turns = append(turns, assign("rows", fmt.Sprintf(`[{"name": "a", "qty": %d}] * 3000`, i)))
	}
	r := newRig(t, belay.Config{}, append(turns, raise)...)
	_, err := r.Nest(natural.Config{Limits: natural.Limits{Memory: 2 << 20}}).Do(t.Context(), natural.Step{
		Text: "Set <:rows> and <:ids>.", Vars: natural.Vars{"rows": new([]item), "ids": new(map[int]int)},
	})
	wantError(t, err, "raised")
	r.told("too large", "a key: want int", "rows =", "rows =", "rows =", "rows =", "memory that the step has left")
}

func TestAStepKeepsOnlySoMuch(t *testing.T) {
	var turns []replay.Turn
	for _, name := range strings.Fields("a b c d e") {
		turns = append(turns, assign(name, `"x" * 90000`))
	}
	r := newRig(t, belay.Config{}, append(turns, assign("f", "[a] * 100"), pass)...)
	r.Scope = r.Nest(natural.Config{Limits: natural.Limits{Memory: 100_000}})
	r.must(natural.Step{Text: "Go."})
	r.told("a =", "b =", "c =", "d =", "of memory", "too large")
}

func TestFunctionsReturnOnlySoMuch(t *testing.T) {
	r := newRig(t, belay.Config{}, eval("len([page() for i in range(1000)])"), pass)
	r.Scope = r.Nest(natural.Config{Limits: natural.Limits{Memory: 100_000}})
	calls := 0
	r.must(natural.Step{Text: "Use <page>.", Vars: natural.Vars{"page": func() string {
		calls++
		return strings.Repeat("x", 150_000)
	}}})
	r.told("have returned more than")
	if calls != 4 {
		t.Errorf("%d calls", calls)
	}
}

func TestAReviewThatAcceptsChangesNothing(t *testing.T) {
	o := newOrder()
	jam := o.Items[1]
	var best *item
	r := newRig(t, belay.Config{}, eval("o.items[0].update(qty=5)"), returns("o.items[1]"))
	r.Scope = r.Nest(natural.Config{Review: func(context.Context, natural.Task, *natural.Commit) error { return nil }})
	r.must(natural.Step{Text: "Change <o>, and return its best item.", Vars: natural.Vars{"o": &o}, Result: &best})
	if o.Items[0].Qty != 5 || o.Items[1] != jam || best != jam {
		t.Errorf("%+v, %+v: the jam at %p has been copied", o, best, jam)
	}
}
