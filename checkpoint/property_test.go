//go:build linux

package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

// A world is a workspace in which every line is unique, and says who wrote it.
type world struct {
	*bench
	*rand.Rand
	lines int
	// dropped has the user's lines that a call has removed, which a redo may remove again.
	dropped map[string]bool
	log     []string
}

var worldFiles = []string{"a", "b", "d/a", "d/e/b", ".env", "out/x"}

func readLines(path string) []string {
	data, _ := os.ReadFile(path)
	return strings.Fields(string(data))
}

// usersLines returns those in the workspace.
func (w *world) usersLines() map[string]bool {
	found := map[string]bool{}
	for _, name := range worldFiles {
		for _, line := range readLines(filepath.Join(w.dir, name)) {
			if strings.HasPrefix(line, "user") {
				found[line] = true
			}
		}
	}
	return found
}

// edited returns a file with one more line of an author's, and perhaps one fewer of anyone's.
func (w *world) edited(dir, name, author string) string {
	lines := readLines(filepath.Join(dir, name))
	if len(lines) > 0 && w.IntN(3) == 0 {
		at := w.IntN(len(lines))
		lines = slices.Delete(lines, at, at+1)
	}
	w.lines++
	return strings.Join(slices.Insert(lines, w.IntN(len(lines)+1), fmt.Sprint(author, w.lines)), "\n") + "\n"
}

// change edits, removes or renames one of the first n files.
func (w *world) change(dir, author string, n int) {
	name := worldFiles[w.IntN(n)]
	path := filepath.Join(dir, name)
	switch w.IntN(8) {
	case 0:
		_ = os.Remove(path)
	case 1:
		_ = os.Rename(filepath.Join(dir, worldFiles[w.IntN(n)]), path)
	default:
		must(w, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(w.edited(dir, name, author)), 0o644)))
	}
}

// byCall does f, and notes the user's lines that go.
func (w *world) byCall(f func()) {
	before := w.usersLines()
	f()
	now := w.usersLines()
	for line := range before {
		w.dropped[line] = w.dropped[line] || !now[line]
	}
}

// command keeps out of the ignored folder, where nothing can be taken back.
func (w *world) command() { w.byCall(func() { w.change(w.dir, "model", len(worldFiles)-1) }) }

func (w *world) userEdits() { w.change(w.dir, "user", len(worldFiles)) }

// A deafStore stands for a process that is killed before it can append.
type deafStore struct{ belay.Store }

func (deafStore) Append(context.Context, belay.SessionKey, belay.Batch) (int64, error) {
	return 0, errors.New("killed")
}

// move checks that f loses no line of the user's, and that it changes nothing if it fails.
func (w *world) move(f func(*belay.Session, Options) (Report, error)) {
	before, files, o := w.usersLines(), w.now(), Options{Skip: w.IntN(2) == 0}
	if w.IntN(4) == 0 {
		w.kill(func() { _, _ = f(w.session(), o) })
		files = w.now()
	}
	report, err := f(w.session(), o)
	w.log = append(w.log, fmt.Sprint("  ", report, err))
	if _, conflict := errors.AsType[*Conflict](err); conflict {
		w.is(files)
	} else if err != nil && !errors.Is(err, errNothingToUndo) && !errors.Is(err, errNothingToRedo) && !strings.Contains(err.Error(), "has gone on") {
		w.Fatal(err)
	}
	now := w.usersLines()
	for _, line := range slices.Sorted(maps.Keys(before)) {
		if !now[line] && !w.dropped[line] {
			w.Fatalf("%s is lost, after:\n%s", line, strings.Join(w.log, "\n"))
		}
	}
}

