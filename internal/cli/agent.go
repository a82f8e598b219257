package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/user"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/skill"
	"github.com/belay/belay/workspace"
)

// An assembly is an agent being put together from the settings.
type assembly struct {
	*config.Settings
	config    belay.Config
	workspace workspace.Config
	skillSet  skill.Set
	skills    belay.Offer // their part of config
	// ready is run once the agent exists, and closers when it is done with.
	ready      []func(*belay.Agent)
	closers    []io.Closer
	background sync.WaitGroup
}

// assemble returns the agent of the settings, which must be closed. With no
// models it can only be called on for its tools, and with no store it opens the user's.
func assemble(ctx context.Context, s *config.Settings, store belay.Store, models []belay.Model) (*belay.Agent, *assembly, error) {
	a := &assembly{Settings: s, config: belay.Config{Store: store}}
	agent, err := a.build(ctx, models)
	return agent, a, err
}

// build keeps the store and the approver that a.config has already.
func (a *assembly) build(ctx context.Context, models []belay.Model) (_ *belay.Agent, err error) {
	s := a.Settings
	a.config = belay.Config{
		Store: a.config.Store, OnApproval: a.config.OnApproval,
		Instructions: instructions(s), MaxRounds: s.MaxRounds, MaxAttempts: s.MaxAttempts, MaxMessages: s.MaxMessages,
		Budget: s.Budget, ApprovalTimeout: s.ApprovalTimeout,
	}
	if len(models) > 0 {
		a.config.Model, a.config.Fallbacks = models[0], models[1:]
	}
	for _, code := range s.RetryOn {
		a.config.RetryOn = append(a.config.RetryOn, belay.ErrorCode(code))
	}
	a.workspace = workspace.Config{Dir: s.Workspace, Sandbox: s.Sandbox, AskRead: s.AskRead, AskWrite: s.AskWrite, RequireOutputs: s.RequireOutputs}

	// The sandbox, the store and the tools' schemas each take a few milliseconds.
	confinable, stored := a.startSandboxCheck(ctx), a.startStore(ctx)
	for _, add := range []func(context.Context) error{a.addPolicy, a.addSkills, a.addWorkspace, a.addMCP, a.addReach, a.addChanges, a.addTelemetry} {
		if err == nil {
			err = add(ctx)
		}
	}
	var agent *belay.Agent
	if err == nil {
		agent, err = belay.New(a.config)
	}
	if err = cmp.Or(err, stored(), <-confinable); err == nil {
		agent, err = agent.With(func(c *belay.Config) { c.Store = a.config.Store })
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	a.warnOfIdleRules()
	for _, f := range a.ready {
		f(agent)
	}
	return agent, nil
}

func (a *assembly) addPolicy(context.Context) (err error) {
	a.config.Policy, err = a.Policy()
	return err
}

func (a *assembly) addStore(ctx context.Context) error { return a.startStore(ctx)() }

// startStore returns the function that waits for the store, and puts it in a.config.
func (a *assembly) startStore(ctx context.Context) (wait func() error) {
	if a.config.Store != nil {
		return func() error { return nil }
	}
	var store closableStore
	opened := make(chan error, 1)
	go func() {
		var err error
		store, err = openStore(ctx, a.Home)
		opened <- err
	}()
	return func() error {
		err := <-opened
		if err == nil {
			a.config.Store, a.closers = archive(a.Home).Wrap(store), slices.Insert(a.closers, 0, io.Closer(store))
		}
		return err
	}
}

// startSandboxCheck really starts a sandbox, so that a run that cannot be confined
// is refused before it has cost anything. The run need not wait for its removal.
func (a *assembly) startSandboxCheck(ctx context.Context) <-chan error {
	checked := make(chan error, 1)
	a.background.Go(func() {
		box, err := sandbox.New(a.Sandbox)
		if err == nil {
			defer box.Close()
			_, err = box.Check(ctx)
		}
		checked <- err
	})
	return checked
}

func (a *assembly) addWorkspace(context.Context) error {
	tools, err := workspace.Tools(a.workspace)
	a.config.Tools = append(a.config.Tools, tools...)
	return err
}

// warnOfIdleRules speaks up where a misspelt name would leave a tool unguarded.
func (a *assembly) warnOfIdleRules() {
	var names []string
	for _, t := range a.config.Tools {
		names = append(names, t.Name)
	}
	for _, rule := range slices.Concat(a.Rules.DenyTools, a.Rules.AskTools) {
		if !strings.ContainsAny(rule, "*?[{") && !slices.Contains(stepTools, rule) && !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, rule) }) {
			term.New(os.Stderr).Line(term.Yellow, "belay: a rule names the tool %q, and there is none. The tools are: %s", rule, strings.Join(names, ", "))
		}
	}
}

func (a *assembly) Close() (err error) {
	defer a.background.Wait()
	for _, c := range slices.Backward(a.closers) {
		err = errors.Join(err, c.Close())
	}
	return err
}

func checkSandbox(ctx context.Context, cfg sandbox.Config) (sandbox.Report, error) {
	box, err := sandbox.New(cfg)
	if err != nil {
		return sandbox.Report{}, err
	}
	defer box.Close()
	return box.Check(ctx)
}

func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return os.Getenv("USER")
}
