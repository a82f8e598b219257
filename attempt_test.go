package belay_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

// bubble runs a test on a fake clock.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func (tr trace) attempts() (list []string) {
	for _, e := range tr.events {
		if a := e.Attempt; a != nil {
			list = append(list, fmt.Sprint(a.Number, ":", a.Status, ":", a.ErrorCode, ":", a.ToolCount))
		}
	}
	return list
}

// failing returns a model that fails with what next returns, or else says "done".
func failing(name string, next func() error) belay.Model {
	return &modelFunc{belay.ModelInfo{Name: name}, func(context.Context, *belay.Request, func(belay.Delta)) (*belay.Reply, error) {
		if err := next(); err != nil {
			return nil, err
		}
		return &belay.Reply{Message: belay.Message{Text: "done"}}, nil
	}}
}

func always(err error) func() error { return func() error { return err } }

func TestAttemptsShareATurnAndGoOnAfterTheToolsThatRan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger
		cut := replay.Turn{Text: "half an ans", ErrorCode: belay.ProviderTemporary, Usage: belay.Usage{InputTokens: 7}}
		r := newRig(t, tools(l.tool("pay")), calls(`pay {"n":1}`, `pay {"n":2}`), cut, replay.Turn{}, calls(`pay {"n":3}`), costing(3, done))
		tr := r.succeeds(r.send("Go"), "done")
		equal(t, "attempts", tr.attempts(), []string{"1:retry:provider_temporary_error:2", "2:retry:provider_temporary_error:0", "3:success::1"})
		equal(t, "effects", l.String(), `{"n":1} {"n":2} {"n":3}`)
		equal(t, "usage", tr.outcome().Usage.InputTokens, 10)
		equal(t, "prompts", strings.Count(r.stored().json(), `"role":"user"`), 1)
		lacks(t, r.stored().json(), "half an ans")
		for _, e := range tr.events {
			equal(t, "turn", e.Turn, tr.events[0].Turn)
		}
	})
}

func TestTheAttemptLimitCountsFailuresInARow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turns []replay.Turn
		for i := range 10 {
			turns = append(append(turns, slices.Repeat([]replay.Turn{fault(belay.ProviderUnavailable)}, 4)...), calls(fmt.Sprintf(`pay {"n":%d}`, i)))
		}
		turns = append(append(turns, slices.Repeat([]replay.Turn{fault(belay.ProviderTimeout)}, 6)...), done)
		r := newRig(t, tools(new(ledger).tool("pay")), turns...)
		attempts := r.fails(r.send("Go"), belay.ProviderTimeout, "").attempts()
		equal(t, "the last", attempts[len(attempts)-1], "45:failed:provider_timeout:0")
		equal(t, "after a resume", r.succeeds(r.resume(), "done").attempts(), []string{"46:retry:provider_timeout:0", "47:success::0"})
	})
}

func TestWhatIsRetriedAndHowLongItWaits(t *testing.T) {
	seconds := func(f float64) time.Duration { return time.Duration(f * float64(time.Second)) }
	for name, test := range map[string]struct {
		err         error
		retryOn     []belay.ErrorCode
		code        belay.ErrorCode
		attempts    int
		least, most float64
	}{
		"doubling":      {&belay.Error{Code: belay.ProviderTemporary}, nil, belay.ProviderTemporary, 5, 7.5, 11.25},
		"rate limit":    {&belay.Error{Code: belay.ProviderRateLimited}, nil, belay.ProviderRateLimited, 5, 40, 60},
		"a hint":        {&belay.Error{Code: belay.ProviderRateLimited, RetryAfter: 2 * time.Second}, nil, belay.ProviderRateLimited, 5, 8, 8.9},
		"a huge hint":   {&belay.Error{Code: belay.ProviderRateLimited, RetryAfter: 24 * time.Hour}, nil, belay.ProviderRateLimited, 5, 1200, 1321},
		"final":         {&belay.Error{Code: belay.ProviderTemporary, Final: true}, nil, belay.ProviderTemporary, 1, 0, 0},
		"narrowed":      {&belay.Error{Code: belay.ProviderTemporary}, []belay.ErrorCode{belay.ProviderTimeout}, belay.ProviderTemporary, 1, 0, 0},
		"empty account": {&belay.Error{Code: belay.ProviderQuotaExhausted}, nil, belay.ProviderQuotaExhausted, 1, 0, 0},
		"wrapped":       {fmt.Errorf("mine: %w", &belay.Error{Code: belay.ContentFiltered}), nil, belay.ContentFiltered, 1, 0, 0},
		"a dead line":   {&net.OpError{Op: "dial", Err: errors.New("refused")}, nil, belay.ProviderUnavailable, 5, 7.5, 11.25},
		"a deadline":    {context.DeadlineExceeded, nil, belay.ProviderTimeout, 5, 7.5, 11.25},
		"mere words":    {errors.New("429 rate limit timeout " + strings.Repeat("é", 20_000)), nil, belay.RuntimeUnknown, 1, 0, 0},
	} {
		bubble(t, name, func(t *testing.T) {
			r, start := newRig(t, belay.Config{Model: failing("m", always(test.err)), RetryOn: test.retryOn}), time.Now()
			tr := r.fails(r.send("Go"), test.code, "")
			equal(t, "attempts", len(tr.attempts()), test.attempts)
			var announced time.Duration
			for _, e := range tr.of(belay.EventAttemptFailed) {
				announced += time.Duration(e.Attempt.RetryInMS) * time.Millisecond
			}
			if waited := time.Since(start); waited < seconds(test.least) || waited > seconds(test.most) || waited != announced {
				t.Errorf("waited %v and announced %v, want %v to %v s", waited, announced, test.least, test.most)
			}
			if n := utf8.RuneCountInString(tr.outcome().Reason); n > 12000 {
				t.Errorf("the reason has %d characters", n)
			}
		})
	}
}

func TestAWaitCanBeCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := newRig(t, belay.Config{Model: failing("m", always(&belay.Error{Code: belay.ProviderRateLimited, RetryAfter: time.Minute}))}), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		tr := r.fails(collect(r.session.Send(ctx, belay.Text("Go"))), belay.ControlInterrupted, "deadline")
		equal(t, "ended", fmt.Sprint(time.Since(start), errors.Is(tr.err, context.DeadlineExceeded)), "1s true")
	})
}

func TestACutAnswerIsNeverASuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cut := replay.Turn{Text: "It was a dark and", Cut: true}
		r := newRig(t, belay.Config{}, cut, done)
		r.succeeds(r.send("Go"), "done")
		contains(t, retell(r.lastRequest()), "more briefly")
		r = newRig(t, belay.Config{MaxAttempts: 2}, cut, cut)
		r.fails(r.send("Go"), belay.ProviderTemporary, "output limit")
	})
}

func TestFallbacksSitBehindBreakers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int32
		var down atomic.Bool
		down.Store(true)
		primary := failing("primary", func() error {
			tries.Add(1)
			if time.Sleep(time.Second); down.Load() {
				return &belay.Error{Code: belay.ProviderUnavailable}
			}
			return nil
		})
		r := newRig(t, belay.Config{Model: primary, Fallbacks: []belay.Model{failing("spare", always(nil))}})
		// answers runs n sessions at once, and counts those that the primary answered.
		answers := func(n int) string {
			var wg sync.WaitGroup
			var byPrimary atomic.Int32
			for range n {
				wg.Go(func() {
					if collect(r.agent.Scratch().Send(t.Context(), belay.Text("Go"))).of(belay.EventMessage)[1].Message.Model == "primary" {
						byPrimary.Add(1)
					}
				})
			}
			wg.Wait()
			return fmt.Sprint(tries.Swap(0), " tried, ", byPrimary.Load(), " answered")
		}
		start := time.Now()
		equal(t, "closed", answers(3), "3 tried, 0 answered")
		equal(t, "no backoff before a fallback", time.Since(start), time.Second)
		equal(t, "open", answers(5), "0 tried, 0 answered")
		time.Sleep(time.Minute)
		equal(t, "half open", answers(5), "1 tried, 0 answered")
		down.Store(false)
		time.Sleep(time.Minute)
		equal(t, "half open again", answers(5), "1 tried, 1 answered")
		equal(t, "closed again", answers(5), "5 tried, 5 answered")
	})
}

func TestAModelThatCannotRecoverIsNotTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, belay.Config{
			Model:     failing("broke", always(&belay.Error{Code: belay.ProviderQuotaExhausted})),
			Fallbacks: []belay.Model{failing("b", always(&belay.Error{Code: belay.ProviderTemporary})), failing("c", always(&belay.Error{Code: belay.ProviderTimeout}))},
		})
		var order []string
		for _, e := range r.fails(r.send("Go"), belay.ProviderTimeout, "").of(belay.EventAttemptFailed) {
			order = append(order, e.Attempt.Model)
		}
		equal(t, "order", order, []string{"broke", "b", "c", "b", "c"})
	})
}

