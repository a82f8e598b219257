package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
)

// Merge brings the changes in a session's branch into its workspace, three-way. Where both have changed
// the same lines of a file, or a binary file, it changes nothing and fails with a [*Conflict]. Commits stay
// in the branch, and so do ignored files, other than those that a file tool has written or that were moved there.
//
// The session can go on in its branch, and a later merge brings what is new.
func (a *Archive) Merge(ctx context.Context, session *belay.Session, o Options) (Report, error) {
	session, release, err := session.Hold(ctx)
	if err != nil {
		return Report{}, err
	}
	defer release()
	info, err := session.Info(ctx)
	if err != nil {
		return Report{}, err
	}
	b, err := a.Branch(info.SessionKey)
	if err != nil {
		return Report{}, err
	}
	return b.merge(ctx, o, belay.Call{})
}

// unmerged is how a branch differs from its base.
type unmerged struct {
	base, now tree
	edits     []*edit
	spans     []*span
	// built are the ignored files that commands have written or removed.
	built []string
}

func (b *Branch) unmerged(ctx context.Context, db *database) (u unmerged, err error) {
	p := b.place()
	if problem, err := db.look(ctx, b.stored.Key.Tenant, p); err != nil || problem != "" {
		return u, cmp.Or(err, fmt.Errorf("the branch in %s: %w", b.Dir, problem))
	}
	u.base, u.now = tree{}, tree{}
	u.spans, err = db.spans(`session = ? AND workspace = ? AND state != 'undone'`, b.stored.Key.ID, []byte(b.Dir))
	written, loadErr := db.changes(u.spans...)
	if err := cmp.Or(err, loadErr, db.entries(u.base, -p.tree, ""), db.entries(u.now, p.tree, "")); err != nil {
		return u, err
	}
	declared := map[string]bool{}
	for _, c := range written {
		declared[c.path] = declared[c.path] || c.span.reach == declaredPaths
	}
	changes, replaced := compare(u.base, u.now), map[string]bool{}
	for _, c := range changes {
		replaced[c.old.sum] = replaced[c.old.sum] || c.old.hasContent() && !c.ignored
	}
	changes = slices.DeleteFunc(changes, func(c change) bool {
		_, byCall := declared[c.path]
		if p.wasNeverWritten(c.path, u.base[c.path]) || !byCall && isCopy(c.old, c.new) {
			return true
		}
		built := c.ignored && (c.new.kind == absent || !declared[c.path] && !replaced[c.new.sum])
		if built && (c.new.hasContent() || byCall && (c.new.kind == unkept || c.old.kind == unkept || c.old.hasContent())) {
			u.built = append(u.built, c.path)
		}
		return built
	})
	// In an ignored folder, only the calls know what a file was, until it has been merged.
	written = slices.DeleteFunc(written, func(c change) bool { return c.span.reach != declaredPaths || !u.now.conceals(c.path) })
	for _, e := range net(written) {
		c := change{path: e.path, old: e.first(), new: e.last(), ignored: e.ignored}
		if was, ok := u.base[e.path]; ok {
			c.old = was.version
		}
		changes, u.now[e.path] = append(changes, c), entry{version: c.new, ignored: c.ignored}
	}
	back := b.leadBack(db)
	for i := range changes {
		c := &changes[i]
		if err := cmp.Or(back(&c.old), back(&c.new)); err != nil {
			return u, fmt.Errorf("%s: %w", c.path, err)
		}
	}
	u.edits = net(changes)
	return u, nil
}

// isCopy reports whether two files that are not kept differ only in the time that a copy does not keep.
func isCopy(a, b version) bool {
	const time = "0123456789abcdef"
	return a.kind == unkept && b.kind == unkept && strings.TrimRight(a.sum, time) == strings.TrimRight(b.sum, time)
}

// leadBack returns the function that has a link or a text name the workspace in place of the branch,
// which will go. The base of a fork names the branch of its original.
func (b *Branch) leadBack(db *database) func(*version) error {
	branches := filepath.Dir(b.file("")) + string(filepath.Separator)
	return func(v *version) error {
		s, err := db.side(*v)
		if err != nil || s.isBinary() {
			return err
		}
		text := s.data
		for _, rest := range strings.Split(s.data, branches)[1:] {
			text = relocator(filepath.Join(branches, rest[:min(len(rest), len(b.id))], filepath.Base(b.Checkout)), b.stored.Top)(text)
		}
		if text != s.data {
			db.hasGarbage = true
			*v, err = db.keep(*v, []byte(text))
		}
		return err
	}
}

