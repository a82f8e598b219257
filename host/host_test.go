package host_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/provider/replay"
)

var ann = belay.Caller{Tenant: "acme", User: "ann"}

// A world is one store, and a tool with effects that takes a minute. Its model
// calls that tool twice, and then answers.
type world struct {
	*testing.T
	config        belay.Config
	begun, landed atomic.Int64
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t}
		pay := belay.NewTool("pay", "", func(ctx context.Context, _ struct{ N int }) (string, error) {
			w.begun.Add(1)
			select {
			case <-time.After(time.Minute):
			case <-ctx.Done():
				return "", ctx.Err()
			}
			w.landed.Add(1)
			return "paid", nil
		})
		w.config = belay.Config{
			Model: replay.New(replay.Call("pay", `{"N":1}`), replay.Call("pay", `{"N":2}`), replay.Say("all paid"), replay.Say("again")),
			Tools: []*belay.Tool{pay}, Store: belay.NewMemoryStore(), Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		}
		test(w)
	})
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) agent() *belay.Agent {
	agent, err := belay.New(w.config)
	w.check(err)
	return agent
}

// host stands for a new process.
func (w *world) host(c host.Config) *host.Host {
	c.Agent = w.agent()
	h, err := host.New(c)
	w.check(err)
	w.Cleanup(func() { _ = h.Drain(w.Context()) })
	return h
}

func (w *world) askFirst() {
	w.config.Policy = func(_ context.Context, c belay.Call) belay.Verdict {
		return belay.Verdict{Ask: strings.Contains(string(c.Args), "1")}
	}
}

func (w *world) send(h *host.Host, id string) host.Started {
	w.Helper()
	started, err := h.Send(w.Context(), ann, id, belay.Text("pay"))
	w.check(err)
	return started
}

func (w *world) approval(id string) belay.Decision {
	w.Helper()
	waiting, err := w.agent().Session(id).As(ann).Waiting(w.Context())
	if err != nil || len(waiting) != 1 {
		w.Fatalf("waiting: %v, %v", waiting, err)
	}
	return belay.Decision{CallID: waiting[0].CallID, Approved: true}
}

// expect lets time pass, and then holds the statuses, oldest first, and the payments.
func (w *world) expect(after time.Duration, statuses string, begun, landed int64) {
	w.Helper()
	time.Sleep(after)
	synctest.Wait()
	list, err := w.agent().Sessions(w.Context(), belay.Filter{AllTenants: true, TopLevel: true})
	w.check(err)
	var got []string
	for _, s := range slices.Backward(list) {
		got = append(got, string(s.Status))
	}
	if strings.Join(got, " ") != statuses || w.begun.Load() != begun || w.landed.Load() != landed {
		w.Fatalf("got %v with %d payments begun and %d made, want %s, %d and %d", got, w.begun.Load(), w.landed.Load(), statuses, begun, landed)
	}
}

func key(id string) belay.SessionKey { return belay.SessionKey{Tenant: ann.Tenant, ID: id} }

func TestARunOutlivesItsCaller(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithCancel(w.Context())
		_, err := w.host(host.Config{}).Send(ctx, ann, "s", belay.Text("pay"))
		w.check(err)
		cancel()
		w.expect(time.Hour, "success", 2, 2)
	})
}

func TestAKeyStartsOneTurn(t *testing.T) {
	inWorld(t, func(w *world) {
		h, in := w.host(host.Config{MaxRuns: 1}), belay.Input{Text: "pay", Key: "k"}
		var mu sync.Mutex
		seen := map[host.Started]int{}
		send := func() {
			started, err := h.Send(w.Context(), ann, "s", in)
			if err != nil {
				w.Error(err)
			}
			mu.Lock()
			defer mu.Unlock()
			seen[started]++
		}
		var all sync.WaitGroup
		for range 8 {
			all.Go(send)
		}
		all.Wait()
		if _, err := h.Send(w.Context(), ann, "s", belay.Input{Text: "other", Key: "k"}); !errors.Is(err, belay.ErrMismatch) {
			w.Errorf("other input under the key: %v", err)
		}
		if _, err := h.Send(w.Context(), ann, "s", belay.Text("other")); !errors.Is(err, belay.ErrBusy) {
			w.Errorf("other input during the run: %v", err)
		}
		w.expect(time.Hour, "success", 2, 2)
		send()
		w.send(h, "s")
		w.expect(time.Hour, "success", 2, 2)
		send()
		for started, n := range seen {
			if len(seen) != 2 || started.After != 0 || started.Repeated != (n == 9) {
				w.Errorf("got %v, want one start and nine repeats of it", seen)
			}
		}
	})
}

