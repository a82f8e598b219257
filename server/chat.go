package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
)

// sessionHeader names the session that a chat completion ran in.
const sessionHeader = "Belay-Session"

// complete answers a chat completion with one turn, in a session of its own: a
// front end sends the whole history each time, and may have edited any of it.
func (x *exchange) complete() error {
	body := x.takeBody()
	c, err := parseChat(body)
	if err != nil {
		return err
	}
	s, err := x.openStream(c.stream)
	if err != nil {
		return err
	}
	defer s.close()

	agent, err := x.config.Host.Agent(x.ctx, x.caller.Tenant)
	if err != nil {
		return err
	}
	config := agent.Config()
	hooks := slices.Concat(config.Hooks, config.Roles[x.caller.Role].Hooks)
	// Input hooks see no assistant's message, so a client could pass them by calling its text one.
	if slices.ContainsFunc(hooks, func(h belay.Hook) bool { return h.Input != nil }) {
		if err := c.quoteHistory(); err != nil {
			return err
		}
	}
	// An id is stored, so it must not confirm a guess at text that a hook has taken out.
	mayRedact := slices.ContainsFunc(hooks, func(h belay.Hook) bool { return h.Input != nil || h.Text != nil })

	id := "chatcmpl-" + strings.ToLower(rand.Text())
	var run *chatRun
	if x.key != "" {
		if mayRedact {
			body = nil // the turn refuses another prompt under its key
		}
		id = fmt.Sprintf("chatcmpl-%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q %x", x.caller.User, x.key, sha256.Sum256(body))))
		c.input.Key = id
	} else if run, err = x.joinChat(body, mayRedact); err != nil {
		return err
	}
	var awaitRetry func()
	if run != nil {
		id, c.input.Key = run.id, run.id
		defer func() { x.retries.leave(run, awaitRetry) }()
	}
	// With its answer's form fixed, a client cannot use the text of earlier rounds.
	reply := &chatReply{stream: s, id: id, created: time.Now().Unix(), live: c.stream && c.input.Schema == nil, includeUsage: c.includeUsage}
	started, err := x.startChat(agent, id, c)
	if err != nil {
		return err
	}
	x.w.Header().Set(sessionHeader, id)

	outcome, err := x.awaitChat(reply, started)
	switch {
	case err == nil && outcome.Status == belay.RunSuccess:
		return reply.finish(outcome)
	case err == nil:
		err = runFailure(id, outcome)
	case errors.Is(err, host.ErrDraining) && x.key == "":
		err = refuse(http.StatusServiceUnavailable, "draining", "the server is shutting down: the run goes on later, in session %s", id)
	case run != nil && !s.begun && x.ctx.Err() != nil:
		// A timeout and a stop button look the same, until a retry comes or does not.
		awaitRetry = func() { x.stopChat(id) }
	case x.key == "":
		// Hanging up is how a front end's stop button works, and without a key nobody can come back for the answer.
		x.stopChat(id)
	}
	return reply.fail(err)
}

func (x *exchange) stopChat(id string) {
	if err := x.config.Host.Interrupt(context.WithoutCancel(x.ctx), x.caller, id); err != nil && !errors.Is(err, belay.ErrIdle) {
		x.config.Logger.Warn("a run that lost its client could not be stopped", "session", id, "error", err)
	}
}

func (x *exchange) startChat(agent *belay.Agent, id string, c *chat) (host.Started, error) {
	// This also keeps a repeated request from storing its history beside the first's.
	isNew, release, err := x.reserve(id)
	if err != nil {
		return host.Started{}, err
	}
	defer release()
	s := agent.Session(id).As(x.caller)
	if isNew {
		err = s.Seed(x.ctx, c.history...)
	}
	if err != nil {
		return host.Started{}, err
	}
	// If a hang-up ended the wait, the turn could start with nobody to stop it.
	ctx := context.WithoutCancel(x.ctx)
	started, err := x.config.Host.Send(ctx, x.caller, id, c.input)
	if err != nil && isNew {
		_ = s.Delete(ctx) // there may be nothing to delete
	}
	return started, err
}

// awaitChat relays a run until it ends.
func (x *exchange) awaitChat(reply *chatReply, started host.Started) (*belay.Outcome, error) {
	after, err := x.lastRun(started)
	if err != nil {
		return nil, err
	}
	for e, err := range reply.follow(started.Session, after) {
		if err != nil {
			return nil, err
		}
		if e.Outcome != nil {
			return e.Outcome, nil
		}
		reply.relay(e)
	}
	return nil, host.ErrDraining
}

// lastRun returns where to follow a turn from. A repeated one may have had runs
// whose outcomes no longer hold.
func (x *exchange) lastRun(started host.Started) (after int64, err error) {
	after = started.After
	if !started.Repeated {
		return after, nil
	}
	s, err := x.session(started.Session)
	if err != nil {
		return 0, err
	}
	waiting, err := s.Waiting(x.ctx)
	if err != nil {
		return 0, err
	}
	for e, err := range s.Events(x.ctx, after) {
		if err != nil {
			return 0, err
		}
		// Once nothing waits, a run is bound to follow the last decision.
		if e.Type == belay.EventRunStarted || e.Type == belay.EventApprovalSettled && len(waiting) == 0 {
			after = e.Seq
		}
	}
	return after, nil
}

func runFailure(session string, o *belay.Outcome) error {
	if o.Status == belay.RunWaiting {
		return refuse(http.StatusConflict, "waiting", "the agent needs approval to go on: settle it in the console, where session %s will have the answer", session)
	}
	status := http.StatusBadGateway
	switch o.ErrorCode {
	case belay.InputInvalid, belay.ContextOverflow, belay.ContentFiltered:
		status = http.StatusBadRequest
	case belay.ControlInterrupted:
		status = http.StatusConflict
	case belay.ProviderRateLimited:
		status = http.StatusTooManyRequests
	}
	return refuse(status, string(o.ErrorCode), "%s", o.Reason)
}
