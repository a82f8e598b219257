package host_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/provider/replay"
)

type faultyStore struct {
	belay.Store
	before func(context.Context, belay.SessionKey, belay.Batch) error
	reads  atomic.Int64
}

func (s *faultyStore) Append(ctx context.Context, k belay.SessionKey, b belay.Batch) (int64, error) {
	if s.before != nil {
		if err := s.before(ctx, k, b); err != nil {
			return 0, err
		}
	}
	return s.Store.Append(ctx, k, b)
}

func (s *faultyStore) Read(ctx context.Context, k belay.SessionKey, after int64) iter.Seq2[belay.Record, error] {
	s.reads.Add(1)
	return s.Store.Read(ctx, k, after)
}

func (w *world) faulty(f func(context.Context, belay.SessionKey, belay.Batch) error) *faultyStore {
	s := &faultyStore{Store: w.config.Store, before: f}
	w.config.Store = s
	return s
}

// delegate has a child do the paying.
func (w *world) delegate() {
	child := w.agent()
	tool := belay.NewTool("delegate", "", func(ctx context.Context, _ struct{}) (string, error) {
		_, err := child.Child(ctx, "c").Run(ctx, belay.Text("pay"))
		return "done", err
	})
	tool.Repeatable, tool.Timeout = true, time.Hour
	w.config.Policy, w.config.Tools = nil, []*belay.Tool{tool}
	w.config.Model = replay.New(replay.Call("delegate", `{}`), replay.Say("ok"))
}

func TestAnInterruptEndsAWaitingTurn(t *testing.T) {
	inWorld(t, func(w *world) {
		w.askFirst()
		w.config.ApprovalTimeout = time.Hour
		h := w.host(host.Config{})
		go h.Recover(w.Context())
		w.send(h, "s")
		w.expect(time.Minute, "waiting", 0, 0)
		w.check(h.Interrupt(w.Context(), ann, "s"))
		w.expect(3*time.Hour, "interrupted", 0, 0)
	})
}

func TestADrainPausesAChildBetweenItsSteps(t *testing.T) {
	inWorld(t, func(w *world) {
		w.delegate()
		h := w.host(host.Config{})
		w.send(h, "s")
		time.Sleep(50 * time.Second)
		ctx, cancel := context.WithTimeout(w.Context(), 25*time.Second)
		defer cancel()
		if err := h.Drain(ctx); err != nil {
			w.Errorf("drain: %v", err)
		}
		go w.host(host.Config{}).Recover(w.Context())
		w.expect(time.Hour, "success", 2, 2)
	})
}

func TestAChildsDecisionReachesItsParent(t *testing.T) {
	inWorld(t, func(w *world) {
		var failed atomic.Bool
		w.faulty(func(_ context.Context, k belay.SessionKey, b belay.Batch) error {
			if k.ID == "s" && b.Records[0].Type == belay.EventApprovalSettled && !failed.Swap(true) {
				return errors.New("connection reset")
			}
			return nil
		})
		w.askFirst()
		w.delegate()
		h := w.host(host.Config{})
		go h.Recover(w.Context())
		w.send(h, "s")
		w.expect(time.Minute, "waiting", 0, 0)
		if err := h.Settle(w.Context(), ann, "s", w.approval("s")); err == nil {
			w.Error("the parent's append failed, and Settle did not")
		}
		if err := h.Settle(w.Context(), ann, "s", belay.Decision{CallID: w.approval("s").CallID}); !errors.Is(err, belay.ErrSettled) {
			w.Errorf("denying what the child has had approved: %v", err)
		}
		w.expect(time.Hour, "success", 2, 2)
	})
}

func TestAFailedAppendIsLikeACrash(t *testing.T) {
	inWorld(t, func(w *world) {
		var failed atomic.Bool
		w.faulty(func(_ context.Context, _ belay.SessionKey, b belay.Batch) error {
			if b.Records[0].Type == belay.EventToolResult && !failed.Swap(true) {
				return errors.New("connection reset")
			}
			return nil
		})
		h := w.host(host.Config{})
		go h.Recover(w.Context())
		w.send(h, "s")
		w.expect(time.Hour, "success", 2, 2)
	})
}

