package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"os"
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
	// built are the ignored files that commands have written.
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
		if p.wasNeverWritten(c.path, u.base[c.path]) {
			return true
		}
		built := c.ignored && !declared[c.path] && !replaced[c.new.sum]
		if built && c.new.hasContent() {
			u.built = append(u.built, c.path)
		}
		return built
	})
	// In an ignored folder, only the calls know what a file was.
	for _, c := range written {
		if c.doubtful = false; c.span.reach == declaredPaths && u.now.conceals(c.path) {
			changes = append(changes, c)
		}
	}
	u.edits = net(changes)
	return u, nil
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
	err = b.archive.shelf(b.stored.Shelf).use(ctx, func(db *database) error {
		u, err := b.unmerged(ctx, db)
		if err != nil {
			return err
		}
		r := &restoration{place: b.origin(), Options: o, db: db, merging: true}
		if report, err = r.run(ctx, u.edits); err != nil {
			return err
		}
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
	report.did = "Merged the branch."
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
		return err
	})
	return d, changes, err
}
