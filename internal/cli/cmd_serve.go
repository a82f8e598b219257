package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/host"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/server"
	"github.com/belay/belay/skill"
)

type serveOptions struct {
	options
	cluster clusterOptions
	server  server.Config

	addr, tokens           string
	maxRuns, maxTenantRuns int
	maxBody                string
	drainTime              time.Duration
}

func serveCommand(p process) *cobra.Command {
	o := serveOptions{options: options{process: p}}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the agent over HTTP, with a console and OpenAI's chat completions",
		Long: `Serve the agent over HTTP, with a console at / and the API described at /openapi.json.
Every request needs a token: your own is BELAY_TOKEN, or else is made up and printed,
and "belay tokens create" makes one for someone else. For TLS, put a proxy in front.`,
		Example: "  belay serve --model anthropic/claude-sonnet-5 --workspace ~/project",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.serve(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.addr, "addr", "127.0.0.1:8420", "the `HOST:PORT` to listen on; port 0 is any free one")
	addTokensFlag(flags, &o.tokens)
	flags.StringArrayVar(&o.server.Origins, "allow-origin", nil, "an `ORIGIN` whose pages may call the API; repeatable")
	flags.IntVar(&o.maxRuns, "max-runs", 1024, "at most `N` runs at once")
	flags.IntVar(&o.maxTenantRuns, "max-tenant-runs", 0, "at most `N` runs of one tenant at once (default: --max-runs)")
	flags.IntVar(&o.server.MaxStreams, "max-streams", 2048, "at most `N` open streams for each tenant")
	flags.IntVar(&o.server.MaxRate, "max-rate", 6000, "at most `N` requests a minute from each user")
	flags.StringVar(&o.maxBody, "max-body", "32MiB", "the greatest `SIZE` of a request")
	flags.DurationVar(&o.drainTime, "drain-timeout", 25*time.Second, "the `DURATION` that runs get to finish their step after SIGTERM")
	flags.StringVar(&o.givenAgentName, "agent-name", "", agentNameUsage)
	o.cluster.addFlags(cmd)
	o.addServiceFlags(cmd)
	return cmd
}

func (o *serveOptions) serve(ctx context.Context) error {
	if min(o.maxRuns, o.server.MaxStreams, o.server.MaxRate) < 1 || o.maxTenantRuns < 0 {
		return errors.New("--max-runs, --max-tenant-runs, --max-streams and --max-rate must be at least 1")
	}
	maxBody, err := config.ParseSize(o.maxBody)
	if err != nil {
		return fmt.Errorf("--max-body: %w", err)
	}
	s, err := o.load()
	if err != nil {
		return err
	}
	auth, err := o.newAuthenticator(s, o.tokens)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.addr)
	if err != nil {
		return fmt.Errorf("%w: give --addr a free HOST:PORT, such as 127.0.0.1:0", err)
	}
	defer listener.Close()
	service, err := o.newService(ctx, s, o.agentName(s, o.cluster.address(o.env) != ""))
	if err != nil {
		return err
	}
	defer service.Close()
	service.config.MaxRuns, service.config.MaxTenantRuns = o.maxRuns, o.maxTenantRuns
	disconnect, err := o.cluster.connect(ctx, o.process, s, &service.config)
	if err != nil {
		return err
	}
	defer disconnect()
	runs, err := host.New(service.config)
	if err != nil {
		return err
	}
	o.server.Host, o.server.Authenticate, o.server.MaxBody = runs, withStoredTrace(auth.authenticate), maxBody
	o.server.AllowOthers = allowOthers
	if service.config.Schedule == nil && !s.NoSnapshots { // a cluster's checkpoints are on its workers
		o.server.Files = serviceFiles{service, runs, service.assembled("").archive}
	}
	o.server.Skills = func(ctx context.Context, tenant string) (skill.Set, error) {
		if _, err := runs.Agent(ctx, tenant); err != nil {
			return skill.Set{}, err
		}
		return service.skills(ctx, tenant)
	}
	handler, err := server.New(o.server)
	if err != nil {
		return err
	}
	o.announce(listener.Addr().(*net.TCPAddr), s, auth)
	if err := o.listen(ctx, listener, handler, runs); err != nil {
		return &exitError{exitFailed, err}
	}
	return nil
}

// listen serves until a signal, and then drains.
func (o *serveOptions) listen(ctx context.Context, listener net.Listener, handler *server.Handler, runs *host.Host) (err error) {
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	sweeper.Go(func() { runs.Recover(ctx) })

	// The handler sets the deadlines of bodies and responses, since only it knows what streams.
	web := &http.Server{
		Handler: withRequestTrace(handler), ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	defer web.Close()
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	stderr := term.New(o.stderr)
	stderr.Line(term.Dim, "Draining, for up to %s. The next server goes on with what is unfinished.", o.drainTime)
	draining, cancel := context.WithTimeout(context.Background(), o.drainTime)
	defer cancel()
	if handler.Drain(draining) != nil {
		stderr.Line(term.Yellow, "belay: some runs were still in a step after --drain-timeout, and were cut short")
	}
	closing, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_ = web.Shutdown(closing) // Close cuts off the connections that remain
	return err
}

func (o *serveOptions) announce(addr *net.TCPAddr, s *config.Settings, auth *authenticator) {
	if !addr.IP.IsLoopback() {
		o.warn("other machines can reach %s, and tokens cross it in the clear: put a proxy with TLS in front", addr)
	}
	base := url.URL{Scheme: "http", Host: addr.String()}
	if addr.IP.IsUnspecified() {
		base.Host = fmt.Sprint("127.0.0.1:", addr.Port)
	}
	out := term.New(o.stdout)
	out.Line(term.Plain, "Listening on %s", &base)
	out.Line(term.Plain, "Workspace: %s", s.Workspace)
	if auth.generated == "" {
		out.Line(term.Plain, "Console:   %s/ (sign in with BELAY_TOKEN)", &base)
		return
	}
	out.Line(term.Plain, "Token:     %s", auth.generated)
	// Browsers do not send a fragment, so the token stays out of proxies' logs.
	out.Line(term.Plain, "Console:   %s/#token=%s", &base, auth.generated)
}