func TestADrainLeavesTheTurnToTheNextProcess(t *testing.T) {
	for _, test := range []struct {
		patience time.Duration
		want     error
		landed   int64
	}{{time.Hour, nil, 1}, {time.Second, context.DeadlineExceeded, 0}} {
		inWorld(t, func(w *world) {
			h := w.host(host.Config{})
			w.send(h, "s")
			w.expect(time.Second, "unfinished", 1, 0)
			ctx, cancel := context.WithTimeout(w.Context(), test.patience)
			defer cancel()
			if err := h.Drain(ctx); !errors.Is(err, test.want) {
				w.Errorf("Drain: got %v, want %v", err, test.want)
			}
			if _, err := h.Send(w.Context(), ann, "t", belay.Text("pay")); !errors.Is(err, host.ErrDraining) {
				w.Errorf("Send: %v", err)
			}
			w.expect(time.Hour, "unfinished", 1, test.landed)
			go w.host(host.Config{}).Recover(w.Context())
			w.expect(time.Hour, "success", 2, test.landed+1)
		})
	}
}

func TestAnInterruptIsNotRecovered(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.host(host.Config{})
		go h.Recover(w.Context())
		w.send(h, "s")
		w.expect(time.Second, "unfinished", 1, 0)
		w.check(h.Interrupt(w.Context(), ann, "s"))
		w.expect(time.Hour, "interrupted", 1, 0)
		_, err := h.Resume(w.Context(), ann, "s")
		w.check(err)
		w.expect(time.Hour, "success", 2, 1)
	})
}

func TestAnInterruptHoldsWhileNobodyRuns(t *testing.T) {
	for _, throughHost := range []bool{true, false} {
		inWorld(t, func(w *world) {
			h := w.host(host.Config{Schedule: func(context.Context, belay.SessionKey) error { return nil }})
			w.send(h, "s")
			if throughHost {
				w.check(h.Interrupt(w.Context(), ann, "s"))
				w.expect(0, "interrupted", 0, 0)
			} else {
				w.check(w.agent().Session("s").As(ann).Interrupt(w.Context()))
			}
			if status, err := w.host(host.Config{}).Work(w.Context(), key("s"), false); status != belay.RunInterrupted || err != nil {
				w.Errorf("Work: %s, %v", status, err)
			}
			w.expect(time.Hour, "interrupted", 0, 0)
		})
	}
}

func TestAnApprovalGoesOnByItself(t *testing.T) {
	inWorld(t, func(w *world) {
		w.askFirst()
		w.config.ApprovalTimeout = 24 * time.Hour
		h := w.host(host.Config{})
		for _, id := range []string{"a", "b", "c"} {
			w.send(h, id)
		}
		w.expect(time.Hour, "waiting waiting waiting", 0, 0)
		w.check(h.Settle(w.Context(), ann, "a", w.approval("a")))
		w.expect(time.Hour, "success waiting waiting", 2, 2)

		go h.Recover(w.Context())
		w.check(w.agent().Session("b").As(ann).Settle(w.Context(), w.approval("b")))
		w.expect(time.Hour, "success success waiting", 4, 4)
		w.expect(24*time.Hour, "success success success", 5, 5)
	})
}

func TestWaitingCostsNoGoroutine(t *testing.T) {
	inWorld(t, func(w *world) {
		w.askFirst()
		h, before := w.host(host.Config{}), runtime.NumGoroutine()
		for i := range 200 {
			w.send(h, fmt.Sprint(i))
		}
		w.expect(time.Hour, strings.TrimSpace(strings.Repeat("waiting ", 200)), 0, 0)
		if n := runtime.NumGoroutine() - before; n > 20 {
			w.Errorf("%d more goroutines", n)
		}
	})
}

func TestLimitsRefuseNewWorkAndQueueOld(t *testing.T) {
	inWorld(t, func(w *world) {
		queue := w.host(host.Config{Schedule: func(context.Context, belay.SessionKey) error { return errors.New("down") }})
		for _, id := range []string{"a", "b", "c"} {
			w.send(queue, id)
		}
		h := w.host(host.Config{MaxRuns: 3, MaxTenantRuns: 2})
		go h.Recover(w.Context())
		w.expect(time.Second, "unfinished unfinished unfinished", 2, 0)
		for i, want := range []error{host.ErrFull, nil, host.ErrFull} {
			caller := belay.Caller{Tenant: []string{"acme", "b", "c"}[i]}
			if _, err := h.Send(w.Context(), caller, "d", belay.Text("pay")); !errors.Is(err, want) {
				w.Errorf("%s: got %v, want %v", caller.Tenant, err, want)
			}
		}
		w.expect(time.Hour, "success success success success", 8, 8)
	})
}

