package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/skill"
	"github.com/belay/belay/workspace"
)

// An assembly builds an agent from the settings, and owns what that agent has open.
type assembly struct {
	process
	*config.Settings
	config    belay.Config
	workspace workspace.Config
	dirs      []projectDir // the last is the workspace
	archive   *checkpoint.Archive
	models    []belay.Model
	skillSet  skill.Set
	skills    belay.Offer // what the skills add to config
	// ready runs once the agent exists.
	ready      []func(*belay.Agent)
	closers    []io.Closer
	background sync.WaitGroup
	// checking is set for a run with --check.
	checking bool
	// copied is set where this is another assembly in a branch.
	copied bool
}

// assemble returns the agent of the settings, and an assembly that must be closed. With
// no models the agent can only run tools. A nil store means the user's own.
func (o *options) assemble(ctx context.Context, s *config.Settings, store belay.Store, models []belay.Model) (*belay.Agent, *assembly, error) {
	a := &assembly{process: o.process, Settings: s, checking: o.check.Command != "", config: belay.Config{Store: store}}
	agent, err := a.build(ctx, models)
	return agent, a, err
}

// build keeps the name, the store and the approver that a.config has already.
func (a *assembly) build(ctx context.Context, models []belay.Model) (_ *belay.Agent, err error) {
	s := a.Settings
	a.models = models
	if a.dirs, err = projectDirs(s); err != nil {
		return nil, err
	}
	a.config = belay.Config{
		Name: a.config.Name, Store: a.config.Store, OnApproval: a.config.OnApproval,
		Instructions: a.instructions(), MaxRounds: s.MaxRounds, MaxAttempts: s.MaxAttempts, MaxMessages: s.MaxMessages,
		Budget: s.Budget, ApprovalTimeout: s.ApprovalTimeout,
	}
	if len(models) > 0 {
		a.config.Model, a.config.Fallbacks = models[0], models[1:]
	}
	for _, code := range s.RetryOn {
		a.config.RetryOn = append(a.config.RetryOn, belay.ErrorCode(code))
	}
	a.workspace = workspace.Config{
		Dir: s.Workspace, Sandbox: s.Sandbox, AskRead: s.AskRead, AskWrite: s.AskWrite, RequireOutputs: s.RequireOutputs,
		ApplyPatch: true, RequestAccess: !s.FixedAccess, Publish: s.Publish(),
	}
	if !s.FixedAccess {
		// Only what exists can be guarded from a grant. Where Belay cannot make it, nor can a command.
		_ = os.MkdirAll(filepath.Dir(s.Home.Config), 0o700)
	}

	// The sandbox, the store and the tools' schemas each take a few milliseconds, so they overlap.
	sandboxChecked, waitForStore := a.startSandboxCheck(ctx), a.startStore(ctx)
	for _, add := range []func(context.Context) error{a.addPolicy, a.addSkills, a.addWorkspace, a.addMCP, a.addFeatures, a.addCheck, a.addChanges, a.addTelemetry} {
		if err == nil {
			err = add(ctx)
		}
	}
	var agent *belay.Agent
	if err == nil {
		agent, err = belay.New(a.config)
	}
	err = cmp.Or(err, waitForStore(), <-sandboxChecked)
	if err == nil {
		agent, err = agent.With(func(c *belay.Config) { c.Store = a.config.Store })
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	a.warnOfUnmatchedRules()
	for _, f := range a.ready {
		f(agent)
	}
	return agent, nil
}

func (a *assembly) addPolicy(context.Context) (err error) {
	a.config.Policy, err = a.Policy()
	return err
}

func (a *assembly) addWorkspace(context.Context) error {
	tools, err := workspace.Tools(a.workspace)
	for _, tool := range tools {
		giveGuides(tool, a.dirs[len(a.dirs)-1])
	}
	a.config.Tools = append(a.config.Tools, tools...)
	return err
}

// warnOfUnmatchedRules warns of a rule that names no tool, since a misspelt name
// would leave the real tool unguarded.
func (a *assembly) warnOfUnmatchedRules() {
	var names []string
	for _, t := range a.config.Tools {
		names = append(names, t.Name)
	}
	for _, rule := range slices.Concat(a.Rules.DenyTools, a.Rules.AskTools) {
		isGlob := strings.ContainsAny(rule, "*?[{")
		known := slices.Contains(stepTools, rule) || slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, rule) })
		if !isGlob && !known {
			a.warn("a rule names the tool %q, and there is none. The tools are: %s", rule, strings.Join(names, ", "))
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

func (a *assembly) addFeatures(context.Context) error {
	for _, add := range []func() error{a.addMemory, a.addBrowser, a.addReview, a.addSubagents} {
		if err := add(); err != nil {
			return err
		}
	}
	return nil
}

// stepTools exist only in a natural step.
var stepTools = []string{"eval", "assign", "finish"}
