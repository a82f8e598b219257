package changes

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay"
)

// A span is one run's work, from its first call with effects to its end.
type span struct {
	id int64
	// call is that first call, by which the log says whose turn this is.
	call      string
	workspace string
	// began is when it was opened, or if it is undone, when that was.
	began time.Time
	state spanState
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

// measure sets the changes of an open span from the workspace as it is now.
// Those who are not the run are known to have written the paths in others.
func (db *database) measure(ctx context.Context, s *span, busy intervals, others map[string]bool) error {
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
	s.changes = compare(before, after, func(name string) bool { return busy.cover(after[name].touched) && !others[name] })
	return nil
}

// recover closes what a crash left open. The caller holds the session's claim.
func (s shelf) recover(ctx context.Context, db *database, key belay.SessionKey) error {
	spans, err := db.spans(key.ID)
	for _, span := range spans {
		if err == nil && span.state == open {
			if err = db.measure(ctx, span, intervals{{span.began, s.lastAlive(key)}}, nil); err == nil {
				err = db.closeSpan(span)
			}
		}
	}
	return err
}