func TestAHungStoreHoldsNoCaller(t *testing.T) {
	inWorld(t, func(w *world) {
		release := make(chan struct{})
		defer close(release)
		w.faulty(func(ctx context.Context, _ belay.SessionKey, _ belay.Batch) error {
			select {
			case <-ctx.Done():
			case <-release:
			}
			return errors.New("gone")
		})
		h := w.host(host.Config{})
		ctx, cancel := context.WithTimeout(w.Context(), 25*time.Second)
		defer cancel()
		var sent, drained atomic.Bool
		go func() { _, _ = h.Send(ctx, ann, "s", belay.Text("pay")); sent.Store(true) }()
		synctest.Wait()
		go func() { _ = h.Drain(ctx); drained.Store(true) }()
		time.Sleep(time.Minute)
		if !sent.Load() || !drained.Load() {
			w.Errorf("after their deadline: Send returned %v, Drain returned %v", sent.Load(), drained.Load())
		}
	})
}

type panicky struct {
	belay.Model
	calls *atomic.Int64
}

func (p panicky) Generate(context.Context, *belay.Request, func(belay.Delta)) (*belay.Reply, error) {
	p.calls.Add(1)
	panic("bad reply")
}

func TestATurnThatGetsNoFurtherFails(t *testing.T) {
	inWorld(t, func(w *world) {
		var calls atomic.Int64
		w.config.Model, w.config.Logger = panicky{w.config.Model, &calls}, slog.New(slog.DiscardHandler)
		h := w.host(host.Config{})
		go h.Recover(w.Context())
		w.send(h, "s")
		time.Sleep(time.Hour)
		info, _ := w.agent().Session("s").As(ann).Info(w.Context())
		if info.Status != belay.RunFailed || calls.Load() != 11 {
			w.Errorf("%s after %d model calls and %d events", info.Status, calls.Load(), info.Events)
		}
	})
}

func TestATenantsApprovalsAreSwept(t *testing.T) {
	inWorld(t, func(w *world) {
		w.askFirst()
		w.config.ApprovalTimeout = time.Minute
		timeouts := map[string]time.Duration{"hasty": time.Second, ann.Tenant: time.Hour}
		h := w.host(host.Config{ForTenant: func(_ context.Context, tenant string) (*belay.Agent, error) {
			return w.agent().With(func(c *belay.Config) { c.ApprovalTimeout = timeouts[tenant] })
		}})
		go h.Recover(w.Context())
		if _, err := h.Agent(w.Context(), "hasty"); err == nil {
			w.Error("got an agent whose approvals expire before a sweep looks")
		}
		w.send(h, "s")
		w.expect(59*time.Minute, "waiting", 0, 0)
		w.expect(3*time.Minute, "success", 1, 1)
	})
}

func TestASlowTenantHoldsUpNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.host(host.Config{Schedule: func(context.Context, belay.SessionKey) error { return nil }})
		w.send(first, "s")
		time.Sleep(time.Second)
		_, err := first.Send(w.Context(), belay.Caller{Tenant: "slow"}, "s", belay.Text("pay"))
		w.check(err)
		release := make(chan struct{})
		defer close(release)
		h := w.host(host.Config{ForTenant: func(ctx context.Context, tenant string) (*belay.Agent, error) {
			if tenant == "slow" {
				<-release
				return nil, errors.New("down")
			}
			return w.agent(), nil
		}})
		go h.Recover(w.Context())
		w.expect(time.Hour, "success unfinished", 2, 2)
	})
}

func TestWorkKeepsToTheLimits(t *testing.T) {
	inWorld(t, func(w *world) {
		worker := w.host(host.Config{MaxRuns: 1, MaxTenantRuns: 1})
		h := w.host(host.Config{MaxRuns: 1, MaxTenantRuns: 1, Schedule: func(_ context.Context, k belay.SessionKey) error {
			go func() { _, _ = worker.Work(w.Context(), k, false) }()
			return nil
		}})
		for _, id := range []string{"a", "b", "c", "d"} {
			_, _ = h.Send(w.Context(), ann, id, belay.Text("pay"))
		}
		time.Sleep(time.Second)
		if n := w.begun.Load(); n != 1 {
			w.Errorf("%d runs at once", n)
		}
	})
}

