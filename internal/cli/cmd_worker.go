package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/worker"

	"github.com/belay/belay/cluster"
	"github.com/belay/belay/internal/cli/term"
)

type workerOptions struct {
	options
	temporal string
	worker   cluster.Worker
	maxRuns  int
}

func workerCommand(p process) *cobra.Command {
	o := workerOptions{options: options{process: p}}
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run the sessions that a cluster's servers take",
		Long: `Run the sessions that servers started with --temporal take. Give a worker the
same model, tools and rules as those servers. On SIGTERM each run finishes its
step, and another worker goes on with it.

TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and the TEMPORAL_TLS variables are read as
Temporal's own tools read them.`,
		Example: "  belay worker --temporal localhost:7233 --store postgres://belay@localhost/agents --model anthropic/claude-sonnet-5",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.work(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.givenAgentName, "agent-name", "", agentNameUsage)
	flags.StringVar(&o.temporal, "temporal", "", temporalUsage)
	flags.StringVar(&o.worker.Pool, "pool", "default", "the `NAME` of the workers that see the same files as this one")
	flags.IntVar(&o.maxRuns, "max-runs", 100, "run at most `N` sessions at once")
	flags.DurationVar(&o.worker.Heartbeat, "heartbeat", 30*time.Second, "take a worker's sessions away when it has been silent for this `DURATION`")
	flags.DurationVar(&o.worker.DrainTimeout, "drain-timeout", 25*time.Second, "after SIGTERM, cancel the steps that take longer than this `DURATION`")
	o.addServiceFlags(cmd)
	return cmd
}

func (o *workerOptions) work(ctx context.Context) error {
	address := cmp.Or(o.temporal, o.env.Get("BELAY_TEMPORAL"))
	switch {
	case address == "":
		return errors.New("name Temporal with --temporal HOST:PORT or BELAY_TEMPORAL. To try it all on this machine, run belay cluster")
	case o.maxRuns < 1:
		return errors.New("--max-runs must be 1 or more")
	case o.worker.Heartbeat < time.Second:
		return errors.New("--heartbeat must be 1s or more")
	case o.worker.DrainTimeout <= 0:
		return errors.New("--drain-timeout must be above 0")
	}
	if err := cluster.CheckPool(o.worker.Pool); err != nil {
		return err
	}
	temporal, err := dialTemporal(o.env, address)
	if err != nil {
		return err
	}
	defer temporal.Close()
	s, err := o.load()
	if err != nil {
		return err
	}
	if s.Home.Postgres == "" {
		return errNoSharedStore
	}
	if err := temporal.check(ctx); errors.Is(err, errTemporalUnreachable) {
		return &exitError{exitFailed, err}
	} else if err != nil {
		return err
	}
	service, err := o.newService(ctx, s, o.agentName(s, true))
	if err != nil {
		return err
	}
	defer service.Close()

	// A history is short and quick to replay. With no cache, a session that waits costs
	// a worker nothing, and no task waits for the worker that had it last.
	worker.SetStickyWorkflowCacheSize(0)
	o.worker.Client, o.worker.Host = temporal.Client, service.config
	o.worker.Host.MaxRuns = o.maxRuns
	o.note(term.Plain, "Worker %d runs the sessions of pool %s.", os.Getpid(), o.worker.Pool)
	if err := o.worker.Run(ctx); err != nil {
		return &exitError{exitFailed, err}
	}
	return nil
}
