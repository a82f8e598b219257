package checkpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/nofollow"
)

// ErrNoBranch is the error for a session that works in the workspace itself.
var ErrNoBranch = errors.New("the session has no branch")

// A Branch is a private copy of a workspace, in which one session works. It is a plain
// folder, so it outlasts any process. It has a repository of its own, and the ignored
// folders too, which are copied before the first call that could need them.
//
// Give [Branch.Dir] to the session's tools and to [Archive.Track].
type Branch struct {
	// Dir is the copy, and Of the workspace into which it merges.
	Dir, Of string
	// Checkout is the top of the copy, which is Dir unless the workspace is a subfolder of a repository.
	Checkout string
	// Shared are large files of git's that are hard links to the workspace's. Keep them read-only.
	Shared []string

	archive *Archive
	id      string
	stored  record
}

// A record is what is stored of a branch. Its paths are the workspace's.
type record struct {
	Key   belay.SessionKey `json:"key"`
	Shelf string           `json:"shelf"`
	// Top is what was copied: Workspace, or the checkout around it.
	Top       string   `json:"top"`
	Workspace string   `json:"workspace"`
	Hidden    []string `json:"hidden,omitempty"`
	Linked    []string `json:"linked,omitempty"`
}

const branchesFolder = "branches"

func branchID(key belay.SessionKey) string { return name(key.Tenant, key.ID)[:15] }

// file returns the branch's folder, or with a suffix one of the files beside it.
func (b *Branch) file(suffix string) string {
	return filepath.Join(b.archive.dir, branchesFolder, b.id+suffix)
}

// Original returns the folder of which Checkout is a copy.
func (b *Branch) Original() string { return b.stored.Top }

// Path returns the branch's counterpart of an absolute path in the workspace or its checkout. Any other stays as it is.
func (b *Branch) Path(path string) string { return moved(path, b.stored.Top, b.Checkout) }

func moved(path, from, to string) string {
	if !fspath.Within(from, path) {
		return path
	}
	return filepath.Join(to, path[len(from):])
}

func (b *Branch) place() *place {
	p := &place{dir: b.Dir, tree: b.archive.treeOf(b.Dir)}
	for _, path := range b.stored.Hidden {
		p.hidden = append(p.hidden, b.Path(path))
	}
	return p
}

func (b *Branch) origin() *place {
	return &place{dir: b.Of, tree: b.archive.treeOf(b.Of), hidden: b.stored.Hidden}
}

// idAt returns that of the branch in which a folder lies, or "".
func (a *Archive) idAt(dir string) string {
	if branches := filepath.Join(a.dir, branchesFolder); dir != branches && fspath.Within(branches, dir) {
		return fspath.Names(dir[len(branches):])[0]
	}
	return ""
}

func (a *Archive) treeOf(dir string) int64 { return treeNumber(a.idAt(dir)) }

// treeNumber returns that of a branch's stored tree, or 0 for no branch. Its base has minus that.
func treeNumber(id string) int64 {
	tree, _ := strconv.ParseInt(id, 16, 64)
	return tree
}

func (a *Archive) branch(id string, r record) *Branch {
	b := &Branch{archive: a, id: id, stored: r, Of: r.Workspace}
	b.Checkout = filepath.Join(b.file(""), filepath.Base(r.Top))
	b.Dir = b.Path(b.Of)
	for _, name := range r.Linked {
		b.Shared = append(b.Shared, filepath.Join(b.Checkout, name))
	}
	return b
}

func (a *Archive) readBranch(id string) (*Branch, error) {
	path := filepath.Join(a.dir, branchesFolder, id+".json")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoBranch
	}
	var r record
	if err = cmp.Or(err, json.Unmarshal(data, &r)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return a.branch(id, r), nil
}

// Branch returns a session's branch, or [ErrNoBranch].
func (a *Archive) Branch(key belay.SessionKey) (*Branch, error) {
	b, err := a.readBranch(branchID(key))
	if err == nil && b.stored.Key != key {
		return nil, fmt.Errorf("the branch of session %q would have the name of another's: give the session another id", key.ID)
	}
	return b, err
}

// MakeBranch gives a session a branch of a workspace as that is now, or returns the one that it
// has. The workspace may be a branch itself. Its hidden paths are not copied.
func (a *Archive) MakeBranch(ctx context.Context, key belay.SessionKey, w Workspace) (*Branch, error) {
	return a.makeBranch(ctx, key, w, nil)
}

