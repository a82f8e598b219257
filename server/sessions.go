package server

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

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

// info returns what a list shows of a session.
func (x *exchange) info(id string) (belay.SessionInfo, error) {
	s, err := x.session(id)
	if err != nil {
		return belay.SessionInfo{}, err
	}
	return s.Info(x.ctx)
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
	s, err := x.session(x.id())
	if err != nil {
		return err
	}
	return x.done(x.onceReleased(s, func() error { return s.Delete(x.ctx) }))
}

// onceReleased retries f briefly: a client sees a run's outcome a moment before the claim is released.
func (x *exchange) onceReleased(s *belay.Session, f func() error) error {
	for wait := time.Millisecond; ; wait *= 2 {
		err := f()
		if !errors.Is(err, belay.ErrBusy) || wait > time.Second {
			return err
		}
		if info, infoErr := s.Info(x.ctx); infoErr != nil || info.Status == belay.RunUnfinished {
			return err
		}
		time.Sleep(wait)
	}
}

func (x *exchange) fork() error {
	var id string
	if err := x.decode(fields{{"id", &id}}); err != nil {
		return err
	}
	switch {
	case id != "":
	case x.key != "":
		id = fmt.Sprintf("%.10x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", x.caller.User, x.id(), x.key)))
	default:
		id = strings.ToLower(rand.Text()[:12])
	}
	isNew, release, err := x.reserve(id)
	if err != nil {
		return err
	}
	defer release()
	repeated := false
	if !isNew && x.key != "" {
		if repeated, err = x.isFork(id, x.id()); err != nil {
			return err
		}
	}
	s, err := x.session(x.id())
	switch {
	case err != nil || repeated:
	case x.config.Files != nil && isNew:
		err = x.config.Files.Fork(x.ctx, s, id)
	default:
		_, err = s.Fork(x.ctx, id)
	}
	if err != nil {
		return err
	}
	return x.replyInfo(http.StatusCreated, id)
}

func (x *exchange) isFork(id, source string) (bool, error) {
	e, err := x.lastEvent(id, func(e belay.Event) bool { return e.Type == belay.EventForked })
	if e == nil {
		return false, err
	}
	var point struct{ From string }
	err = json.Unmarshal(e.Data, &point)
	return point.From == source, err
}

// lastEvent returns nil if none of a session's events matches.
func (x *exchange) lastEvent(id string, matches func(belay.Event) bool) (last *belay.Event, _ error) {
	s, err := x.session(id)
	if err != nil {
		return nil, err
	}
	for e, err := range s.Events(x.ctx, 0) {
		if err != nil {
			return nil, err
		}
		if matches(e) {
			last = &e
		}
	}
	return last, nil
}
