package server

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"sync"

	"github.com/belay/belay"
)

// This file decides which of its tenant's sessions a caller reaches.

func (x *exchange) allowsOthers(caller belay.Caller) bool {
	return x.config.AllowOthers != nil && x.config.AllowOthers(x.r, caller)
}

// errNotYours reads as an unknown session does, so a client cannot tell the two apart.
var errNotYours = fmt.Errorf("%w", belay.ErrNotFound)

// find returns a session that the caller reaches. A child goes with the session at
// the top, whoever sent the turn that made it.
func (x *exchange) find(caller belay.Caller, id string) (belay.SessionInfo, error) {
	info, err := x.info(id)
	if err != nil || x.allowsOthers(caller) {
		return info, err
	}
	top := info
	for top.Parent != "" && err == nil {
		top, err = x.info(top.Parent)
	}
	if errors.Is(err, belay.ErrNotFound) || err == nil && top.User != caller.User {
		err = fmt.Errorf("session %q: %w", id, errNotYours)
	}
	return info, err
}

// checkSession admits a request to the session that its path names.
func (x *exchange) checkSession() error {
	info, err := x.find(x.caller, x.id())
	if err != nil || info.Parent == "" || x.r.Method == http.MethodGet || x.r.Method == http.MethodHead {
		return err
	}
	return childRefusal(info)
}

// childRefusal is for a write to a child, which only its parent's tool call drives. The parent
// would miss a decision made in the child, and would do a deleted child's work again.
func childRefusal(info belay.SessionInfo) error {
	return refuse(http.StatusConflict, "child", "session %q is a child, and can only be read: send this to its parent, %q", info.ID, info.Parent)
}

// childID matches the ids that Belay derives for children. Whoever made such a session
// first would own another user's child.
var childID = regexp.MustCompile(`^child-[0-9a-f]{20}$`)

// reserve admits a write that makes its session if that is new. Until release is called, no
// other request can make it, so of two users who choose one id only the first gets it.
func (x *exchange) reserve(id string) (isNew bool, release func(), err error) {
	release = x.creating.lock(belay.SessionKey{Tenant: x.caller.Tenant, ID: id})
	info, err := x.find(x.caller, id)
	switch {
	case errors.Is(err, errNotYours):
		err = notFound("you have no session %q, and that id is taken: choose another", id)
	case err == nil && info.Parent != "":
		err = childRefusal(info)
	case !errors.Is(err, belay.ErrNotFound):
	case id == "." || id == "..":
		err = invalid("no URL could name a session with the id %q", id)
	case childID.MatchString(id):
		err = invalid("ids such as %q are kept for child sessions: choose another", id)
	default:
		return true, release, nil
	}
	release()
	return false, func() {}, err
}

// sessions lists those that the caller reaches.
func (x *exchange) sessions(f belay.Filter) ([]belay.SessionInfo, error) {
	agent, err := x.config.Host.Agent(x.ctx, x.caller.Tenant)
	if err != nil {
		return nil, err
	}
	f.Tenant = x.caller.Tenant
	switch {
	case x.allowsOthers(x.caller):
	case f.Parent != "":
		if _, err := x.find(x.caller, f.Parent); errors.Is(err, belay.ErrNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	case f.User != "" && f.User != x.caller.User:
		return nil, nil
	case x.caller.User == "":
		return x.unnamedSessions(agent, f)
	default:
		f.User = x.caller.User
	}
	return agent.Sessions(x.ctx, f)
}

// unnamedSessions lists the sessions that have no user. In a filter, no user means any.
func (x *exchange) unnamedSessions(agent *belay.Agent, f belay.Filter) ([]belay.SessionInfo, error) {
	var list []belay.SessionInfo
	limit := f.Limit
	f.Limit = max(limit, defaultPageSize)
	for {
		page, err := agent.Sessions(x.ctx, f)
		for _, info := range page {
			if info.User == "" && len(list) < limit {
				list = append(list, info)
			}
		}
		if err != nil || len(list) == limit || len(page) < f.Limit {
			return list, err
		}
		f.After = &page[len(page)-1]
	}
}

// sessionLocks has a lock for each session, for as long as it is held.
type sessionLocks struct {
	held sync.Map // of chan struct{}, which is closed on release
}

func (l *sessionLocks) lock(key belay.SessionKey) (unlock func()) {
	mine := make(chan struct{})
	for {
		theirs, taken := l.held.LoadOrStore(key, mine)
		if !taken {
			return func() { l.held.Delete(key); close(mine) }
		}
		<-theirs.(chan struct{})
	}
}
