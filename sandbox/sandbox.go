package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/sandbox/internal/confine"
	"github.com/belay/belay/sandbox/internal/netproxy"
)

// ErrUnavailable is in the error of a sandbox that could not be started. The rest of the
// message names the cause and the remedy.
var ErrUnavailable = errors.New("cannot confine commands")

// closedError is [fs.ErrClosed] in the sandbox's words.
type closedError struct{}

func (closedError) Error() string { return "the sandbox is closed" }
func (closedError) Unwrap() error { return fs.ErrClosed }

// A Sandbox runs commands under one policy. It is safe for concurrent use.
type Sandbox struct {
	tier   Tier
	paths  *paths
	env    []string
	limits confine.Limits
	wording
	// Tests set these, to stand in for older kernels and for the internet.
	withholdABI    int
	withholdBroker bool
	newProxy       func() *netproxy.Proxy

	life context.Context
	end  context.CancelFunc
	jobs sync.WaitGroup

	mu    sync.Mutex
	warm  *instance
	hosts []netproxy.Rule
}

// New checks the configuration and makes the cache folder. The sandbox itself starts
// with the first command, or with [Sandbox.Check]. The caller must close it.
func New(config Config) (*Sandbox, error) {
	s := &Sandbox{limits: config.Limits.resolve(), wording: config.wording, newProxy: netproxy.New}
	var err error
	if s.tier, err = ParseTier(string(config.Tier)); err != nil {
		return nil, err
	}
	for _, text := range config.Net {
		rule, err := netproxy.ParseRule(text)
		if err != nil {
			return nil, fmt.Errorf("%s %q: %w", s.say("Config.Net", "--allow-net"), text, err)
		}
		s.hosts = append(s.hosts, rule)
	}
	if s.env, err = expandEnv(config.Env); err != nil {
		return nil, fmt.Errorf("%s %w", s.say("Env", "--env"), err)
	}
	if s.paths, err = checkPaths(config, s.tier); err != nil {
		return nil, err
	}
	if err := s.paths.protect(config); err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s, nil
}

// Check starts the sandbox, which then stays warm, and reports how it confines.
func (s *Sandbox) Check(ctx context.Context) (Report, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in, err := s.instance(ctx)
	if err != nil {
		return Report{}, err
	}
	return s.report(in), nil
}

// instance returns the running sandbox, starting one if there is none or if its helper
// has been killed. The caller holds the lock.
func (s *Sandbox) instance(ctx context.Context) (_ *instance, err error) {
	switch {
	case s.life.Err() != nil:
		return nil, closedError{}
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case s.warm != nil && !s.warm.helper.Gone():
		return s.warm, nil
	case s.warm != nil:
		_ = s.warm.close() // a later sandbox removes what this cannot
	}
	s.warm, err = s.launch(ctx)
	return s.warm, err
}

// Run runs a command to its end. The end of ctx kills it, which sets KilledByHost, and
// TimedOut too for a deadline. A command that fails is no error: an error means that it
// never started, and PreExecFailure then says why. A missing program or working folder
// is [io/fs.ErrNotExist], and a sandbox that cannot start is [ErrUnavailable].
func (s *Sandbox) Run(ctx context.Context, c Command) (belay.Process, error) {
	c.awaited = true
	defer s.restoreUnstaged(ctx, time.Now())
	job, err := s.Start(ctx, c)
	if err != nil {
		return belay.Process{PreExecFailure: err.Error(), TimedOut: errors.Is(err, context.DeadlineExceeded)}, err
	}
	return job.Wait(), nil
}

// Start is [Sandbox.Run] without the wait, so the end of ctx kills the job. On
// Linux, later commands share its loopback and can reach a server that it runs.
func (s *Sandbox) Start(ctx context.Context, c Command) (*Job, error) {
	request, err := c.request(s.paths.workspace)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	in, err := s.instance(ctx)
	if err == nil {
		s.jobs.Add(1)
		request.Env = mergeEnv(s.environ(in), []string{"PWD=" + request.Dir}, request.Env)
	}
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	job, err := s.startJob(ctx, in, request, c)
	if err != nil {
		s.jobs.Done()
		return nil, fmt.Errorf("cannot start %s: %w", display(c.Args[0]), err)
	}
	return job, nil
}

// Close ends every job, waits for their output and removes the scratch folder. It may
// be called again. Later commands fail with [io/fs.ErrClosed].
func (s *Sandbox) Close() error {
	s.end()
	s.mu.Lock()
	in := s.warm
	s.warm = nil
	s.mu.Unlock()
	s.jobs.Wait()
	if in == nil {
		return nil
	}
	return in.close()
}
