package belay

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// This file treats sessions as wholes: it lists and deletes them.

// Delete removes the session, its children, and the blobs that nothing else
// refers to. It fails with [ErrBusy] while any of them is running.
func (s *Session) Delete(ctx context.Context) error {
	if s.err != nil {
		return s.err
	}
	claim, err := s.store.Claim(ctx, s.key, false)
	if err != nil {
		return s.wrap(err)
	}
	defer claim.Release()
	// The log is not folded, so that a damaged session can be deleted too.
	missing := s.wrap(ErrNotFound)
	for _, err := range s.store.Read(ctx, s.key, 0) {
		if err != nil {
			return s.wrap(err)
		}
		missing = nil
		break
	}
	// Children go first: after a crash in between, the parent still leads to the rest.
	children, err := s.store.List(ctx, Filter{Tenant: s.key.Tenant, Parent: s.key.ID})
	if err != nil {
		return s.wrap(err)
	}
	for _, child := range children {
		if err := s.sibling(child.ID).Delete(ctx); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	if err := s.store.Delete(ctx, s.key); err != nil {
		return s.wrap(err)
	}
	return missing
}

// Info describes the session without reading its log.
func (s *Session) Info(ctx context.Context) (SessionInfo, error) {
	if s.err != nil {
		return SessionInfo{}, s.err
	}
	list, err := s.store.List(ctx, Filter{Tenant: s.key.Tenant, ID: s.key.ID})
	if err != nil || len(list) == 0 {
		return SessionInfo{}, s.wrap(cmp.Or(err, ErrNotFound))
	}
	return list[0], nil
}

// Sessions lists stored sessions, newest first.
func (a *Agent) Sessions(ctx context.Context, f Filter) ([]SessionInfo, error) {
	return a.config().Store.List(ctx, f)
}

// DeleteSessions deletes the sessions that f selects, as [Session.Delete] does,
// and returns them. It goes on past one that is running, and reports it. A child
// goes only with its parent, which would otherwise do the child's work again.
//
// A filter that selects every session, as one whose User was left empty does, is
// refused unless it sets [Filter.All].
func (a *Agent) DeleteSessions(ctx context.Context, f Filter) ([]SessionInfo, error) {
	if !f.All && !f.hasCondition() {
		return nil, invalidInput("the filter selects every session, so none was deleted: " +
			"give it an ID, a User, a Parent, a Status or an UpdatedBefore in the past, or set All to delete them all")
	}
	f.TopLevel = f.Parent == ""
	list, err := a.Sessions(ctx, f)
	var deleted []SessionInfo
	for _, info := range list {
		if e := a.session(info).Delete(ctx); e == nil || errors.Is(e, ErrNotFound) {
			deleted = append(deleted, info)
		} else {
			err = errors.Join(err, e)
		}
	}
	return deleted, err
}

// hasCondition reports whether f can spare a session of its tenant. Paging does
// not count, and nor does a time to come, which is an age with the wrong sign.
func (f Filter) hasCondition() bool {
	byAge := !f.UpdatedBefore.IsZero() && !f.UpdatedBefore.After(time.Now())
	return f.ID != "" || f.User != "" || f.Parent != "" || f.Status != "" || byAge
}

func (a *Agent) session(info SessionInfo) *Session {
	return a.Session(info.ID).As(Caller{Tenant: info.Tenant})
}