// kill leaves some of what f has done to the files, and none of what it has stored.
func (w *world) kill(f func()) {
	saved, store, old := filepath.Join(w.TempDir(), "changes"), w.store, map[string][]byte{}
	if _, err := os.Stat(w.archive.dir); err != nil {
		return
	}
	w.diff() // as a move first stores what a crash has left
	must(w, os.CopyFS(saved, os.DirFS(w.archive.dir)))
	for _, name := range worldFiles {
		old[name], _ = os.ReadFile(filepath.Join(w.dir, name))
	}
	w.store = deafStore{store}
	f()
	w.store = store
	w.useArchive(saved)
	for _, name := range worldFiles[w.IntN(len(worldFiles)):] {
		if path := filepath.Join(w.dir, name); old[name] == nil {
			_ = os.Remove(path)
		} else {
			must(w, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, old[name], 0o644)))
		}
	}
}

func (w *world) step(n int) {
	ctx, action := w.Context(), []string{"turn", "turn", "write", "user", "user", "crash", "undo", "undo", "redo", "rewind", "rewind", "merge"}[w.IntN(12)]
	w.log = append(w.log, action)
	switch action {
	case "turn":
		w.during = func(context.Context) { w.command(); w.command() }
		w.hooks = []belay.Hook{{Text: func(context.Context, *string) belay.Verdict { w.userEdits(); return belay.Verdict{} }}}
		w.run(replay.Call("do", "{}"), thinking("", replay.Call("do", "{}")))
		w.hooks = nil
	case "write":
		name := worldFiles[w.IntN(len(worldFiles))]
		w.byCall(func() { w.call("write", writing(name, w.edited(w.dir, name, "model"))) })
	case "user":
		w.userEdits()
	case "crash":
		w.crashing(w.command)
		w.awaitTick()
		w.userEdits()
	case "undo":
		w.move(func(s *belay.Session, o Options) (Report, error) { return w.archive.Undo(ctx, s, o) })
	case "redo":
		w.move(func(s *belay.Session, o Options) (Report, error) { return w.archive.Redo(ctx, s, o) })
	case "rewind":
		calls := w.events(belay.EventToolStarted)
		before := calls[w.IntN(len(calls))]
		w.move(func(s *belay.Session, o Options) (Report, error) { return w.archive.Rewind(ctx, s, before, o) })
	case "merge":
		in := w.branch(fmt.Sprint("branch", n))
		own := &world{bench: in, Rand: w.Rand, lines: 1000 * (n + 1), dropped: w.dropped}
		in.during = func(context.Context) {
			own.byCall(func() { own.change(in.dir, "model", 4); own.change(in.dir, "model", 4) })
		}
		in.call("do", "{}")
		w.userEdits()
		before, files := w.usersLines(), w.now()
		if _, err := in.merge(Options{}); errors.As(err, new(*Conflict)) {
			w.is(files)
		} else if must(w, err); slices.ContainsFunc(slices.Collect(maps.Keys(before)), func(line string) bool { return !w.usersLines()[line] && !w.dropped[line] }) {
			w.Fatalf("a merge lost a line, after:\n%s", strings.Join(w.log, "\n"))
		}
	}
}

func TestNoLineOfTheUsersIsLost(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := &world{bench: newBench(t, "printf '.env\\nout/\\n' >.gitignore"), Rand: rand.New(rand.NewPCG(seed, 1)), dropped: map[string]bool{}}
			for range 30 {
				w.userEdits()
			}
			w.call("look", "{}")
			for n := range 25 {
				w.step(n)
			}
		})
	}
}

// With nobody else at work, each rewind gives back the very files, and so every line that a call had removed.
func TestRewindsGiveBackEachState(t *testing.T) {
	for seed := range uint64(10) {
		w := &world{bench: newBench(t, "echo .env >.gitignore"), Rand: rand.New(rand.NewPCG(seed, 2)), dropped: map[string]bool{}}
		for range 30 {
			w.userEdits()
		}
		var states []map[string]string
		w.during = func(context.Context) { states = append(states, w.now()); w.command(); w.command() }
		for range 12 {
			w.run(replay.Call("do", "{}"), replay.Call("do", "{}"))
			if at := w.IntN(2 * len(states)); at < len(states) {
				w.rewind(w.events(belay.EventToolStarted)[at])
				w.is(states[at])
			} else if at%3 == 0 {
				_, _ = w.undo(false) // the turn may have changed nothing
			}
		}
	}
}