func TestAHistoryRejectedAsBadlyPairedIsRepairedOnce(t *testing.T) {
	r := newRig(t, tools(new(ledger).tool("pay")), calls(`pay {"n":1}`), fault(belay.ToolReplayMismatch), done, fault(belay.ToolReplayMismatch))
	r.succeeds(r.send("Go"), "done")
	sent := retell(r.lastRequest())
	contains(t, sent, `You called pay with {"n":1}`, `did {"n":1}`)
	lacks(t, sent, "output ")
	equal(t, "the log's results", len(r.stored().results()), 1)
	equal(t, "with nothing left to repair", len(r.fails(r.send("On"), belay.ToolReplayMismatch, "").attempts()), 1)
}

func TestBudgets(t *testing.T) {
	used := belay.Usage{InputTokens: 1_000_000, CachedTokens: 500_000, OutputTokens: 100_000}
	for reason, budget := range map[string]belay.Budget{
		"2200000 tokens of 2000000": {Tokens: 2_000_000},
		"$6.3 of $5":                {Cost: 5},
		"its 1m30s":                 {Time: 90 * time.Second},
	} {
		bubble(t, reason, func(t *testing.T) {
			slow, call := sleeper(0), calls("slow")
			slow.Timeout, slow.Repeatable, call.Usage = time.Hour, true, used
			slow.Handler = belay.NewTool("", "", func(ctx context.Context, _ struct{}) (string, error) {
				select {
				case <-time.After(100 * time.Second):
				case <-ctx.Done():
				}
				return "", ctx.Err()
			}).Handler
			r := newRig(t, tools(slow), replay.Turn{ErrorCode: belay.ProviderTimeout, Usage: used}, call, done)
			r.model.Prices = belay.Prices{Input: 3, Cached: 0.3, Output: 15}
			r.fails(r.restart(func(c *belay.Config) { c.Budget = budget }).send("Go"), belay.BudgetExceeded, reason)
			r.succeeds(r.restart(func(c *belay.Config) { c.Budget = belay.Budget{} }).resume(), "done")
		})
	}
}

func TestUsageThatIsNotReportedIsEstimated(t *testing.T) {
	text := strings.Repeat("word", 100)
	broken := func(u belay.Usage) error { return &belay.Error{Code: belay.ProviderTemporary, Usage: u} }
	for name, test := range map[string]struct {
		streams  string
		reported belay.Usage
		err      error
		want     belay.Usage
	}{
		"all reported":    {text, belay.Usage{InputTokens: 9, OutputTokens: 8}, nil, belay.Usage{InputTokens: 9, OutputTokens: 8}},
		"none":            {text, belay.Usage{}, nil, belay.Usage{InputTokens: 104, OutputTokens: 100, Estimated: true}},
		"input alone":     {text, belay.Usage{InputTokens: 9}, nil, belay.Usage{InputTokens: 9, OutputTokens: 100, Estimated: true}},
		"a broken stream": {text, belay.Usage{}, broken(belay.Usage{}), belay.Usage{InputTokens: 104, OutputTokens: 100, Estimated: true}},
		"a first count":   {text, belay.Usage{}, broken(belay.Usage{InputTokens: 9, OutputTokens: 1}), belay.Usage{InputTokens: 9, OutputTokens: 100, Estimated: true}},
		"a refusal":       {"", belay.Usage{}, broken(belay.Usage{}), belay.Usage{}},
	} {
		m := &modelFunc{belay.ModelInfo{Name: "m"}, func(_ context.Context, _ *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
			emit(belay.Delta{Text: test.streams})
			return &belay.Reply{Message: belay.Message{Text: test.streams}, Usage: test.reported}, test.err
		}}
		equal(t, name, newRig(t, belay.Config{Model: m, MaxAttempts: 1}).send(text).outcome().Usage, test.want)
	}
}

func TestABudgetHoldsForAServerThatReportsNoUsage(t *testing.T) {
	var l ledger
	m := &modelFunc{belay.ModelInfo{Name: "m"}, func(context.Context, *belay.Request, func(belay.Delta)) (*belay.Reply, error) {
		return &belay.Reply{Message: belay.Message{ToolCalls: []belay.ToolCall{{Name: "pay"}}}}, nil
	}}
	r := newRig(t, belay.Config{Model: m, Tools: []*belay.Tool{l.tool("pay")}, Budget: belay.Budget{Tokens: 10}})
	r.fails(r.send("Go"), belay.BudgetExceeded, "")
	equal(t, "effects", l.String(), "{}")
}
