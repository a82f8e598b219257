package server

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay"
)

type approval struct {
	Session string `json:"session"`
	belay.Approval
}

func (x *exchange) waiting(id string) ([]approval, error) {
	s, err := x.config.Host.Session(x.ctx, x.caller, id)
	if err != nil {
		return nil, err
	}
	waiting, err := s.Waiting(x.ctx)
	list := make([]approval, len(waiting))
	for i, a := range waiting {
		list[i] = approval{id, a}
	}
	return list, err
}

func (x *exchange) listApprovals() error {
	list, err := x.waiting(x.id())
	if err != nil {
		return err
	}
	return replyPage(x, list)
}

// listAllApprovals is [belay.Agent.Waiting] in pages. A page holds the calls of
// up to limit sessions, which bounds the logs that it reads.
func (x *exchange) listAllApprovals() error {
	left, err := x.limit()
	if err != nil {
		return err
	}
	// A run can be going on, or have been stopped, while someone is being asked.
	statuses := []belay.RunStatus{belay.RunWaiting, belay.RunUnfinished, belay.RunInterrupted, belay.RunFailed}
	f := belay.Filter{TopLevel: true}
	if cursor := x.query("cursor"); cursor != "" {
		status, place, _ := strings.Cut(cursor, ".")
		at := slices.Index(statuses, belay.RunStatus(status))
		if f.After, err = parseSessionCursor(place, x.caller.Tenant); err != nil || at < 0 {
			return badCursor()
		}
		statuses = statuses[at:]
	}
	p := newPage[approval]()
	for _, f.Status = range statuses {
		f.Limit = left
		list, err := x.sessions(f)
		if err != nil {
			return err
		}
		for _, info := range list {
			waiting, err := x.waiting(info.ID)
			if err != nil && !errors.Is(err, belay.ErrNotFound) {
				return err
			}
			p.Data = append(p.Data, waiting...)
		}
		if left -= len(list); left == 0 {
			p.Next = string(f.Status) + "." + sessionCursor(list[len(list)-1])
			break
		}
		f.After = nil
	}
	return x.reply(http.StatusOK, p)
}

func (x *exchange) settle() error {
	// Who decides comes from the caller, so the body has no field for it.
	var body struct {
		CallID   string `json:"call_id"`
		Digest   string `json:"digest"`
		Approved *bool  `json:"approved"`
		Always   bool   `json:"always"`
		Reason   string `json:"reason"`
	}
	if err := x.decode(&body); err != nil {
		return err
	}
	if body.CallID == "" || body.Approved == nil {
		return invalid("call_id and approved are needed")
	}
	d := belay.Decision{CallID: body.CallID, Digest: body.Digest, Approved: *body.Approved, Always: body.Always, Reason: body.Reason}
	return x.done(x.config.Host.Settle(x.ctx, x.caller, x.id(), d))
}
