package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/devserver"
	"github.com/belay/belay/store/postgres"
)

func localClusterCommand(p process) *cobra.Command {
	o := options{process: p}
	var addr string
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Try a cluster on this machine",
		Long: `Start PostgreSQL, Temporal's development server, a server and two workers, and
stop them all on Ctrl-C. The sessions are then gone. It needs PostgreSQL's
programs and the temporal command.`,
		Example: "  belay cluster --model anthropic/claude-sonnet-5",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.runLocalCluster(cmd.Context(), addr) },
	}
	cmd.Flags().StringVar(&addr, "addr", "", "the `HOST:PORT` to serve on (default: as belay serve)")
	o.addFlags(cmd, everyKey)
	return cmd
}

func (o *options) runLocalCluster(ctx context.Context, addr string) error {
	s, err := o.load()
	if err == nil {
		_, err = s.Models() // before anything is started
	}
	if err != nil {
		return err
	}
	ctx, signals, stop := trapSignals(ctx)
	defer stop()
	database, err := devserver.NewPostgres(ctx)
	if err != nil {
		return err
	}
	defer database.Close()
	temporal, err := devserver.NewTemporal(ctx)
	if err != nil {
		return err
	}
	defer temporal.Stop()
	pool, schema, err := openPool(ctx, database.URL)
	if err != nil {
		return err
	}
	err = postgres.Migrate(ctx, pool, schema)
	pool.Close()
	if err != nil {
		return &exitError{exitFailed, err}
	}
	stderr := term.New(o.stderr)
	stderr.Line(term.Plain, "To join or inspect this cluster: export BELAY_TEMPORAL=%s BELAY_STORE='%s'", temporal.Address, database.URL)

	// The user's own Temporal settings are for another server.
	env := append(slices.Clone(o.env), "BELAY_STORE="+database.URL, "BELAY_TEMPORAL="+temporal.Address,
		"TEMPORAL_NAMESPACE=", "TEMPORAL_API_KEY=", "TEMPORAL_TLS=false")
	serve := []string{"serve"}
	if addr != "" {
		serve = append(serve, "--addr="+addr)
	}
	var members []*devserver.Process
	defer func() { drainMembers(members, signals) }() // while the servers are still there
	worker := []string{"worker", "--heartbeat=10s"}   // so that a takeover is soon seen
	for _, args := range [][]string{serve, worker, worker} {
		member, err := o.startMember(args, env)
		if err != nil {
			return &exitError{exitFailed, err}
		}
		members = append(members, member)
	}

	// The cluster outlives one worker, so that a user can kill it and watch the takeover.
	for a, b := members[1].Done, members[2].Done; a != nil || b != nil; {
		select {
		case <-ctx.Done():
			stderr.Line(term.Plain, "Stopping, and deleting the sessions. Ctrl-C again cuts the steps in progress short.")
			return nil
		case <-members[0].Done:
			return &exitError{exitFailed, errors.New("the server has ended, so the cluster stops")}
		case <-a:
			a = nil
		case <-b:
			b = nil
		}
		stderr.Line(term.Yellow, "A worker has ended. Any other takes its sessions within 10 seconds.")
	}
	return &exitError{exitFailed, errors.New("both workers have ended, so the cluster stops")}
}

// trapSignals keeps a second Ctrl-C, or a terminal that closes, from ending the
// process before it has deleted the database. The channel receives each signal.
func trapSignals(ctx context.Context) (_ context.Context, signals <-chan os.Signal, stop func()) {
	kinds := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		kinds = append(kinds, syscall.SIGHUP)
	}
	received := make(chan os.Signal, 2)
	signal.Notify(received, kinds...)
	ctx, cancel := signal.NotifyContext(ctx, kinds...)
	return ctx, received, func() { cancel(); signal.Stop(received) }
}

// drainMembers stops them all at once, and kills them on the second signal.
func drainMembers(members []*devserver.Process, signals <-chan os.Signal) {
	drained := make(chan struct{})
	go func() { stopAll(members, syscall.SIGTERM); close(drained) }()
	for range 2 {
		select {
		case <-drained:
			return
		case <-signals:
		}
	}
	stopAll(members, os.Kill)
}

func stopAll(processes []*devserver.Process, with os.Signal) {
	var wg sync.WaitGroup
	for _, p := range processes {
		wg.Go(func() { p.Stop(with) })
	}
	wg.Wait()
}

// startMember runs this program again, with the settings that it was given.
func (o *options) startMember(args, env []string) (*devserver.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args = slices.Concat(args, []string{"--workspace=" + o.Workspace, "--config=" + o.Config})
	for _, flag := range o.Flags {
		args = append(args, fmt.Sprintf("--%s=%s", flag.Name, flag.Text))
	}
	cmd := exec.Command(self, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, o.stdout, o.stderr
	return devserver.Start(cmd)
}
