//go:build linux

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"

	"github.com/belay/belay"
	"github.com/belay/belay/cluster"
	"github.com/belay/belay/internal/testing/pgtest"
	"github.com/belay/belay/internal/testing/temporaltest"
)

const (
	completed = enums.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED
	signalled = enums.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED
	failed    = enums.EVENT_TYPE_ACTIVITY_TASK_FAILED
	timer     = enums.EVENT_TYPE_TIMER_STARTED
)

func TestCluster(t *testing.T) {
	database, temporal := pgtest.Start(t), temporaltest.Start(t)
	t.Run("Together", func(t *testing.T) {
		for name, test := range map[string]func(*rig){
			"OnlyIDsAndAStatusCrossTemporal":   onlyIDsAndAStatusCrossTemporal,
			"NoSignalIsLostAsAWorkflowEnds":    noSignalIsLostAsAWorkflowEnds,
			"ALongHistoryContinuesAsNew":       aLongHistoryContinuesAsNew,
			"ALiveDriverIsNotForced":           aLiveDriverIsNotForced,
			"AJobThatIsTakenAwayStopsItsTool":  aJobThatIsTakenAwayStopsItsTool,
			"ATenantAtItsLimitWaitsItsTurn":    aTenantAtItsLimitWaitsItsTurn,
			"ADrainHandsOverBetweenSteps":      aDrainHandsOverBetweenSteps,
			"ADrainCancelsAStepThatTakesLong":  aDrainCancelsAStepThatTakesLong,
			"ASessionStaysWithItsPool":         aSessionStaysWithItsPool,
			"ADeletedSessionEndsItsWorkflow":   aDeletedSessionEndsItsWorkflow,
			"AnInterruptReachesTheWorker":      anInterruptReachesTheWorker,
			"AnySessionIdHasAWorkflowOfItsOwn": anySessionIDHasAWorkflowOfItsOwn,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(newRig(t, database, temporal))
			})
		}
	})
	t.Run("TurnsOutlastTemporal", func(t *testing.T) { turnsOutlastTemporal(newRig(t, database, temporal)) })
}

// A faultyStore fails its first claim and panics in its second, quoting the session.
type faultyStore struct {
	belay.Store
	claims atomic.Int64
}

func (s *faultyStore) Claim(ctx context.Context, key belay.SessionKey, force bool) (belay.Claim, error) {
	switch s.claims.Add(1) {
	case 1:
		return belay.Claim{}, errors.New("a private error")
	case 2:
		panic("a private panic")
	}
	return s.Store.Claim(ctx, key, force)
}

// The turn meets a silent worker, errors and an approval.
func onlyIDsAndAStatusCrossTemporal(r *rig) {
	r.addApproval()
	r.serve(r.pool)
	r.send("s")

	// This stands for a worker that takes the job and the claim, and freezes.
	frozen, err := r.store().Claim(r.Context(), keyOf("s"), false)
	r.check(err)
	defer frozen.Release()
	stop := r.background(func(ctx context.Context) { cluster.RunWorkflowsOnly(ctx, r.temporal.Client, r.pool, 3*time.Second) })
	poll, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	_, err = r.temporal.Client.WorkflowService().PollActivityTaskQueue(poll, &workflowservice.PollActivityTaskQueueRequest{
		Namespace: "default", TaskQueue: &taskqueue.TaskQueue{Name: "belay." + r.pool},
	})
	r.check(err)
	stop()

	r.work("a private answer", func(w *cluster.Worker) { w.Host.Agent = r.agent("a private answer", &faultyStore{Store: r.store()}) })
	waiting := r.await("s", 0, belay.RunWaiting)
	r.awaitHistory("s", timer, 4)
	r.approve(waiting)
	r.await("s", waiting.Seq, belay.RunSuccess)
	events := &history.History{Events: r.awaitHistory("s", completed, 1)}

	var payloads []string
	r.check(proxy.VisitPayloads(r.Context(), events, proxy.VisitPayloadsOptions{
		Visitor: func(_ *proxy.VisitPayloadsContext, all []*common.Payload) ([]*common.Payload, error) {
			for _, p := range all {
				if text := string(p.GetData()); !slices.Contains([]string{"", `"AwaitWithTimeout"`}, text) { // the SDK labels its timers
					payloads = append(payloads, text)
				}
			}
			return all, nil
		},
	}))
	plain, forced := `{"tenant":"acme","session":"s"}`, `{"tenant":"acme","session":"s","force":true}`
	if want := []string{plain, plain, forced, forced, forced, `"waiting"`, plain, `"success"`, `"success"`}; !slices.Equal(payloads, want) {
		r.Errorf("the payloads are\n%s, want\n%s", payloads, want)
	}
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(events)
	r.check(err)
	if strings.Contains(string(text), "private") || r.count("s", failed) != 2 {
		r.Errorf("want two failures that quote nothing, in %s", text)
	}
	r.record("silence-errors-approval", events.Events)
}

