package mcp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/sandbox"
)

// Config describes a [Client].
type Config struct {
	Servers []Server
	// Allow names the tools that do not ask for approval, as in "github__get_*".
	// A policy can still ask about them, or block them.
	Allow []string
	// Sandbox is for the servers that are Confined. Its Workspace and Env are
	// for the other programs too.
	Sandbox sandbox.Config
	// Logger is told when a server is lost, or its new tools cannot be used. The
	// default is [slog.Default].
	Logger *slog.Logger
}

// A Client holds the connections to some servers. It is safe for concurrent use,
// and agents and sessions can share it.
type Client struct {
	config  Config
	peers   []*peer
	secrets credential.Values
	masker  *credential.Masker

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu     sync.Mutex // held while agents are updated, so that the latest tools win
	agents []*belay.Agent
}

// A Status is what is known of one server.
type Status struct {
	Name string
	// Err is why it could not be reached when that was last tried, or was lost since.
	Err error
	// Protocol is the version of MCP that it speaks, and Sandbox the tier that
	// its program runs in.
	Protocol string
	Sandbox  sandbox.Tier
	// Tools are the names of its tools, as an agent has them.
	Tools []string
	// Notes name the tools that were left out and the settings that were not used.
	Notes []string
}

// Connect starts or contacts all the servers at once, and returns when each has
// listed its tools or failed. One that fails is no error: see [Client.Status].
// The context bounds only the wait. The caller must close the client.
func Connect(ctx context.Context, config Config) (*Client, error) {
	if err := checkGlobs(config.Allow); err != nil {
		return nil, fmt.Errorf("mcp: %w", err)
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	c := &Client{secrets: secretValues(config.Servers), config: config}
	c.masker = credential.NewMasker(c.secrets)
	for _, server := range config.Servers {
		p := newPeer(c, server)
		for _, other := range c.peers {
			if p.fault == nil && strings.EqualFold(other.prefix(), p.prefix()) {
				p.fault = fmt.Errorf("its tools would be named like those of %q: rename one of the two", other.Name)
			}
		}
		c.peers = append(c.peers, p)
	}

	c.life, c.end = context.WithCancel(context.Background())
	var starting sync.WaitGroup
	for _, p := range c.peers {
		starting.Add(1)
		c.workers.Go(func() {
			_, _ = p.connected(ctx) // which Status reports
			starting.Done()
			p.watch(c.life)
		})
	}
	starting.Wait()
	if ctx.Err() != nil {
		c.Close()
		return nil, ctx.Err()
	}
	return c, nil
}

// Tools returns the servers' tools as they are now. Those of a server that was
// lost stay, and a call to one connects again.
func (c *Client) Tools() (tools []*belay.Tool) {
	for _, p := range c.peers {
		p.mu.Lock()
		tools = append(tools, p.tools...)
		p.mu.Unlock()
	}
	return tools
}

// Offer returns the servers' tools as they are now, for [belay.Config.Add].
func (c *Client) Offer() belay.Offer { return belay.Offer{Tools: c.Tools()} }

// Attach is for servers that change their lists: it keeps their tools up to date in
// an agent's [belay.Config.Tools] until the client is closed, and takes over the
// names there that start with a server's. It changes no role's tools.
func (c *Client) Attach(agent *belay.Agent) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := agent.Update(c.replaceTools); err != nil {
		return err
	}
	c.agents = append(c.agents, agent)
	return nil
}

func (c *Client) replaceTools(config *belay.Config) {
	config.Tools = append(slices.DeleteFunc(config.Tools, func(t *belay.Tool) bool {
		return slices.ContainsFunc(c.peers, func(p *peer) bool { return p.fault == nil && strings.HasPrefix(t.Name, p.prefix()) })
	}), c.Tools()...)
}

func (c *Client) updateAgents() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, agent := range c.agents {
		if err := agent.Update(c.replaceTools); err != nil {
			c.config.Logger.Warn("mcp: an agent refused the changed tools", "error", err)
		}
	}
}

// Status reports on each server, in the order of [Config.Servers].
func (c *Client) Status() []Status {
	all := make([]Status, len(c.peers))
	for i, p := range c.peers {
		all[i] = p.status()
	}
	return all
}

// Close ends every connection, and returns when no process of any server is left.
// The error is always nil.
func (c *Client) Close() error {
	c.end()
	c.workers.Wait()
	return nil
}
