package natural_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/natural"
	"github.com/belay/belay/provider/replay"
)

// A till is a program with an effect that must not be repeated.
type till struct {
	charges  int
	receipts []string
	during   func()
}

func (s *till) step(amount int) natural.Step {
	s.receipts = nil
	return natural.Step{Session: "order-1", Text: "<charge> the <amount> twice, and keep the <:receipts>.", Vars: natural.Vars{
		"amount": amount, "receipts": &s.receipts,
		"charge": func(ctx context.Context, n int) (string, error) {
			s.charges++
			if s.during != nil {
				s.during()
			}
			return strings.Repeat("r", n*s.charges), ctx.Err()
		},
	}}
}

func (s *till) check(t *testing.T, amount int) {
	t.Helper()
	if s.charges != 2 || !slices.Equal(s.receipts, []string{strings.Repeat("r", amount), strings.Repeat("r", 2*amount)}) {
		t.Errorf("%d charges, and %d receipts", s.charges, len(s.receipts))
	}
}

var chargeTwice = []replay.Turn{assign("first", "charge(amount)"), eval("receipts.extend([first, charge(amount)])"), pass}

func TestAFinishedStepIsReplayed(t *testing.T) {
	const amount = 50_000 // the second receipt is long enough to be a blob
	config, s := belay.Config{Store: belay.NewMemoryStore()}, new(till)
	config.Hooks = []belay.Hook{{Result: func(_ context.Context, _ belay.ToolCall, r *belay.Result) belay.Verdict {
		r.Text = "redacted"
		return belay.Verdict{}
	}}}
	newRig(t, config, chargeTwice...).must(s.step(amount))
	r := newRig(t, config)
	r.must(s.step(amount))
	s.check(t, amount)
	if _, err := r.Do(t.Context(), s.step(amount+1)); !errors.Is(err, belay.ErrMismatch) || len(r.model.Requests()) > 0 || r.Usage() != (belay.Usage{}) {
		t.Error(err, r.Usage())
	}
}

func TestAChangeThatNoPreviewShowsIsAMismatch(t *testing.T) {
	for _, text := range []string{"Read <rows>.", "Read the rows."} {
		r, rows := newRig(t, belay.Config{}, eval("rows[900]"), pass), make([]int, 1000)
		step := natural.Step{Session: "k", Text: text, Vars: natural.Vars{"rows": rows}}
		r.must(step)
		rows[900]++
		if _, err := r.Do(t.Context(), step); !errors.Is(err, belay.ErrMismatch) {
			t.Error(text, err)
		}
	}
}

// A dyingStore refuses every append after the first few, as if its process were dead.
type dyingStore struct {
	belay.Store
	left int
}

func (s *dyingStore) Append(ctx context.Context, key belay.SessionKey, batch belay.Batch) (int64, error) {
	s.left--
	if s.left < 0 {
		return 0, errors.New("dead")
	}
	return s.Store.Append(ctx, key, batch)
}

func TestACrashAnywhereRepeatsNoEffect(t *testing.T) {
	interrupted := 0
	for appends := 0; ; appends++ {
		store, s := belay.NewMemoryStore(), new(till)
		if _, err := newRig(t, belay.Config{Store: &dyingStore{store, appends}}, chargeTwice...).Do(t.Context(), s.step(1)); err == nil {
			break
		} else if s.receipts != nil {
			t.Fatal("a step that failed was committed")
		}
		r := newRig(t, belay.Config{Store: store}, chargeTwice...)
		r.must(s.step(1))
		if !strings.Contains(strings.Join(r.results(), ""), "charge was interrupted") {
			s.check(t, 1)
			continue
		}
		interrupted++
		if s.charges > 2 {
			t.Errorf("after %d appends: %d charges", appends, s.charges)
		}
	}
	if interrupted != 2 {
		t.Errorf("the model was told of %d interruptions, want one for each charge", interrupted)
	}
}

func TestACancelledStepGoesOn(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r, s := newRig(t, belay.Config{}, chargeTwice[0], pass), &till{during: cancel}
	if _, err := r.Do(ctx, s.step(1)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	r.must(s.step(1))
	r.told("charge was interrupted")
	if s.charges != 1 {
		t.Error(s.charges)
	}
}

func askAbout(expression string) belay.Config {
	return belay.Config{Policy: func(_ context.Context, c belay.Call) belay.Verdict {
		return belay.Verdict{Ask: strings.Contains(string(c.Args), expression)}
	}}
}

func (r *rig) approve(key string) {
	r.Helper()
	waiting, err := r.agent.Session(key).Waiting(r.Context())
	if err != nil || len(waiting) != 1 {
		r.Fatal(waiting, err)
	}
	if err := r.agent.Session(key).Settle(r.Context(), belay.Decision{CallID: waiting[0].CallID, Approved: true}); err != nil {
		r.Fatal(err)
	}
}

func TestAStepWaitsForApprovalHalfWay(t *testing.T) {
	r, s := newRig(t, askAbout("extend"), chargeTwice...), new(till)
	if _, err := r.Do(t.Context(), s.step(1)); !errors.Is(err, belay.ErrWaiting) || s.charges != 1 {
		t.Fatal(err, s.charges)
	}
	r.approve("order-1")
	r.must(s.step(1))
	s.check(t, 1)

	fleeting := s.step(1)
	fleeting.Session = ""
	_, err := r.Do(t.Context(), fleeting)
	wantError(t, err, "give the step a Session")
}

func TestANestedStepMakesItsParentWait(t *testing.T) {
	r, s := newRig(t, askAbout("extend"), eval("inner()"), pass), new(till)
	scope := r.Nest(natural.Config{Model: replay.New(chargeTwice...)})
	step := natural.Step{Session: "outer", Text: "Call <inner>.", Vars: natural.Vars{"inner": func(ctx context.Context) error {
		_, err := scope.Do(ctx, s.step(1))
		return err
	}}}
	if _, err := r.Do(t.Context(), step); !errors.Is(err, belay.ErrWaiting) {
		t.Fatal(err)
	}
	r.approve("outer")
	r.must(step)
	r.must(step)
	s.check(t, 1)
}

func TestAModelThatOnlyTalksCanBeTriedAgain(t *testing.T) {
	r, step := newRig(t, belay.Config{}, replay.Say("1"), replay.Say("2"), replay.Say("3"), pass), natural.Step{Session: "k", Text: "Go."}
	_, err := r.Do(t.Context(), step)
	wantError(t, err, "3 times without calling finish")
	r.must(step)
}
