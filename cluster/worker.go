package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
)

// A Worker runs the sessions of one pool.
type Worker struct {
	// Client is connected to the schedulers' namespace. It stays the caller's to close.
	Client client.Client
	// Host has the agents, whose store must be the schedulers', and this worker's
	// limits. MaxRuns is 100 if zero. A session beyond MaxTenantRuns is offered to the
	// pool again after a pause. Schedule and SweepEvery are not used.
	Host host.Config
	// Pool names a set of workers that see the same files: "default" if empty. See [CheckPool].
	Pool string
	// Heartbeat is how long a worker may be silent before its sessions are taken from
	// it: 30 s if zero, and at least 1 s. Give all of a pool's workers the same.
	Heartbeat time.Duration
	// DrainTimeout is how long the steps in progress may take once Run is told to
	// stop: 25 s if zero.
	DrainTimeout time.Duration
}

// Run works until ctx ends. It then lets each run finish its step, hands the rest
// of the turn to another worker, and returns nil. It outlasts outages of Temporal
// and of the store, but must reach Temporal to start.
func (w *Worker) Run(ctx context.Context) error {
	heartbeat, drainTimeout := cmp.Or(w.Heartbeat, 30*time.Second), cmp.Or(w.DrainTimeout, 25*time.Second)
	err := CheckPool(w.Pool)
	switch {
	case err != nil:
		return fmt.Errorf("cluster: Worker.Pool: %w", err)
	case w.Client == nil:
		return errors.New("cluster: Worker.Client is nil")
	case heartbeat < time.Second:
		return fmt.Errorf("cluster: Worker.Heartbeat is %v: give it 1s or more", heartbeat)
	case drainTimeout < 0:
		return errors.New("cluster: Worker.DrainTimeout is negative: leave it zero for the default")
	}
	h, err := host.New(w.Host)
	if err != nil {
		return err
	}
	config := w.Host.Agent.Config()
	r := &runner{client: w.Client, host: h, store: config.Store, pool: cmp.Or(w.Pool, defaultPool), logger: cmp.Or(config.Logger, slog.Default())}

	fatal := make(chan error, 1)
	poller := worker.New(w.Client, taskQueue(r.pool), worker.Options{
		MaxConcurrentActivityExecutionSize: cmp.Or(w.Host.MaxRuns, 100),
		WorkerStopTimeout:                  drainTimeout + reportTime,
		OnFatalError:                       func(err error) { fatal <- err },
	})
	poller.RegisterWorkflowWithOptions(sessionWorkflow{heartbeat}.run, workflow.RegisterOptions{Name: workflowName})
	poller.RegisterActivityWithOptions(r.work, activity.RegisterOptions{Name: activityName})
	if err := poller.Start(); err != nil {
		return fmt.Errorf("joining Temporal: %w", err)
	}
	select {
	case <-ctx.Done():
	case err = <-fatal:
	}

	stopped := make(chan struct{})
	go func() { poller.Stop(); close(stopped) }()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if h.Drain(ctx) != nil {
		r.logger.Warn("belay: the time for draining is up, so the steps in progress were cancelled")
	}
	<-stopped
	return err
}

// reportTime is how long a drained worker has to report its last runs to Temporal.
const reportTime = 5 * time.Second

// A runner is the activity.
type runner struct {
	client client.Client
	host   *host.Host
	store  belay.Store
	pool   string
	logger *slog.Logger
}

// work returns no status for a session that is gone. The texts of its errors are
// fixed, since those of the store, a model or a tool can quote the session.
func (r *runner) work(ctx context.Context, j job) (belay.RunStatus, error) {
	info := activity.GetInfo(ctx)
	// Check that the job is still ours before forcing: this worker may have been frozen
	// since it got the job, and would then take the session from a live one.
	if j.Force && !r.heartbeat(ctx, info) {
		return belay.RunUnfinished, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go r.sendHeartbeats(ctx, info, cancel)

	var status belay.RunStatus
	pool, _, err := findPool(ctx, r.store, j.SessionKey)
	if pool == r.pool { // otherwise the session was deleted, and perhaps recreated in another pool
		status, err = r.host.Work(ctx, j.SessionKey, j.Force)
	}
	switch {
	case err == nil:
		return status, nil
	case errors.Is(err, belay.ErrNotFound):
		return "", nil
	case errors.Is(err, host.ErrDraining), errors.Is(err, host.ErrFull), ctx.Err() != nil:
		return belay.RunUnfinished, nil
	case errors.Is(err, belay.ErrBusy), errors.Is(err, belay.ErrFenced):
		return "", failure("busy", "another process drives the session")
	}
	r.logger.Warn("belay: a turn is left unfinished, to be tried again", "tenant", j.Tenant, "session", j.ID, "error", err)
	return "", failure("error", "the worker's log has the cause")
}

// failure returns an error marked as benign, so that Temporal's SDK does not log it again.
func failure(kind, text string) error {
	return temporal.NewApplicationErrorWithOptions(text, kind, temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})
}

func (r *runner) sendHeartbeats(ctx context.Context, info activity.Info, lost func()) {
	tick := time.NewTicker(info.HeartbeatTimeout / 3)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			if !r.heartbeat(ctx, info) {
				lost()
			}
		}
	}
}

// heartbeat reports false once Temporal has taken the job away. Unlike
// [activity.RecordHeartbeat], it does not stop the run when Temporal is down: the run
// needs only the store, and is fenced if another worker does get the session.
func (r *runner) heartbeat(ctx context.Context, info activity.Info) bool {
	ctx, cancel := context.WithTimeout(ctx, info.HeartbeatTimeout)
	defer cancel()
	err := r.client.RecordActivityHeartbeat(ctx, info.TaskToken)
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return !gone && !temporal.IsCanceledError(err)
}