func TestForceSparesOthersTurns(t *testing.T) {
	inWorld(t, func(w *world) {
		go func() { _, _ = w.agent().Session("s").As(ann).Run(w.Context(), belay.Text("pay")) }()
		time.Sleep(time.Second)
		_, err := w.host(host.Config{}).Work(w.Context(), key("s"), true)
		w.check(err)
		w.expect(time.Hour, "success", 2, 2)
	})
}

func TestASweepReadsAnIdleLogOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		store := w.faulty(nil)
		w.askFirst()
		w.config.ApprovalTimeout = time.Minute
		_, _ = w.agent().Session("s").As(ann).Run(w.Context(), belay.Text("pay"))
		go w.host(host.Config{}).Recover(w.Context())
		time.Sleep(time.Hour)
		if n := store.reads.Load(); n > 10 {
			w.Errorf("its log was read %d times", n)
		}
	})
}

func TestADeletedSessionsDeltasAreGone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.config.Model = replay.New(replay.Say("hello"))
		h := w.host(host.Config{Schedule: func(context.Context, belay.SessionKey) error { return nil }})
		w.send(h, "s")
		next, stop := iter.Pull2(h.Follow(w.Context(), ann, "s", 0)) // a stalled reader
		defer stop()
		_, err, _ := next()
		w.check(err)
		_, _ = h.Work(w.Context(), key("s"), false)
		w.check(w.agent().Session("s").As(ann).Delete(w.Context()))
		w.send(h, "s")
		_, _ = h.Work(w.Context(), key("s"), false)
		text := ""
		for e, err := range h.Follow(w.Context(), ann, "s", 0) {
			w.check(err)
			if e.Type == belay.EventTextDelta {
				text += e.Text
			} else if e.Outcome != nil {
				break
			}
		}
		if text != "" && text != "hello" {
			w.Errorf("the deltas spell %q", text)
		}
	})
}

func TestAChildTakesNoTurnButItsParents(t *testing.T) {
	inWorld(t, func(w *world) {
		w.delegate()
		h := w.host(host.Config{Schedule: func(context.Context, belay.SessionKey) error { return nil }})
		w.send(h, "s")
		_, _ = h.Work(w.Context(), key("s"), false)
		list, err := w.agent().Sessions(w.Context(), belay.Filter{Tenant: ann.Tenant, Parent: "s"})
		w.check(err)
		if _, err := h.Send(w.Context(), ann, list[0].ID, belay.Text("more")); !errors.Is(err, belay.InputInvalid) {
			w.Errorf("got %v", err)
		}
	})
}

func TestASessionThatCannotBeScheduledHidesNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		silent := w.host(host.Config{Schedule: func(context.Context, belay.SessionKey) error { return nil }})
		w.send(silent, "older")
		time.Sleep(time.Second)
		w.send(silent, "bad")
		w.config.Logger = slog.New(slog.DiscardHandler)
		worker := w.host(host.Config{})
		go w.host(host.Config{Schedule: func(_ context.Context, k belay.SessionKey) error {
			if k.ID == "bad" {
				return errors.New("no such pool")
			}
			go func() { _, _ = worker.Work(w.Context(), k, false) }()
			return nil
		}}).Recover(w.Context())
		w.expect(time.Hour, "success unfinished", 2, 2)
	})
}

func TestForceTakesTheClaimOfATurnThatHasEnded(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.host(host.Config{})
		w.send(h, "s")
		w.expect(time.Hour, "success", 2, 2)
		frozen, err := w.config.Store.Claim(w.Context(), key("s"), false)
		w.check(err)
		defer frozen.Release()
		_, err = h.Work(w.Context(), key("s"), true)
		w.check(err)
		w.send(h, "s")
	})
}

func TestOnlyTheWorkersSetupIsRecorded(t *testing.T) {
	inWorld(t, func(w *world) {
		front := w.host(host.Config{Schedule: func(context.Context, belay.SessionKey) error { return nil }})
		w.config.Instructions = "Work in /srv."
		worker := w.host(host.Config{})
		for range 2 {
			w.send(front, "s")
			_, err := worker.Work(w.Context(), key("s"), false)
			w.check(err)
		}
		setups := 0
		for e, err := range w.agent().Session("s").As(ann).Events(w.Context(), 0) {
			if w.check(err); e.Type == belay.EventConfigured {
				setups++
			}
		}
		if setups != 1 {
			w.Errorf("the setup was recorded %d times, and each change drops the model's thinking", setups)
		}
	})
}