// A lateStore has a new turn sent after a run has let go of its session, and before
// Temporal hears that the run is over.
type lateStore struct {
	belay.Store
	released func()
}

func (s lateStore) Claim(ctx context.Context, key belay.SessionKey, force bool) (belay.Claim, error) {
	claim, err := s.Store.Claim(ctx, key, force)
	release := claim.Release
	claim.Release = func() { release(); s.released() }
	return claim, err
}

func noSignalIsLostAsAWorkflowEnds(r *rig) {
	r.serve(r.pool)
	var once atomic.Bool
	r.work("w", func(w *cluster.Worker) {
		w.Host.Agent = r.agent("w", lateStore{r.store(), func() {
			if !once.Swap(true) {
				r.send("s")
			}
		}})
	})
	first := r.await("s", r.send("s"), belay.RunSuccess)
	r.await("s", first.Seq, belay.RunSuccess)
	r.record("signal-during-run", r.awaitHistory("s", completed, 1))

	// And at whatever moments chance picks: a sender that retries is as quick as can be.
	for i := range 20 {
		r.eventually("a turn is taken", func() bool {
			_, err := r.server.Send(r.Context(), user, "s", belay.Text(fmt.Sprint(i)))
			return err == nil
		})
	}
}

func aLongHistoryContinuesAsNew(r *rig) {
	for range 20 {
		r.addApproval()
	}
	r.serve(r.pool)
	r.work("w")
	after := r.send("s")
	for range r.tools {
		waiting := r.await("s", after, belay.RunWaiting)
		r.approve(waiting)
		after = waiting.Seq
	}
	r.await("s", after, belay.RunSuccess)
	events := r.awaitHistory("s", completed, 1)
	earlier := events[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId()
	if earlier == "" {
		r.Fatalf("one run has all %d events", len(events))
	}
	r.record("continued-as-new", r.temporal.HistoryOfRun(r, r.workflow("s"), earlier))
}

func aLiveDriverIsNotForced(r *rig) {
	r.serve(r.pool)
	r.send("s")
	store := r.store()
	claim, err := store.Claim(r.Context(), keyOf("s"), false)
	r.check(err)
	r.work("w")
	r.awaitHistory("s", failed, 2)
	_, err = store.Append(r.Context(), keyOf("s"), belay.Batch{Epoch: claim.Epoch, Records: []belay.Record{{Type: "test.event", Data: []byte("{}")}}})
	r.check(err)
	claim.Release()
	r.await("s", 0, belay.RunSuccess)
}

func aJobThatIsTakenAwayStopsItsTool(r *rig) {
	entered, _ := r.addGate()
	r.serve(r.pool)
	r.work("w", func(w *cluster.Worker) { w.Heartbeat = 6 * time.Second })
	r.send("s")
	call := <-entered
	r.check(r.temporal.Client.TerminateWorkflow(r.Context(), r.workflow("s"), "", "an operator's mistake"))
	r.eventually("the tool is cancelled", func() bool { return call.Err() != nil })
	r.background(r.server.Recover)
	r.await("s", 0, belay.RunSuccess)
	if len(entered) > 0 {
		r.Error("the tool ran again")
	}
}

func aTenantAtItsLimitWaitsItsTurn(r *rig) {
	entered, open := r.addGate()
	r.serve(r.pool)
	r.work("w", func(w *cluster.Worker) { w.Host.MaxTenantRuns = 1 })
	r.send("first")
	<-entered
	r.send("second")
	r.awaitHistory("second", timer, 2)
	if len(entered) > 0 || r.count("second", failed) > 0 {
		r.Errorf("it has run, or has failed %d times", r.count("second", failed))
	}
	open()
	r.await("second", 0, belay.RunSuccess)
}

func stopping(call context.Context) bool {
	select {
	case <-activity.GetWorkerStopChannel(call):
		return true
	default:
		return false
	}
}

func aDrainHandsOverBetweenSteps(r *rig) {
	entered, open := r.addGate()
	r.serve(r.pool)
	stop := r.work("first", func(w *cluster.Worker) { w.DrainTimeout = time.Hour })
	r.send("s")
	call := <-entered
	go stop()
	r.eventually("the worker is stopping", func() bool { return stopping(call) })
	open()
	r.work("second")
	if end := r.await("s", 0, belay.RunSuccess); end.Outcome.Text != "second" || !slices.Equal(r.results("s"), []belay.Code{belay.CodeOK}) {
		r.Errorf("%s finished, with the results %s", end.Outcome.Text, r.results("s"))
	}
	r.record("drain", r.awaitHistory("s", completed, 1))
}

func aDrainCancelsAStepThatTakesLong(r *rig) {
	entered, _ := r.addGate()
	r.serve(r.pool)
	stop := r.work("first", func(w *cluster.Worker) { w.DrainTimeout = time.Millisecond })
	r.send("s")
	<-entered
	stop()
	r.work("second")
	r.await("s", 0, belay.RunSuccess)
	if len(entered) > 0 || !slices.Equal(r.results("s"), []belay.Code{belay.CodeInterrupted}) {
		r.Errorf("the results are %s", r.results("s"))
	}
}

func aSessionStaysWithItsPool(r *rig) {
	r.serve(r.pool)
	stop := r.work("home")
	r.work("elsewhere", func(w *cluster.Worker) { w.Pool += "-other" })
	r.await("s", r.send("s"), belay.RunSuccess)
	r.awaitHistory("s", completed, 1)
	stop()

	// The pool is gone, and the only server left prefers the other.
	r.serve(r.pool + "-other")
	session, err := r.server.Session(r.Context(), user, "s")
	r.check(err)
	_, err = session.Fork(r.Context(), "fork")
	r.check(err)
	turns := map[string]int64{"s": r.send("s"), "fork": r.send("fork")}
	if end := r.await("new", r.send("new"), belay.RunSuccess); end.Outcome.Text != "elsewhere" {
		r.Errorf("a new session ran %s", end.Outcome.Text)
	}
	sweeper := &cluster.Scheduler{Client: r.temporal.Client, Store: agedStore{r.store()}}
	for range 3 {
		r.check(sweeper.Schedule(r.Context(), keyOf("s")))
	}
	if n := r.count("s", signalled); n != 1 {
		r.Errorf("sweeps have brought the signals to %d", n)
	}

	r.work("home")
	for id, after := range turns {
		if end := r.await(id, after, belay.RunSuccess); end.Outcome.Text != "home" {
			r.Errorf("%s ran %s", id, end.Outcome.Text)
		}
	}
}

// An agedStore makes every record an hour old.
type agedStore struct{ belay.Store }

func (s agedStore) Read(ctx context.Context, key belay.SessionKey, after int64) iter.Seq2[belay.Record, error] {
	return func(yield func(belay.Record, error) bool) {
		for record, err := range s.Store.Read(ctx, key, after) {
			record.Time = record.Time.Add(-time.Hour)
			if !yield(record, err) {
				return
			}
		}
	}
}

func aDeletedSessionEndsItsWorkflow(r *rig) {
	r.serve(r.pool)
	for _, id := range []string{"gone", "moved"} {
		r.send(id)
		session, err := r.server.Session(r.Context(), user, id)
		r.check(err)
		r.check(session.Delete(r.Context()))
	}
	r.serve(r.pool + "-other")
	r.send("moved")
	r.work("the old pool")
	r.awaitHistory("gone", completed, 1)
	r.awaitHistory("moved", completed, 1)
	list, err := r.store().List(r.Context(), belay.Filter{AllTenants: true})
	r.check(err)
	if len(list) != 1 || list[0].Status != belay.RunUnfinished {
		r.Errorf("want only the one made anew, and not run: got %+v", list)
	}
}

func anInterruptReachesTheWorker(r *rig) {
	entered, _ := r.addGate()
	r.serve(r.pool)
	r.work("w")
	r.send("s")
	<-entered
	r.check(r.server.Interrupt(r.Context(), user, "s"))
	end := r.await("s", 0, belay.RunInterrupted)
	r.awaitHistory("s", completed, 1)
	_, err := r.server.Resume(r.Context(), user, "s")
	r.check(err)
	r.await("s", end.Seq, belay.RunSuccess)
}

func anySessionIDHasAWorkflowOfItsOwn(r *rig) {
	r.serve(r.pool)
	ids := []string{"a/b", "a%2Fb", " ", strings.Repeat("é", 128), strings.Repeat("é", 127) + "è"}
	for _, id := range ids {
		r.send(id) // while no workflow can end, and so give up its id
	}
	r.work("w")
	for _, id := range ids {
		r.await(id, 0, belay.RunSuccess)
	}
}

func turnsOutlastTemporal(r *rig) {
	entered, open := r.addGate()
	r.serve(r.pool)
	r.work("w", func(w *cluster.Worker) { w.Heartbeat = 2 * time.Second })
	r.send("running")
	<-entered
	r.temporal.Stop()
	r.send("sent meanwhile") // which waits for Temporal for longer than a heartbeat
	open()
	r.await("running", 0, belay.RunSuccess)
	if !slices.Equal(r.results("running"), []belay.Code{belay.CodeOK}) {
		r.Errorf("the results are %s", r.results("running"))
	}
	r.check(r.temporal.Start(r.Context()))
	r.background(r.server.Recover)
	r.await("sent meanwhile", 0, belay.RunSuccess)
}