// makeBranch copies the workspace, or in its place the branch sibling, whose base the new one then shares.
func (a *Archive) makeBranch(ctx context.Context, key belay.SessionKey, w Workspace, sibling *Branch) (b *Branch, err error) {
	t, err := a.tracker(w)
	if err != nil {
		return nil, err
	}
	r := record{Key: key, Shelf: filepath.Base(t.shelf(key.Tenant).dir), Top: cmp.Or(w.Checkout, t.dir), Workspace: t.dir, Hidden: a.hidden(w, cmp.Or(w.Checkout, t.dir))}
	if !fspath.Within(r.Top, t.dir) || r.Top == filepath.Dir(r.Top) {
		return nil, fmt.Errorf("%s is no checkout that holds the workspace %s", r.Top, t.dir)
	}
	source := &copier{from: r.Top, hidden: r.Hidden}
	if sibling != nil {
		r.Top, r.Workspace, r.Hidden, source.from = sibling.stored.Top, sibling.stored.Workspace, sibling.stored.Hidden, sibling.Checkout
	}
	a.removeUnfinished()
	err = lock(ctx, a.dir, branchID(key), func() error {
		if b, err = a.Branch(key); !errors.Is(err, ErrNoBranch) {
			return err
		}
		b = a.branch(branchID(key), r)
		if err := b.build(ctx, t, source, sibling); err != nil {
			return errors.Join(fmt.Errorf("no branch of %s could be made: %w", t.dir, err), b.remove(context.WithoutCancel(ctx)))
		}
		b = a.branch(b.id, b.stored)
		return nil
	})
	return b, err
}

// build writes the record last, so that a branch is whole or is none.
func (b *Branch) build(ctx context.Context, from *tracker, source *copier, sibling *Branch) error {
	shelf, p := b.archive.shelf(b.stored.Shelf), b.place()
	if from.branch != nil {
		if err := from.branch.Fill(ctx); err != nil {
			return err
		}
	}
	err := shelf.use(ctx, func(db *database) error {
		if problem, err := db.look(ctx, b.stored.Key.Tenant, from.place); err != nil || problem != "" {
			return cmp.Or(err, error(problem))
		}
		db.unwatch(p.dir)
		return cmp.Or(touch(shelf.mark(b.stored.Key)), db.forgetTree(p.tree), db.copyEntries(from.tree, p.tree))
	})
	if err != nil {
		return err
	}
	source.to = b.Checkout
	if err := cmp.Or(b.removeFiles(), os.MkdirAll(b.file(""), 0o700)); err != nil {
		return err
	}
	if err := source.copyCheckout(ctx); err != nil {
		return err
	}
	b.stored.Linked = source.linked
	base := p.tree
	if sibling != nil {
		base = -sibling.place().tree
	}
	err = shelf.use(ctx, func(db *database) error {
		if _, err := (&scan{place: p, db: db, justCopied: true}).run(ctx, everything); err != nil {
			return err
		}
		db.unsynced = true
		return db.copyEntries(base, -p.tree)
	})
	if err == nil && len(source.later) > 0 {
		err = store(b, pendingSuffix, pending{source.from, source.later})
	}
	if err != nil {
		return err
	}
	return store(b, ".json", b.stored)
}

// copyEntries cuts off the end of each stamp, which is the one time that a copy of a file does not keep.
func (db *database) copyEntries(from, to int64) error {
	return db.execLazily(`INSERT INTO entry SELECT ?, path, kind, perm, sum, rtrim(stamp, '0123456789abcdef'), ignored FROM entry WHERE tree = ?`, to, from)
}

func touch(path string) error { return os.WriteFile(path, nil, 0o600) }

func (db *database) forgetTree(tree int64) error {
	return db.execLazily(`DELETE FROM entry WHERE tree IN (?, ?)`, tree, -tree)
}

// store writes one of the files beside the branch's folder, in one step.
func store[T any](b *Branch, suffix string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	dir, err := nofollow.Open(filepath.Dir(b.file("")), filepath.Dir(b.file("")), false)
	if err != nil {
		return err
	}
	defer dir.Close()
	old, _ := dir.Lstat(b.id + suffix)
	return dir.Replace(b.id+suffix, old, data, 0o600)
}

