package changes

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/fspath"
)

// No file says who wrote it, so a write is a run's if one of its calls was running.

// An interval is a time in which a call was running.
type interval struct{ from, to time.Time }

// slack allows for a file system's coarse clock, and for the time between two signs of life.
const slack = 500 * time.Millisecond

type intervals []interval

func (all intervals) cover(t time.Time) bool {
	return slices.ContainsFunc(all, func(i interval) bool { return t.After(i.from.Add(-slack)) && t.Before(i.to.Add(slack)) })
}

// A start is when policy last passed a call.
type start struct {
	time time.Time
	// unsure is set while the call may only be waiting for approval.
	unsure bool
}

// sinceStarts returns the intervals of the calls that are known to be running.
func (r *recording) sinceStarts() (running intervals) {
	for _, s := range r.started {
		if !s.unsure {
			running = append(running, interval{s.time, time.Now()})
		}
	}
	return running
}

// noteOthersWrites finds what has been written between calls, before the next one
// can write it again and so make all of it seem the run's.
func (r *recording) noteOthersWrites(ctx context.Context, next belay.Access) {
	quietSince := r.span.began
	if len(r.busy) > 0 {
		quietSince = r.busy[len(r.busy)-1].to
	}
	if time.Since(quietSince) < slack || r.sinceStarts() != nil {
		return
	}
	for name, e := range r.reachable(ctx, next) {
		if e.touched.After(r.span.began) && !r.busy.cover(e.touched) {
			r.others[name] = true
		}
	}
}

// reachable returns the times of the paths that a call could write. It reads no file.
func (r *recording) reachable(ctx context.Context, call belay.Access) tree {
	if call.Command != "" || len(call.Writes) == 0 {
		s := &scan{root: asPrefix(r.workspace), hidden: r.hidden}
		_ = s.walk(ctx, r.workspace) // the look at the end of the run says what is wrong
		return s.found
	}
	declared := tree{}
	for _, name := range call.Writes {
		path, _ := fspath.Resolve(r.workspace, name)
		if info, err := os.Lstat(path); err == nil {
			declared[strings.TrimPrefix(filepath.ToSlash(path), asPrefix(r.workspace))] = entry{touched: touched(info)}
		}
	}
	return declared
}