func TestASweepWakesWhatWasStoredAndNotScheduled(t *testing.T) {
	inWorld(t, func(w *world) {
		var up atomic.Bool
		worker := w.host(host.Config{})
		h := w.host(host.Config{Schedule: func(_ context.Context, key belay.SessionKey) error {
			if !up.Load() {
				return errors.New("down")
			}
			go func() { _, _ = worker.Work(context.Background(), key, false) }()
			return nil
		}})
		go h.Recover(w.Context())
		w.send(h, "s")
		if _, err := h.Send(w.Context(), ann, "s", belay.Text("more")); !errors.Is(err, belay.ErrBusy) {
			w.Errorf("a turn on top of a queued one: %v", err)
		}
		w.expect(time.Minute, "unfinished", 0, 0)
		up.Store(true)
		w.expect(time.Hour, "success", 2, 2)
	})
}

func TestForceFencesTheOldDriver(t *testing.T) {
	for _, inChild := range []bool{false, true} {
		inWorld(t, func(w *world) {
			if inChild {
				child := w.agent()
				delegate := belay.NewTool("delegate", "", func(ctx context.Context, _ struct{}) (belay.Outcome, error) {
					return child.Child(ctx, "c").Run(ctx, belay.Text("pay"))
				})
				delegate.Repeatable = true
				w.config.Tools, w.config.Model = []*belay.Tool{delegate}, replay.New(replay.Call("delegate", "{}"), replay.Say("done"))
			}
			w.send(w.host(host.Config{}), "s")
			w.expect(time.Second, "unfinished", 1, 0)
			h := w.host(host.Config{})
			if _, err := h.Work(w.Context(), key("s"), false); !errors.Is(err, belay.ErrBusy) {
				w.Errorf("without force: %v", err)
			}
			if status, err := h.Work(w.Context(), key("s"), true); status != belay.RunSuccess || err != nil {
				w.Errorf("with force: %s, %v", status, err)
			}
			w.expect(time.Hour, "success", 2, 2)
		})
	}
}

func TestOthersTurnsAreLeftAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.askFirst()
		s := w.agent().Session("s").As(ann)
		if _, err := s.Run(w.Context(), belay.Text("pay")); !errors.Is(err, belay.ErrWaiting) {
			w.Fatal(err)
		}
		w.check(s.Settle(w.Context(), w.approval("s")))
		go w.host(host.Config{}).Recover(w.Context())
		w.expect(time.Hour, "unfinished", 0, 0)
	})
}

func TestATurnThatCannotGoOnFails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.config.Name, w.config.Roles = "payer", map[string]belay.Offer{"clerk": {}}
		queue := w.host(host.Config{Schedule: func(context.Context, belay.SessionKey) error { return nil }})
		_, err := queue.Send(w.Context(), belay.Caller{Role: "clerk"}, "s", belay.Text("pay"))
		w.check(err)
		w.config.Roles = map[string]belay.Offer{}
		go w.host(host.Config{}).Recover(w.Context())
		w.expect(time.Hour, "failed", 0, 0)
	})
}

func TestOnlyItsOwnAgentTakesATurnUp(t *testing.T) {
	for name, test := range map[string]struct {
		first, second string
		instructions  string
		queues, takes bool
	}{
		"the same, unnamed":          {takes: true},
		"another, unnamed":           {instructions: "Be the other agent."},
		"another, with a scheduler":  {instructions: "Be the other agent.", queues: true},
		"another name":               {first: "payer", second: "auditor"},
		"the same name, redeployed":  {first: "payer", second: "payer", instructions: "Be newer.", takes: true},
		"the same, named since then": {second: "payer", takes: true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.askFirst()
				w.config.Name = test.first
				own := w.host(host.Config{})
				w.send(own, "s")
				w.expect(time.Hour, "waiting", 0, 0)

				w.config.Name, w.config.Instructions = test.second, test.instructions
				var config host.Config
				if test.queues {
					config.Schedule = func(context.Context, belay.SessionKey) error {
						w.Error("the turn was given to the other agent's workers")
						return nil
					}
				}
				other := w.host(config)
				go other.Recover(w.Context())
				w.check(other.Settle(w.Context(), ann, "s", w.approval("s")))
				if !test.takes {
					w.expect(time.Hour, "unfinished", 0, 0)
					go own.Recover(w.Context())
				}
				w.expect(time.Hour, "success", 2, 2)
			})
		})
	}
}
