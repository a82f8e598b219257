package workspace

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/runbox"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/sandbox"
)

// openedTo returns the folders that [Config.Opened] adds for the call of ctx.
func (w *workspace) openedTo(ctx context.Context) (paths []string) {
	if w.opened == nil {
		return nil
	}
	for _, path := range w.opened(ctx) {
		if fspath.WithinAny(w.readable, path) && !w.hides(path) {
			continue
		}
		if real, err := filepath.EvalSymlinks(path); err == nil && real == path && filepath.IsAbs(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// forCall returns the workspace as the call of ctx may read it.
func (w *workspace) forCall(ctx context.Context) *workspace {
	opened := w.openedTo(ctx)
	if opened == nil {
		return w
	}
	wider := *w
	wider.readable = slices.Concat(w.readable, opened)
	return &wider
}

// A box is a sandbox and the opened folders that it can read, which are fixed when it is made.
type box struct {
	*sandbox.Sandbox
	opened []string
	// shared is set where it is the run's own, which a browser may be using too.
	shared bool
}

func (r *runner) newBox(ctx context.Context, opened []string) (*box, error) {
	if len(opened) == 0 {
		if made, err := runbox.Get(ctx, r.config); err == nil {
			return &box{made, nil, true}, nil
		}
	}
	config := r.config
	config.Read = slices.Concat(config.Read, opened)
	made, err := sandbox.New(config)
	return &box{made, opened, false}, err
}

func (b *box) missingFolders(opened []string) []string {
	return slices.DeleteFunc(slices.Clone(opened), func(path string) bool { return b != nil && slices.Contains(b.opened, path) })
}

// boxFor returns the sandbox for a command, and what the model should know of it.
//
// Once a folder is opened, a new sandbox takes the place of the old. But commands
// reach a job's ports and temporary files only from its own sandbox, so while one
// runs there, only those that name the folder go to the new one.
func (r *runner) boxFor(ctx context.Context, opened []string, command, dir string) (_ *box, notes []string, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, nil, context.Canceled
	}
	missing, busy := r.current.missingFolders(opened), r.hasRunningJob(r.current)
	named := slices.ContainsFunc(missing, func(path string) bool { return strings.Contains(command, path) || fspath.Within(path, dir) })
	if r.current != nil && (len(missing) == 0 || busy && !named) {
		return r.current, nil, nil
	}
	if n := len(r.boxes); n == 0 || len(r.boxes[n-1].missingFolders(opened)) > 0 {
		made, err := r.newBox(ctx, opened)
		if err != nil {
			return nil, nil, err
		}
		r.boxes = append(r.boxes, made)
	}
	newest := r.boxes[len(r.boxes)-1]
	if busy {
		notes = []string{"To read the folder that it names, this command ran apart from the jobs: it cannot reach their ports or temporary files. Start them again to mend that."}
	} else {
		if r.current != nil {
			notes = []string{"The sandbox was started anew, to read a folder that has been opened. Temporary files of earlier commands are gone."}
		}
		r.current = newest
	}
	r.boxes = slices.DeleteFunc(r.boxes, func(b *box) bool {
		idle := b != newest && b != r.current && !r.hasRunningJob(b)
		if idle && !b.shared {
			_ = b.Close() // a later sandbox removes what this cannot
		}
		return idle
	})
	return newest, notes, nil
}

// hasRunningJob reports whether a job is running in b. It needs r.mu.
func (r *runner) hasRunningJob(b *box) bool {
	for _, j := range r.jobs {
		select {
		case <-j.Done():
		default:
			if j.box == b {
				return true
			}
		}
	}
	return false
}
