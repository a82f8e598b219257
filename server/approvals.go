package server

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay"
)

// listApprovals returns one round's calls as a single page. With several, settling
// the first would shift the second.
func (x *exchange) listApprovals() error {
	s, err := x.session(x.id())
	if err != nil {
		return err
	}
	waiting, err := s.Waiting(x.ctx)
	if err != nil {
		return err
	}
	p := newPage[belay.Approval]()
	p.Data = append(p.Data, waiting...)
	return x.reply(http.StatusOK, p)
}

// listAllApprovals is [belay.Agent.Waiting] in pages. A page never divides a
// session's calls, and reads no more logs than the longest list has sessions.
func (x *exchange) listAllApprovals() error {
	limit, err := x.limit()
	if err != nil {
		return err
	}
	after, err := parseSessionCursor(x.query("cursor"), x.caller.Tenant)
	if err != nil {
		return err
	}
	candidates, err := x.unsuccessful(after, maxPageSize+1)
	if err != nil {
		return err
	}
	p := newPage[belay.Approval]()
	for i, info := range candidates {
		if len(p.Data) >= limit || i == maxPageSize {
			p.Next = sessionCursor(candidates[i-1])
			break
		}
		s, err := x.session(info.ID)
		if err != nil {
			return err
		}
		waiting, err := s.Waiting(x.ctx)
		if err != nil && !errors.Is(err, belay.ErrNotFound) {
			return err
		}
		p.Data = append(p.Data, waiting...)
	}
	return x.reply(http.StatusOK, p)
}

// unsuccessful returns a page of the sessions in which a call can be waiting, newest first.
func (x *exchange) unsuccessful(after *belay.SessionInfo, limit int) ([]belay.SessionInfo, error) {
	var all []belay.SessionInfo
	// A run can be going on, or have been stopped, while someone is being asked. It
	// can also start or end between two of these lists, so the running are listed on
	// both sides of the rest.
	for _, status := range []belay.RunStatus{belay.RunUnfinished, belay.RunWaiting, belay.RunInterrupted, belay.RunFailed, belay.RunUnfinished} {
		list, err := x.sessions(belay.Filter{TopLevel: true, Status: status, After: after, Limit: limit})
		if err != nil {
			return nil, err
		}
		all = append(all, list...)
	}
	slices.SortFunc(all, func(a, b belay.SessionInfo) int {
		return cmp.Or(b.Created.Compare(a.Created), strings.Compare(b.ID, a.ID))
	})
	all = slices.CompactFunc(all, func(a, b belay.SessionInfo) bool { return a.ID == b.ID })
	return all[:min(limit, len(all))], nil
}

func (x *exchange) settle() error {
	// Who decides comes from the caller, so the body has no field for it.
	var d belay.Decision
	var approved *bool
	if err := x.decode(fields{
		{"call_id", &d.CallID}, {"digest", &d.Digest}, {"approved", &approved}, {"always", &d.Always}, {"reason", (*longText)(&d.Reason)},
	}); err != nil {
		return err
	}
	if d.CallID == "" || approved == nil {
		return invalid("call_id and approved are needed")
	}
	d.Approved = *approved
	err := x.config.Host.Settle(x.ctx, x.caller, x.id(), d)
	if x.key == "" || !errors.Is(err, belay.ErrSettled) {
		return x.done(err)
	}
	// A call is settled once whatever the key, which only has a repeat answered as the first was.
	earlier, readErr := x.lastEvent(x.id(), func(e belay.Event) bool {
		was := e.Decision
		return was != nil && was.CallID == d.CallID && was.By == x.caller.User && was.Approved == d.Approved && was.Always == d.Always &&
			(d.Digest == "" || was.Digest == d.Digest)
	})
	if earlier == nil {
		return cmp.Or(readErr, err)
	}
	return x.done(nil)
}
