package cluster

import (
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
)

func replay(file string, logic func(workflow.Context, job) (belay.RunStatus, error)) error {
	replayer := worker.NewWorkflowReplayer()
	replayer.RegisterWorkflowWithOptions(logic, workflow.RegisterOptions{Name: workflowName})
	return replayer.ReplayWorkflowHistoryFromJSONFile(slog.New(slog.DiscardHandler), file)
}

// A release must go on with the workflows of those before it, so no history in
// testdata may change or go. When the logic gains a version, add its histories:
//
//	go test ./cluster -run TestCluster/Together -record testdata/v2
func TestOldHistoriesReplay(t *testing.T) {
	files, _ := filepath.Glob("testdata/v*/*.json")
	if len(files) == 0 {
		t.Fatal("there are no histories")
	}
	present := sessionWorkflow{time.Minute}.run
	changed := func(ctx workflow.Context, j job) (belay.RunStatus, error) {
		_ = workflow.Sleep(ctx, time.Second)
		return present(ctx, j)
	}
	for _, file := range files {
		if err := replay(file, present); err != nil {
			t.Errorf("%s: %v", file, err)
		}
		if replay(file, changed) == nil {
			t.Errorf("%s replays with other logic too", file)
		}
	}
}

// simulate returns a workflow whose clock skips ahead, and whose activity is work.
func simulate(work func(job) (belay.RunStatus, error)) *testsuite.TestWorkflowEnvironment {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(slog.New(slog.DiscardHandler))
	env := suite.NewTestWorkflowEnvironment()
	env.RegisterWorkflowWithOptions(sessionWorkflow{time.Minute}.run, workflow.RegisterOptions{Name: workflowName})
	env.RegisterActivityWithOptions(work, activity.RegisterOptions{Name: activityName})
	return env.SetTestTimeout(time.Minute)
}

func TestNoWorkflowWaitsForEver(t *testing.T) {
	env := simulate(func(job) (belay.RunStatus, error) { return belay.RunWaiting, nil })
	start := env.Now()
	env.ExecuteWorkflow(workflowName, job{})
	var status belay.RunStatus
	if err := env.GetWorkflowResult(&status); err != nil || status != belay.RunWaiting || env.Now().Sub(start).Truncate(time.Hour) != linger {
		t.Errorf("got %q, %v after %v", status, err, env.Now().Sub(start))
	}
}

// After a long outage, the next turn or sweep must not wait out the pause that it left.
func TestASignalEndsAPause(t *testing.T) {
	var env *testsuite.TestWorkflowEnvironment
	var tries []time.Time
	env = simulate(func(job) (belay.RunStatus, error) {
		tries = append(tries, env.Now())
		switch len(tries) {
		case 12:
			env.RegisterDelayedCallback(func() { env.SignalWorkflow(signalName, nil) }, longestPause/2)
		case 13:
			return belay.RunSuccess, nil
		}
		return "", errors.New("the store is away")
	})
	env.ExecuteWorkflow(workflowName, job{})
	if len(tries) != 13 || tries[11].Sub(tries[10]) < longestPause || tries[12].Sub(tries[11]) >= longestPause {
		t.Errorf("the tries were at %v", tries)
	}
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	got := []error{
		new(Worker).Run(t.Context()), (&Worker{Pool: "Big"}).Run(t.Context()), new(Scheduler).Schedule(t.Context(), belay.SessionKey{}),
	}
	want := []string{"Worker.Client", "Worker.Pool", "its Client and its Store"}
	if !slices.EqualFunc(got, want, func(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }) {
		t.Errorf("got %v", got)
	}
}
