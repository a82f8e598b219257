package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/sandbox"
)

const (
	defaultStartTimeout = 60 * time.Second
	// An address that has never answered is tried again at growing intervals.
	firstRetry, slowestRetry = 2 * time.Second, 5 * time.Minute
	// relistPause keeps a server that announces changes without end from using a core.
	relistPause = 100 * time.Millisecond
)

var errClosed = errors.New("the client is closed")

// A peer is one server, through all the connections that are made to it.
type peer struct {
	Server
	client *Client
	hidden *strings.Replacer

	// turn is a lock that can be given up on. Whoever connects or lists holds it.
	turn chan struct{}
	// stale is set, and wake signalled, when the server says that its tools have changed.
	stale atomic.Bool
	wake  chan struct{}

	mu       sync.Mutex
	link     *link // nil while there is no connection
	err      error
	protocol string
	tier     sandbox.Tier
	tools    []*belay.Tool
	leftOut  []string
}

func newPeer(c *Client, s Server) *peer {
	s.fault = s.check()
	s.StartTimeout = cmp.Or(s.StartTimeout, defaultStartTimeout)
	return &peer{Server: s, client: c, hidden: s.redactor(), turn: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
}

func (p *peer) status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := Status{Name: p.Name, Err: p.err, Protocol: p.protocol, Sandbox: p.tier, Notes: slices.Concat(p.notes, p.leftOut)}
	for _, t := range p.tools {
		s.Tools = append(s.Tools, t.Name)
	}
	return s
}

// redact does not wrap, since the cause would still hold the secrets.
func (p *peer) redact(err error) error {
	return errors.New(clip.Middle(p.hidden.Replace(err.Error()), 4<<10))
}

// connected returns a live connection whose tools are listed, making one if need be.
func (p *peer) connected(ctx context.Context) (*link, error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if p.client.life.Err() != nil {
		return nil, errClosed
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.client.life, func() { cancel(errClosed) })()

	if l := p.current(); l != nil && l.usable(ctx) {
		p.relist(ctx, l)
		return l, nil
	} else if l != nil {
		l.close() // and wait: the next process may need a port or a lock of this one's
	}
	l, err := p.connect(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.link, p.err = l, nil; err != nil {
		p.err = p.redact(err)
		return nil, p.err
	}
	p.protocol, p.tier = l.session.InitializeResult().ProtocolVersion, l.tier()
	p.client.workers.Go(func() { p.mourn(l) })
	return l, nil
}

func (p *peer) current() *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.link
}

func (p *peer) connect(ctx context.Context) (*link, error) {
	if p.fault != nil {
		return nil, p.fault
	}
	ctx, cancel := p.limitStart(ctx)
	defer cancel()
	l, err := p.dial(ctx)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) { // before the program had even started
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, err
	}
	p.stale.Store(false)
	if err := p.list(ctx, l); err != nil {
		return nil, fmt.Errorf("it did not list its tools: %w", l.fail(ctx, err))
	}
	return l, nil
}

func (p *peer) limitStart(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.StartTimeout, fmt.Errorf("no answer within its start timeout of %v", p.StartTimeout))
}

// mourn reports a connection that ends by itself, and clears up after it.
func (p *peer) mourn(l *link) {
	err := l.session.Wait()
	if l.closing.Load() {
		return
	}
	err = p.redact(l.fail(context.Background(), err))
	p.client.config.Logger.Warn("mcp: a server was lost, and the next call to it connects again", "server", p.Name, "error", err)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.link == l {
		p.err = err
	}
}

// toolsChanged must not block: it is called by the reader of the connection.
func (p *peer) toolsChanged() {
	p.stale.Store(true)
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// refresh takes up a change that the server has announced. It starts nothing.
func (p *peer) refresh(ctx context.Context) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
		if l := p.current(); l != nil && !l.closing.Load() {
			p.relist(ctx, l)
		}
	case <-ctx.Done():
	}
}

// relist keeps the old tools where the new cannot be had. The caller has the turn.
func (p *peer) relist(ctx context.Context, l *link) {
	if !p.stale.Swap(false) {
		return
	}
	limited, cancel := p.limitStart(ctx)
	defer cancel()
	if err := p.list(limited, l); ctx.Err() != nil {
		p.toolsChanged()
	} else if err != nil {
		p.client.config.Logger.Warn("mcp: a server did not list its changed tools", "server", p.Name, "error", p.redact(err))
	}
}

func (p *peer) list(ctx context.Context, l *link) error {
	listed, err := l.listTools(ctx)
	if err != nil {
		return err
	}
	tools, leftOut, err := p.adapt(ctx, listed)
	if err != nil {
		return err
	}
	p.mu.Lock()
	same := slices.EqualFunc(p.tools, tools, func(a, b *belay.Tool) bool {
		return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Schema, b.Schema) &&
			a.ReadOnly == b.ReadOnly && a.Repeatable == b.Repeatable
	})
	p.tools, p.leftOut = tools, leftOut
	p.mu.Unlock()
	if !same {
		p.client.updateAgents()
	}
	return nil
}

// watch follows the server's changes until the client is closed, and then hangs up.
func (p *peer) watch(life context.Context) {
	for pause := firstRetry; life.Err() == nil; pause = min(2*pause, slowestRetry) {
		// With no tools there is no next call, on which to connect again.
		var retry <-chan time.Time
		if p.URL != "" && p.fault == nil && p.status().Protocol == "" {
			retry = time.After(pause)
		}
		select {
		case <-life.Done():
		case <-retry:
			_, _ = p.connected(life) // which Status reports
		case <-p.wake:
			p.refresh(life)
			select {
			case <-life.Done():
			case <-time.After(relistPause):
			}
		}
	}
	p.turn <- struct{}{}
	defer func() { <-p.turn }()
	if l := p.current(); l != nil {
		l.close()
	}
}
