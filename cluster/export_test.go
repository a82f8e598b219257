package cluster

import (
	"context"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// RunWorkflowsOnly is a worker that leaves its pool's activities to the test.
func RunWorkflowsOnly(ctx context.Context, c client.Client, pool string, heartbeat time.Duration) {
	w := worker.New(c, taskQueue(pool), worker.Options{LocalActivityWorkerOnly: true, WorkerStopTimeout: time.Minute})
	w.RegisterWorkflowWithOptions(sessionWorkflow{heartbeat}.run, workflow.RegisterOptions{Name: workflowName})
	if err := w.Start(); err != nil {
		panic(err)
	}
	<-ctx.Done()
	w.Stop()
}
