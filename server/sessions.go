package server

import (
	"fmt"
	"net/http"

	"github.com/belay/belay"
)

const maxIDSize = 256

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

// sessions lists those of the caller's tenant.
func (x *exchange) sessions(f belay.Filter) ([]belay.SessionInfo, error) {
	agent, err := x.config.Host.Agent(x.ctx, x.caller.Tenant)
	if err != nil {
		return nil, err
	}
	f.Tenant = x.caller.Tenant
	return agent.Sessions(x.ctx, f)
}

// info returns what a list shows of a session.
func (x *exchange) info(id string) (belay.SessionInfo, error) {
	if !isLine(id) || len(id) > maxIDSize {
		return belay.SessionInfo{}, invalid("a session's id must be one line of text, of at most %d bytes", maxIDSize)
	}
	list, err := x.sessions(belay.Filter{ID: id})
	if err != nil {
		return belay.SessionInfo{}, err
	}
	if len(list) == 0 {
		return belay.SessionInfo{}, fmt.Errorf("session %q: %w", id, belay.ErrNotFound)
	}
	return list[0], nil
}

func (x *exchange) replyInfo(status int, id string) error {
	info, err := x.info(id)
	if err != nil {
		return err
	}
	return x.reply(status, info)
}

func (x *exchange) getSession() error { return x.replyInfo(http.StatusOK, x.id()) }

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
	return x.replyInfo(http.StatusCreated, s.ID())
}