// removeUnfinished removes the folders that a crash has left with no record.
func (a *Archive) removeUnfinished() {
	entries, _ := os.ReadDir(filepath.Join(a.dir, branchesFolder))
	busy, cancel := context.WithCancel(context.Background())
	cancel() // so that a lock is only tried
	for _, e := range entries {
		b := &Branch{archive: a, id: e.Name()}
		unfinished := func() bool { _, err := os.Lstat(b.file(".json")); return errors.Is(err, fs.ErrNotExist) }
		if e.IsDir() && !strings.Contains(b.id, ".") && unfinished() {
			_ = lock(busy, a.dir, b.id, func() error { // a later branch tries again
				if unfinished() {
					return safefs.RemoveAll(b.file(""))
				}
				return nil
			})
		}
	}
}

// Drop deletes the branch, with whatever has not been merged. The session's checkpoints stay, for [Archive.Diff].
func (b *Branch) Drop(ctx context.Context) error {
	return lock(ctx, b.archive.dir, b.id, func() error { return b.remove(ctx) })
}

func (b *Branch) remove(ctx context.Context) error {
	err := b.removeFiles()
	return errors.Join(err, b.archive.shelf(b.stored.Shelf).use(ctx, func(db *database) error {
		db.unwatch(b.Dir)
		db.hasGarbage = true
		return db.forgetTree(b.place().tree)
	}))
}

// removeFiles takes the record first: a branch that had lost some of its files would merge that as their deletion.
func (b *Branch) removeFiles() error {
	for _, suffix := range []string{".json", pendingSuffix, ""} {
		if err := safefs.RemoveAll(b.file(suffix)); err != nil {
			return err
		}
	}
	return nil
}

// Policy returns p, which is written for the workspace, for calls that work in the branch.
func (b *Branch) Policy(p belay.Policy) belay.Policy {
	if p == nil {
		return nil
	}
	rewrite := strings.NewReplacer(b.Checkout, b.stored.Top).Replace
	back := func(paths []string) []string {
		paths = slices.Clone(paths)
		for i := range paths {
			paths[i] = moved(paths[i], b.Checkout, b.stored.Top)
		}
		return paths
	}
	return func(ctx context.Context, call belay.Call) belay.Verdict {
		a := &call.Access
		a.Reads, a.Writes, a.Dir, a.Command = back(a.Reads), back(a.Writes), moved(a.Dir, b.Checkout, b.stored.Top), rewrite(a.Command)
		return p(ctx, call)
	}
}

// Dir returns the folder of a session's latest checkpoint, or "".
func (a *Archive) Dir(ctx context.Context, session *belay.Session) (string, error) {
	m, err := a.newMove(ctx, session, Options{})
	if err != nil || len(m.spans) == 0 {
		return "", err
	}
	return m.spans[len(m.spans)-1].workspace, nil
}

// ForkAt is [belay.Session.ForkAt] whose fork gets a branch of w, the session's workspace, with the
// files as [Archive.Rewind] would leave them. Nothing changes for the session. A before of zero
// forks all of it. Then, and with no w.Dir, the fork gets a branch only if the session has one.
func (a *Archive) ForkAt(ctx context.Context, session *belay.Session, id string, before int64, w Workspace, o Options) (*belay.Session, Report, error) {
	m, err := a.newMove(ctx, session, o)
	if err == nil && before != 0 {
		err = m.checkEvent(before)
	}
	if err != nil {
		return nil, Report{}, err
	}
	forkSession := func(id string) (*belay.Session, error) {
		if before == 0 {
			return session.Fork(ctx, id)
		}
		return session.ForkAt(ctx, id, before)
	}
	if m.branch == nil && (before == 0 || w.Dir == "") {
		fork, err := forkSession(id)
		return fork, Report{}, err
	}
	key := belay.SessionKey{Tenant: m.key.Tenant, ID: cmp.Or(id, strings.ToLower(rand.Text()[:12]))}
	if _, err := a.Branch(key); !errors.Is(err, ErrNoBranch) {
		return nil, Report{}, cmp.Or(err, error(&belay.Error{Code: belay.InputInvalid, Reason: fmt.Sprintf("session %q exists already: give the fork another id", key.ID)}))
	}
	if m.branch != nil {
		w = Workspace{Dir: m.branch.Dir}
	}
	if m.branch, err = a.makeBranch(ctx, key, w, m.branch); err != nil {
		return nil, Report{}, err
	}
	var fork *belay.Session
	if before != 0 {
		err = m.restoreTo(ctx, before, false)
	}
	if err == nil {
		fork, err = forkSession(key.ID)
	}
	if err != nil {
		return nil, Report{}, errors.Join(err, m.branch.Drop(context.WithoutCancel(ctx)))
	}
	return fork, m.report, nil
}
