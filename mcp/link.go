package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/mcp/internal/lines"
	"github.com/belay/belay/sandbox"
)

// MCP has two eras. The older opens with initialize, and the newer has no
// handshake, but can be asked what it speaks with server/discover.
const (
	lastOldProtocol  = "2025-11-25"
	firstNewProtocol = "2026-07-28"
)

const maxPages = lines.MaxTools

// A link is one connection to a server, by a process or over HTTP.
type link struct {
	session *sdk.ClientSession
	process *process
	web     *web
	sse     bool
	// patience is how long a server may take over a question that needs no work.
	patience time.Duration

	// suspect is set by a call that got no answer in time.
	suspect atomic.Bool
	closing atomic.Bool
	once    sync.Once
}

// dial finds the era and the transport that the server speaks.
func (p *peer) dial(ctx context.Context) (*link, error) {
	if p.URL != "" {
		return p.dialWeb(ctx)
	}
	// Old programs meet an unknown first request by exiting or by falling silent for
	// good, and silence cannot be told from a slow start. New ones refuse the old
	// handshake at once. So that goes first.
	var first error
	for _, protocol := range []string{lastOldProtocol, firstNewProtocol} {
		process, err := p.start(ctx)
		if err != nil {
			return nil, err
		}
		l := &link{process: process}
		if err = p.greet(ctx, l, process, protocol); err == nil {
			return l, nil
		} else if first == nil {
			first = err
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil, first
}

// greet opens the link's session, or closes the link.
func (p *peer) greet(ctx context.Context, l *link, transport sdk.Transport, protocol string) (err error) {
	l.patience = min(5*time.Second, p.StartTimeout/2)
	client := sdk.NewClient(implementation(), &sdk.ClientOptions{
		// Not even roots: a server that is told of some drops the folders in its arguments.
		Capabilities:           &sdk.ClientCapabilities{},
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { p.toolsChanged() },
	})
	if l.web != nil {
		client.AddSendingMiddleware(l.limitProbe)
		// Parts of the SDK's handshake do not heed its context.
		defer context.AfterFunc(ctx, l.web.abort)()
	}
	if l.session, err = client.Connect(ctx, transport, &sdk.ClientSessionOptions{ProtocolVersion: protocol}); err != nil {
		return l.fail(ctx, err)
	}
	return nil
}

// limitProbe makes silence an error, on which the SDK tries the old handshake.
func (l *link) limitProbe(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		if method == "server/discover" {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, l.patience)
			defer cancel()
		}
		return next(ctx, method, request)
	}
}

func implementation() *sdk.Implementation {
	const module = "github.com/belay/belay"
	self := &sdk.Implementation{Name: "belay", Version: "(devel)"}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				self.Version = m.Version
			}
		}
	}
	return self
}

func (l *link) tier() sandbox.Tier {
	if l.process == nil {
		return ""
	}
	return l.process.tier
}

// broken reports whether the link is known to carry nothing more.
func (l *link) broken() bool {
	return l.closing.Load() || l.process != nil && l.process.Err() != nil
}

// usable also finds a server that is stuck in a call which was given up on.
func (l *link) usable(ctx context.Context) bool {
	if l.broken() {
		return false
	}
	if !l.suspect.Swap(false) {
		return true
	}
	// A refusal is a sign of life too, and the new era has no ping.
	err := l.ping(ctx)
	if ctx.Err() != nil {
		l.suspect.Store(true)
		return true
	}
	return err == nil || refusal(err) != nil
}

func (l *link) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.patience)
	defer cancel()
	return l.session.Ping(ctx, nil)
}

// refusal returns the error with which the server itself answered, if it did.
func refusal(err error) *jsonrpc.Error {
	const rejectedByTransport = -32005 // the SDK's own
	if e, ok := errors.AsType[*jsonrpc.Error](err); ok && (e.Code != rejectedByTransport || e.Message != "rejected by transport") {
		return e
	}
	return nil
}

func (l *link) listTools(ctx context.Context) (tools []*sdk.Tool, err error) {
	ctx, params := context.WithValue(ctx, listingKey{}, true), new(sdk.ListToolsParams)
	var all lines.Meter // the pages together have the limits of one message
	for range maxPages {
		page, err := l.session.ListTools(ctx, params)
		if e := refusal(err); e != nil && e.Code == jsonrpc.CodeMethodNotFound {
			return nil, nil // it has only prompts or resources
		} else if err != nil {
			return nil, err
		}
		tools = append(tools, page.Tools...)
		if len(tools) > lines.MaxTools {
			break
		}
		encoded, _ := jsonx.Marshal(page) // what was decoded encodes
		if _, err := all.Add(encoded); err != nil {
			return nil, fmt.Errorf("its pages count as one message, and %w", err)
		}
		if page.NextCursor == "" {
			return tools, nil
		}
		params = &sdk.ListToolsParams{Cursor: page.NextCursor}
	}
	return nil, lines.ErrTooManyTools
}

// fail closes the link, and returns the most telling account of what went wrong.
func (l *link) fail(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if l.process != nil {
		l.close()
		return l.process.explain(err)
	}
	err = l.web.explain(err)
	l.close()
	return err
}

// plain drops the address from an error of net/http, and the SDK's wrapping with it.
func plain(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	} else if err == nil {
		return errors.New("it closed the connection")
	}
	return err
}

// close returns, to every caller, once all that the link holds is released.
func (l *link) close() {
	l.closing.Store(true)
	l.once.Do(func() {
		if l.process != nil {
			l.process.stop() // first, since the session waits for the calls in progress
		} else {
			defer l.web.close()
			defer time.AfterFunc(grace, l.web.abort).Stop()
		}
		if l.session != nil {
			_ = l.session.Close()
		}
	})
}
