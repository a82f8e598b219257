package checkpoint

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/gitignore"
	"github.com/belay/belay/internal/gitrepo"
	"github.com/belay/belay/internal/safefs/nofollow"
)

// A watcher says where a place may have changed. Without one, all of it is read.
type watcher struct {
	dir string
	// events is nil where the system gives none, and then each checkpoint walks the tree.
	events *events
	// linked has the files with several names. A write through another raises no event here.
	linked map[string]bool
	// rules are git's for each folder, by its prefix.
	rules map[string]*gitignore.Rules
	// lost is set while the events do not tell all.
	lost bool
	// audit is when to walk anyway, for what raises no event, such as a write to a mapping that stays open.
	audit time.Time
	// problem is why the last walk failed.
	problem treeError
	refs    *gitrepo.Refs
}

func (db *database) watcher(p *place) *watcher {
	if p.guessHidden {
		return nil
	}
	key := name(p.dir, filepath.Join(p.hidden...))
	if db.watchers[key] == nil {
		db.watchers[key] = &watcher{dir: p.dir, events: newEvents(), linked: map[string]bool{}, rules: map[string]*gitignore.Rules{}, lost: true}
	}
	return db.watchers[key]
}

func (db *database) unwatch(dir string) {
	for key, w := range db.watchers {
		if w.dir == dir {
			w.close()
			delete(db.watchers, key)
		}
	}
}

var everything = []string{""}

// changed returns the paths at or below which something may have changed since it was last called.
func (w *watcher) changed(mayAudit bool) []string {
	if w == nil || w.events == nil {
		return everything
	}
	paths, complete := w.events.drain()
	if !complete || w.lost || mayAudit && time.Now().After(w.audit) {
		return everything
	}
	return slices.AppendSeq(paths, maps.Keys(w.linked))
}

// walked notes how a walk of the whole tree ended, and keeps audits to a hundredth of the time.
func (w *watcher) walked(took time.Duration, err error) {
	if w != nil {
		w.problem, _ = errors.AsType[treeError](err)
		w.lost, w.audit = err != nil, time.Now().Add(max(10*time.Second, 100*took))
	}
}

func (w *watcher) readRefs() *gitrepo.Refs {
	w.refs = gitrepo.ReadRefs(w.dir, w.refs)
	return w.refs
}

func (w *watcher) noteRules(prefix string, rules *gitignore.Rules) {
	if w != nil {
		w.rules[prefix] = rules
	}
}

func (w *watcher) rulesOf(prefix string) (rules *gitignore.Rules, known bool) {
	if w != nil {
		rules, known = w.rules[prefix]
	}
	return rules, known
}

func (w *watcher) watch(prefix string) {
	folder := strings.TrimSuffix(prefix, "/")
	if w != nil && w.events != nil && !w.events.add(filepath.Join(w.dir, filepath.FromSlash(folder)), folder) {
		w.close() // the user's editor needs watches too
	}
}

func (w *watcher) noteLinks(name string, info fs.FileInfo) {
	switch {
	case w == nil:
	case !nofollow.HardLinked(info):
		delete(w.linked, name)
	case !w.linked[name]:
		w.linked[name], w.lost = true, true // its other names have yet to be found
	}
}

func (w *watcher) close() {
	if w.events != nil {
		w.events.close()
		w.events = nil
	}
}
