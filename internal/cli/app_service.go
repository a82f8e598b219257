package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/skill"
)

// A service is the agents of a server or a worker: one for each tenant, on one store.
type service struct {
	config host.Config

	mu      sync.Mutex
	tenants map[string]*assembly
}

// newService assembles the nameless tenant's agent at once, so that bad settings
// fail at the start. Other tenants' agents are assembled on first use.
func (p process) newService(ctx context.Context, s *config.Settings, name string) (*service, error) {
	models, err := s.Models()
	if err != nil {
		return nil, err
	}
	tenants, err := s.Tenants()
	if err != nil {
		return nil, err
	}
	v := &service{tenants: map[string]*assembly{}}
	open := func(ctx context.Context, tenant string, store belay.Store) (*belay.Agent, error) {
		own, err := tenants.Settings(tenant)
		if err != nil {
			return nil, err
		}
		if tenant != "" {
			own.Sandbox.Tier = sandbox.Namespaces // auto could fall back later, as when namespaces run out
		}
		a := &assembly{process: p, Settings: own, config: belay.Config{Name: name, Store: store, OnApproval: onApproval(s.Approve)}}
		if tenant != "" {
			a.archive = v.assembled("").archive
		}
		agent, err := a.build(context.WithoutCancel(ctx), models) // its MCP servers must outlast a drain
		if err == nil {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.tenants[tenant] = a
		}
		return agent, err
	}
	if v.config.Agent, err = open(ctx, "", nil); err != nil {
		return nil, err
	}
	v.config.ForRun = v.forRun
	// This waits for the first named tenant, so that a server with one user does not show it.
	warn := sync.OnceFunc(func() {
		if tenants.Withheld != nil {
			slog.Warn("belay: these apply only to the nameless tenant, since others would meet there", "flags", strings.Join(tenants.Withheld, ", "))
		}
	})
	v.config.ForTenant = func(ctx context.Context, tenant string) (*belay.Agent, error) {
		if tenant == "" {
			return v.config.Agent, nil
		}
		if err := checkTenantsApart(ctx, s.Sandbox); err != nil {
			return nil, err
		}
		warn()
		return open(ctx, tenant, v.config.Agent.Config().Store)
	}
	return v, nil
}

// checkTenantsApart refuses every tier but namespaces. In the others, one tenant's commands
// can see another's processes and touch its files.
func checkTenantsApart(ctx context.Context, cfg sandbox.Config) error {
	report, err := checkSandbox(ctx, cfg)
	if err != nil || report.Tier == sandbox.Namespaces {
		return err
	}
	return fmt.Errorf("--sandbox %s does not keep tenants apart: serve named tenants on Linux with --sandbox namespaces, or give each a server of its own", report.Tier)
}

// onApproval applies --approve all and none. Under ask, calls wait for the API.
func onApproval(approve config.Approve) func(context.Context, *belay.Session, belay.Approval) {
	if approve == config.ApproveAsk {
		return nil
	}
	return func(ctx context.Context, s *belay.Session, a belay.Approval) {
		decision, decided := approve.Decide(a)
		if !decided {
			return
		}
		if err := s.Settle(ctx, decision); err != nil && !errors.Is(err, belay.ErrSettled) {
			slog.Warn("belay: a call is left waiting", "session", s.ID(), "error", err)
		}
	}
}

// skills returns a tenant's skills. Its agent must be assembled already, as it is
// after [host.Host.Agent].
func (v *service) skills(_ context.Context, tenant string) (skill.Set, error) {
	if a := v.assembled(tenant); a != nil {
		return a.skillSet, nil
	}
	return skill.Set{}, belay.ErrNotFound
}

// assembled returns nil for a tenant that has no agent yet.
func (v *service) assembled(tenant string) *assembly {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.tenants[tenant]
}

// Close closes the store last.
func (v *service) Close() (err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for tenant, a := range v.tenants {
		if tenant != "" {
			err = errors.Join(err, a.Close())
		}
	}
	return errors.Join(err, v.tenants[""].Close())
}

const agentNameUsage = "the `NAME` under which turns are stored: a service takes up only its own (default: from the workspace, --config and --instructions)"

// agentName tells a service's turns from those of others on its store. The default outlasts
// an upgrade and an edit of the settings files. A cluster's processes differ in their
// flags and folders, and Temporal decides what each runs, so they share one.
func (o *options) agentName(s *config.Settings, clustered bool) string {
	switch {
	case o.givenAgentName != "":
		return o.givenAgentName
	case clustered:
		return "cluster"
	}
	parts := []string{s.Workspace, o.env.Get("BELAY_INSTRUCTIONS")}
	if o.Config != "" {
		parts = append(parts, absolute(o.Config))
	}
	for _, flag := range o.Flags {
		if flag.Name == "instructions" {
			parts = append(parts, flag.Text)
		}
	}
	return fmt.Sprintf("serve-%.6x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}
