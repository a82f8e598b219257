package cluster

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
)

// A release must go on with the workflows of those before it. To add a history:
//
//	go test ./cluster -run TestCluster/Together/OnlyIds -record testdata/NAME.json
func TestOldHistoriesReplay(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.json")
	if len(files) == 0 {
		t.Fatal("there are no histories")
	}
	for _, file := range files {
		replayer := worker.NewWorkflowReplayer()
		replayer.RegisterWorkflowWithOptions(sessionWorkflow{time.Minute}.run, workflow.RegisterOptions{Name: workflowName})
		if err := replayer.ReplayWorkflowHistoryFromJSONFile(slog.New(slog.DiscardHandler), file); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestNoWorkflowWaitsForEver(t *testing.T) {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(slog.New(slog.DiscardHandler))
	env := suite.NewTestWorkflowEnvironment()
	env.RegisterWorkflowWithOptions(sessionWorkflow{time.Minute}.run, workflow.RegisterOptions{Name: workflowName})
	env.RegisterActivityWithOptions(func(job) (belay.RunStatus, error) { return belay.RunWaiting, nil }, activity.RegisterOptions{Name: activityName})
	env.SetTestTimeout(time.Minute)
	start := env.Now()
	env.ExecuteWorkflow(workflowName, job{})
	var status belay.RunStatus
	if err := env.GetWorkflowResult(&status); err != nil || status != belay.RunWaiting || env.Now().Sub(start).Truncate(time.Hour) != linger {
		t.Errorf("got %q, %v after %v", status, err, env.Now().Sub(start))
	}
}
