package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
)

// A delivery is what a transport has seen of one call.
type delivery struct {
	// mayHaveRun is set unless the call never left, or was turned away with a 4xx.
	mayHaveRun atomic.Bool
	status     atomic.Int32
}

type deliveryKey struct{}

func deliveryOf(ctx context.Context) *delivery {
	if d, ok := ctx.Value(deliveryKey{}).(*delivery); ok {
		return d
	}
	return new(delivery)
}

// call sends a call a second time only if the first is known not to have run.
func (p *peer) call(ctx context.Context, tool string, args json.RawMessage) (belay.Result, error) {
	for again := false; ; again = true {
		l, err := p.connected(ctx)
		if ctx.Err() != nil {
			return belay.Result{Text: "The server was not ready in time, and the call was not sent."}, ctx.Err()
		} else if err != nil {
			return p.unavailable(err), nil
		}
		d := new(delivery)
		answer, err := l.session.CallTool(context.WithValue(ctx, deliveryKey{}, d), &sdk.CallToolParams{Name: tool, Arguments: args})
		switch {
		case err == nil:
			result := p.result(ctx, answer)
			p.refresh(ctx) // so that tools which this call added are there in the next round
			return result, nil
		case ctx.Err() != nil:
			l.suspect.Store(true)
			return belay.Result{}, ctx.Err()
		case !d.lostTouch(ctx, l):
			return p.failure(ctx, l, d, err), nil
		case again:
			return p.unavailable(l.fail(ctx, err)), nil
		}
		l.close()
	}
}

// lostTouch reports whether a call failed for want of a connection or a session,
// before the server could act on it.
func (d *delivery) lostTouch(ctx context.Context, l *link) bool {
	switch status := d.status.Load(); {
	case d.mayHaveRun.Load():
		return false
	case status == http.StatusNotFound || status == http.StatusBadRequest:
		// Either may be about the session or about the call. A ping tells which.
		return (l.session.ID() != "" || l.sse) && l.ping(ctx) != nil
	default:
		return status == 0
	}
}

func (p *peer) unavailable(err error) belay.Result {
	return belay.Result{Code: belay.CodeToolUnavailable, Text: fmt.Sprintf("The call did not run, because the MCP server %q is unavailable: %v", p.Name, p.redact(err))}
}

func (p *peer) failure(ctx context.Context, l *link, d *delivery, err error) belay.Result {
	status, refused := int(d.status.Load()), refusal(err)
	switch {
	case !d.mayHaveRun.Load() && (refused == nil || status != http.StatusBadRequest && status != http.StatusNotFound):
		return p.unavailable(l.web.statusError(status, err))
	case refused != nil:
		code := belay.CodeToolError
		if refused.Code == jsonrpc.CodeInvalidParams {
			code = belay.CodeArgumentError
		}
		return belay.Result{Code: code, Text: p.hidden.Replace(fmt.Sprintf("The server answered with error %d: %s", refused.Code, refused.Message))}
	}

	result := belay.Result{Code: belay.CodeInterrupted}
	switch {
	case l.process != nil && (l.broken() || brokenPipe(err)):
		err = l.fail(ctx, err)
		result.Process = new(l.process.job.Wait())
	case status >= 400:
		err = l.web.statusError(status, err)
	default:
		err = l.web.cause(err)
	}
	result.Text = fmt.Sprintf("The MCP server %q gave no answer that could be read: %v", p.Name, p.redact(err))
	result.Notes = []string{"The call may have run, so check its effects before you repeat it."}
	return result
}