// writtenAround returns the files that calls have written in the checkout but outside the workspace, where there are no checkpoints.
func (b *Branch) writtenAround(ctx context.Context, spans []*span) (names []string) {
	if len(spans) == 0 {
		return nil
	}
	// The list is only advice, so an error shortens it.
	_ = filepath.WalkDir(b.Checkout, func(path string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case e.IsDir() && (path == b.Dir || e.Name() == ".git"):
			return fs.SkipDir
		case e.Type().IsRegular():
			if info, err := e.Info(); err == nil && !info.ModTime().Before(spans[0].began) {
				name, _ := filepath.Rel(b.Dir, path)
				names = append(names, filepath.ToSlash(name))
			}
		}
		return ctx.Err()
	})
	return names
}

// wasNeverWritten reports whether a file has the time of its base and no content, as a power cut leaves a fresh copy.
func (p *place) wasNeverWritten(name string, base entry) bool {
	info, err := os.Lstat(p.path(name))
	return err == nil && info.Size() == 0 && base.sum != hash(nil) && strings.HasSuffix(base.stamp, fmt.Sprintf(".%x.", info.ModTime().UnixNano()))
}

// merge records the changes as those of a call in the workspace, if by is one.
func (b *Branch) merge(ctx context.Context, o Options, by belay.Call) (report Report, _ error) {
	into, err := b.archive.tracker(Workspace{Dir: b.Of})
	if err != nil {
		return Report{}, err
	}
	var around []string
	err = b.archive.shelf(b.stored.Shelf).use(ctx, func(db *database) error {
		u, err := b.unmerged(ctx, db)
		if err != nil {
			return err
		}
		r := &restoration{place: b.origin(), Options: o, db: db, merging: true}
		// No build has made the ignored files among them, so they can conflict like any other.
		var edits []*edit
		for _, e := range u.edits {
			edits = append(edits, &edit{path: e.path, steps: e.steps})
		}
		if report, err = r.run(ctx, edits); err != nil {
			return err
		}
		around = b.writtenAround(ctx, u.spans)
		report.Stays = remains(ctx, db, b.place(), u.spans)
		report.Stays.Calls, report.built = nil, u.built
		merged := slices.DeleteFunc(u.edits, func(e *edit) bool { _, left := slices.BinarySearch(report.Left, e.path); return left })
		base, now := tree{}, tree{}
		for _, e := range merged {
			if was, ok := u.base[e.path]; ok {
				base[e.path] = was
			}
			if is, ok := u.now[e.path]; ok {
				now[e.path] = is
			}
		}
		if err := db.replaceEntries(-b.place().tree, base, now); err != nil || by.Session == "" {
			return err
		}
		return db.record(into.outermost(by), b.Of, merged)
	})
	report.did, report.left = "Merged the branch.", append(report.left, sentence("Files outside the workspace were not merged", around)...)
	return report, err
}

// record gives a call the edits that have been made for it.
func (db *database) record(call belay.Call, workspace string, edits []*edit) error {
	s := &span{session: call.Session, turn: call.Turn, call: call.ID, workspace: workspace, began: time.Now(), state: closed, reach: declaredPaths}
	err := cmp.Or(touch(db.shelf.mark(belay.SessionKey{Tenant: call.Caller.Tenant, ID: call.Session})), db.addSpan(s))
	for _, e := range edits {
		err = cmp.Or(err, db.saveChange(change{span: s, path: e.path, old: e.first(), new: e.last(), ignored: e.ignored}))
	}
	return err
}

// diff returns what a merge would bring, as a patch and in sum.
func (b *Branch) diff(ctx context.Context) (d Diff, changes *belay.Changes, _ error) {
	err := b.archive.shelf(b.stored.Shelf).view(ctx, func(db *database) error {
		u, err := b.unmerged(ctx, db)
		if err != nil {
			return err
		}
		if changes = summarise(u.edits, nil); changes != nil {
			err = db.countLines(changes, u.edits)
		}
		if err == nil {
			d, err = db.diff(ctx, u.edits)
		}
		var ignored []string
		for _, e := range u.edits {
			if _, isFile := e.fileChange(); isFile && e.ignored {
				ignored = append(ignored, e.path)
			}
		}
		if ignored != nil {
			d.Missing = append(d.Missing, "the ignored files that a merge would bring: "+list(ignored))
		}
		return err
	})
	return d, changes, err
}
