package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/console"
	"github.com/belay/belay/internal/settings"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/skill"
	"github.com/belay/belay/workspace"
)

// An assembly is an agent being put together from the settings.
type assembly struct {
	*settings.Settings
	config    belay.Config
	workspace workspace.Config
	skillSet  skill.Set
	skills    belay.Offer // their part of config
	// ready is run once the agent exists, and closers when it is done with.
	ready   []func(*belay.Agent)
	closers []io.Closer
}

// assemble returns the agent of the settings, which must be closed. With no
// models it can only be called on for its tools.
func assemble(ctx context.Context, s *settings.Settings, models []belay.Model) (*belay.Agent, *assembly, error) {
	a := &assembly{Settings: s}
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

	// Starting a sandbox takes a few milliseconds, which the other parts can use.
	confinable := make(chan error, 1)
	go func() { _, err := checkSandbox(ctx, s.Sandbox); confinable <- err }()
	for _, add := range []func(context.Context) error{a.addPolicy, a.addStore, a.addSkills, a.addWorkspace, a.addMCP, a.addReach, a.addChanges, a.addTelemetry} {
		if err == nil {
			err = add(ctx)
		}
	}
	var agent *belay.Agent
	if err = cmp.Or(err, <-confinable); err == nil {
		agent, err = belay.New(a.config)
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

func (a *assembly) addStore(ctx context.Context) error {
	if a.config.Store != nil {
		return nil
	}
	store, err := openStore(ctx, a.Home)
	if err == nil {
		a.config.Store, a.closers = store, append(a.closers, store)
	}
	return err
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
			console.New(os.Stderr).Line(console.Yellow, "belay: a rule names the tool %q, and there is none. The tools are: %s", rule, strings.Join(names, ", "))
		}
	}
}

func (a *assembly) Close() (err error) {
	for _, c := range slices.Backward(a.closers) {
		err = errors.Join(err, c.Close())
	}
	return err
}

// checkSandbox really starts one, so that a run that cannot be confined is
// refused before it has cost anything.
func checkSandbox(ctx context.Context, config sandbox.Config) (sandbox.Report, error) {
	box, err := sandbox.New(config)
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
