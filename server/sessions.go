package server

import (
	"context"
	"net/http"

	"github.com/belay/belay"
)

func (x *exchange) listSessions() error {
	f := belay.Filter{Status: belay.RunStatus(x.query("status")), User: x.query("user"), Parent: x.query("parent")}
	f.TopLevel = f.Parent == ""
	switch f.Status {
	case "", belay.RunSuccess, belay.RunFailed, belay.RunWaiting, belay.RunInterrupted, belay.RunUnfinished:
	default:
		return invalid("status must be success, failed, waiting, interrupted or unfinished")
	}
	if !isLine(f.User) || !isLine(f.Parent) {
		return invalid("user and parent must each be one line of text")
	}
	limit, err := x.limit()
	if err != nil {
		return err
	}
	if f.After, err = parseSessionCursor(x.query("cursor"), x.caller.Tenant); err != nil {
		return err
	}
	f.Limit = limit + 1
	list, err := x.sessions(f)
	if err != nil {
		return err
	}
	p := newPage[belay.SessionInfo]()
	if len(list) > limit {
		list, p.Next = list[:limit], sessionCursor(list[limit-1])
	}
	p.Data = append(p.Data, list...)
	return x.reply(http.StatusOK, p)
}

// sessions is the only way from a request to a list, and so to a tenant.
func (x *exchange) sessions(f belay.Filter) ([]belay.SessionInfo, error) {
	agent, err := x.config.Host.Agent(x.ctx, x.caller.Tenant)
	if err != nil {
		return nil, err
	}
	f.Tenant = x.caller.Tenant
	return agent.Sessions(x.ctx, f)
}

// firstEvent fails with [belay.ErrNotFound] where there is no such session.
func firstEvent(ctx context.Context, s *belay.Session) (first belay.Event, err error) {
	for first, err = range s.Events(ctx, 0) {
		break
	}
	return first, err
}

// existing returns the request's session, if it has been made.
func (x *exchange) existing() (*belay.Session, error) {
	s, err := x.session()
	if err == nil {
		_, err = firstEvent(x.ctx, s)
	}
	return s, err
}

// replyInfo answers with what a list shows of a session.
func (x *exchange) replyInfo(status int, s *belay.Session) error {
	first, err := firstEvent(x.ctx, s)
	if err != nil {
		return err
	}
	// No id sorts between this one and the session's own.
	before := belay.SessionInfo{SessionKey: belay.SessionKey{Tenant: x.caller.Tenant, ID: s.ID() + "\x01"}, Created: first.Time}
	list, err := x.sessions(belay.Filter{After: &before, Limit: 1})
	if err != nil {
		return err
	}
	if len(list) == 0 || list[0].ID != s.ID() {
		return notFound("session %q was deleted", s.ID())
	}
	return x.reply(status, list[0])
}

func (x *exchange) getSession() error {
	s, err := x.session()
	if err != nil {
		return err
	}
	return x.replyInfo(http.StatusOK, s)
}

func (x *exchange) deleteSession() error {
	s, err := x.session()
	if err != nil {
		return err
	}
	return x.done(s.Delete(x.ctx))
}

func (x *exchange) fork() error {
	var body struct {
		ID string `json:"id"`
	}
	if err := x.decode(&body); err != nil {
		return err
	}
	if body.ID == "." || body.ID == ".." {
		return invalid("no URL could name a session with the id %q", body.ID)
	}
	s, err := x.session()
	if err == nil {
		s, err = s.Fork(x.ctx, body.ID)
	}
	if err != nil {
		return err
	}
	return x.replyInfo(http.StatusCreated, s)
}
