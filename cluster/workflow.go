package cluster

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
)

// Workflows outlive releases. These names, the JSON of a job, and the commands that
// the workflow gives for a history can change only under [workflow.GetVersion].
const (
	workflowName = "belay.session"
	activityName = "belay.work"
	signalName   = "wake"

	// maxHistory is the number of events after which a workflow continues as new.
	maxHistory = 200
)

const (
	// linger is how long a workflow waits for an approval. A later one starts another.
	linger = 24 * time.Hour
	// A run has budgets of its own, but Temporal needs some limit.
	maxRunTime = 365 * 24 * time.Hour
	// workflowTaskTimeout is how long a step of the workflow waits for a worker that took it and died.
	workflowTaskTimeout = 5 * time.Second

	firstPause, longestPause = 100 * time.Millisecond, time.Minute
)

// A job is the input of the workflow and of its activity.
type job struct {
	belay.SessionKey
	// Force says that a worker fell silent with the session, and may still hold it.
	Force bool `json:"force,omitempty"`
}

// workflowID can be read by a person, unless it would not fit Temporal's own tables.
func workflowID(pool string, key belay.SessionKey) string {
	name := url.PathEscape(key.Tenant) + "/" + url.PathEscape(key.ID)
	if len(name) > 160 {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return taskQueue(pool) + "/" + name
}

// A sessionWorkflow lasts while its session has work to do or waits for approval.
type sessionWorkflow struct{ heartbeat time.Duration }

func (w sessionWorkflow) run(ctx workflow.Context, j job) (belay.RunStatus, error) {
	// The retries are the loop below, because Temporal's own would not tell the
	// activity whether the last worker fell silent or only met an error.
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		HeartbeatTimeout: w.heartbeat, StartToCloseTimeout: maxRunTime, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	wake := workflow.GetSignalChannel(ctx, signalName)
	rest := func(d time.Duration) {
		if wake.Len() == 0 {
			_, _ = workflow.AwaitWithTimeout(ctx, d, func() bool { return wake.Len() > 0 }) // which fails only if ctx has ended
		}
	}
	for pause := firstPause; ctx.Err() == nil; {
		// The signals so far can be dropped: the next activity reads the appends that caused them.
		for more := true; more; {
			more = wake.ReceiveAsync(nil)
		}
		if workflow.GetInfo(ctx).GetCurrentHistoryLength() > maxHistory {
			return "", workflow.NewContinueAsNewError(ctx, workflowName, j)
		}

		var status belay.RunStatus
		err := workflow.ExecuteActivity(ctx, activityName, j).Get(ctx, &status)
		if err != nil || status == belay.RunUnfinished {
			// Force stays set, since a failed try may not have taken the claim.
			j.Force = j.Force || temporal.IsTimeoutError(err)
			rest(pause)
			pause = min(2*pause, longestPause)
			continue
		}
		j.Force, pause = false, firstPause
		if status == belay.RunWaiting {
			rest(linger)
		}
		// Temporal refuses this end if a signal has come meanwhile, and replays with it.
		if wake.Len() == 0 {
			return status, nil
		}
	}
	return "", ctx.Err()
}
