package changes

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay"
)

// A span is one run's work, from its first call with effects to its end.
type span struct {
	id int64
	// call is that first call, by which the log says whose turn this is.
	call      string
	workspace string
	began     time.Time
	state     spanState
	// problem says why the changes are not known.
	problem string
	changes []change
}

type spanState string

const (
	open   spanState = "open" // its run is going on, or has crashed
	closed spanState = "closed"
	undone spanState = "undone"
)

// An interval is a time in which a call was running.
type interval struct{ from, to time.Time }

// slack allows for a file system's coarse clock, and for the time between two signs of life.
const slack = 500 * time.Millisecond

// measure sets the changes of an open span from the workspace as it is now.
func (db *database) measure(ctx context.Context, s *span, busy ...interval) error {
	before, err := db.tree(s.id)
	if err != nil {
		return err
	}
	after, err := db.look(ctx, s.workspace, nil, before) // what is hidden was ignored before
	if problem, ok := errors.AsType[treeError](err); ok {
		s.problem = string(problem)
		return nil
	} else if err != nil {
		return err
	}
	s.changes = compare(before, after, func(t time.Time) bool {
		return slices.ContainsFunc(busy, func(i interval) bool { return t.After(i.from.Add(-slack)) && t.Before(i.to.Add(slack)) })
	})
	return nil
}

// recover closes what a crash left open. The caller holds the session's claim.
func (s shelf) recover(ctx context.Context, db *database, key belay.SessionKey) error {
	spans, err := db.spans(key.ID)
	for _, span := range spans {
		if err == nil && span.state == open {
			if err = db.measure(ctx, span, interval{span.began, s.lastAlive(key)}); err == nil {
				err = db.closeSpan(span)
			}
		}
	}
	return err
}
