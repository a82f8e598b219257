package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/internal/runbox"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/scope"
	"github.com/belay/belay/sandbox"
)

// A runner is the sandbox of one run, and the jobs in it. In a chat it outlasts the run while it has jobs.
type runner struct {
	config sandbox.Config
	ports  []int

	mu sync.Mutex
	// boxes has more than current only after a path was opened while a job ran.
	current *box
	boxes   []*box
	// published leads to current.
	published map[int]io.Closer
	closed    bool
	jobs      map[int]*job
	lastID    int
}

// A box is a sandbox and the paths that were opened to it, which are fixed when it is made.
type box struct {
	*sandbox.Sandbox
	// opened has the file that each path led to. The sandbox does not follow one that is replaced.
	opened map[grant]os.FileInfo
	// shared is set where the run owns it.
	shared bool
}

// runnerKey is the same for the widened copies of a workspace.
type runnerKey struct{ of *secrets }

func (w *workspace) runner(ctx context.Context) (*runner, error) {
	return scope.Lasting(ctx, runnerKey{w.secrets}, func() (*runner, error) { return w.newRunner(), nil })
}

func (w *workspace) newRunner() *runner {
	return &runner{config: w.sandbox, ports: w.publish, published: map[int]io.Closer{}, jobs: map[int]*job{}}
}

// currentBox returns the sandbox of the run's latest command, or else makes the first.
func (w *workspace) currentBox(ctx context.Context) (*box, error) {
	r, err := w.runner(ctx)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	b := r.current
	r.mu.Unlock()
	if b == nil {
		b, _, err = r.boxFor(ctx, w.openedTo(ctx), "", w.dir)
	}
	return b, err
}

// Busy reports whether a job is running.
func (r *runner) Busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.boxes, r.hasRunningJob)
}

// Wanted reports whether there is a job whose end the model has not been told of.
func (r *runner) Wanted() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.jobs) > 0
}

// Close ends every job.
func (r *runner) Close() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.unpublish()
	for _, b := range r.boxes {
		err = errors.Join(err, b.Close())
	}
	return err
}

func (r *runner) newBox(ctx context.Context, opened []grant) (*box, error) {
	if len(opened) == 0 {
		if made, err := runbox.Get(ctx, r.config); err == nil {
			return &box{made, nil, true}, nil
		}
	}
	files := map[grant]os.FileInfo{}
	for _, g := range opened {
		files[g], _ = os.Lstat(g.Path)
	}
	made, err := sandbox.New(widened(r.config, opened))
	return &box{made, files, false}, err
}

func widened(config sandbox.Config, opened []grant) sandbox.Config {
	for _, g := range opened {
		if g.Write {
			config.Write = append(slices.Clip(config.Write), g.Path)
		} else {
			config.Read = append(slices.Clip(config.Read), g.Path)
		}
	}
	return config
}

func (b *box) missing(opened []grant) []grant {
	return slices.DeleteFunc(slices.Clone(opened), func(g grant) bool {
		now, _ := os.Lstat(g.Path)
		return b != nil && os.SameFile(b.opened[g], now)
	})
}

// boxFor returns the sandbox for a command, and what the model should know of it.
//
// Once a path is opened, a new sandbox takes the place of the old. But commands
// reach a job's ports and temporary files only from its own sandbox, so while one
// runs there, only those that name the path go to the new one.
func (r *runner) boxFor(ctx context.Context, opened []grant, command, dir string) (_ *box, notes []string, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, nil, context.Canceled
	}
	missing, busy := r.current.missing(opened), r.hasRunningJob(r.current)
	named := slices.ContainsFunc(missing, func(g grant) bool {
		relative, err := filepath.Rel(dir, g.Path)
		return fspath.Within(g.Path, dir) || strings.Contains(command, g.Path) || err == nil && strings.Contains(command, relative)
	})
	if r.current != nil && (len(missing) == 0 || busy && !named) {
		return r.current, nil, nil
	}
	if n := len(r.boxes); n == 0 || len(r.boxes[n-1].missing(opened)) > 0 {
		made, err := r.newBox(ctx, opened)
		if err != nil {
			return nil, nil, err
		}
		r.boxes = append(r.boxes, made)
	}
	newest := r.boxes[len(r.boxes)-1]
	if busy {
		notes = []string{"To reach the path that it names, this command ran apart from the jobs: it cannot reach their ports or temporary files. Start them again to mend that."}
	} else {
		if r.current != nil {
			notes = []string{"The sandbox was started anew, to reach a path that has been opened or replaced. Temporary files of earlier commands are gone."}
		}
		r.unpublish()
		r.current = newest
		runbox.Set(ctx, r.config, newest.Sandbox)
		if r.hasRunningJob(newest) { // which was started apart, so it has no ports yet
			notes = append(notes, r.publish(ctx, newest)...)
		}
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

// publish leads the host's ports to b, for the jobs in it, and returns what
// the model should know of them. It needs r.mu.
func (r *runner) publish(ctx context.Context, b *box) (notes []string) {
	for _, port := range r.ports {
		if b != r.current || r.published[port] != nil {
			continue
		}
		published, err := b.Publish(ctx, port)
		if err != nil {
			notes = append(notes, fmt.Sprintf("The sandbox %v.", err))
			continue
		}
		r.published[port] = published
		notes = append(notes, fmt.Sprintf("The user reaches a server on port %d at http://localhost:%[1]d.", port))
	}
	return notes
}

// unpublish needs r.mu.
func (r *runner) unpublish() {
	for _, published := range r.published {
		published.Close()
	}
	clear(r.published)
}
