package checkpoint

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// A span is the time in which one call could write, and what changed in it.
type span struct {
	id int64
	// session, turn and call are those of the outermost call, if a child made this one.
	// A span of format 1 has no turn, and covers the calls up to the next.
	session, turn, call string
	workspace           string
	// began is by the file system's clock. In format 1 it is when the span was undone, if it was.
	began time.Time
	state spanState
	reach reach
	// problem says why the changes are not known.
	problem string
	// refs are git's that it moved.
	refs []string
	// outside names the tool, if that may have had effects beyond the workspace.
	outside string
}

type spanState string

const (
	open   spanState = "open" // its call is running, or has crashed
	closed spanState = "closed"
	undone spanState = "undone"
)

// A reach is what a span can have written.
type reach string

const (
	anyPath reach = "any"
	// declaredPaths are those of its first changes, which are stored before it runs.
	declaredPaths reach = "declared"
	// byJob is the time after a call in which a background job runs, and the user may be at work too.
	byJob reach = "job"
)

// addSpan gives s its id.
func (db *database) addSpan(s *span) error {
	return db.each(`INSERT INTO span VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, x'', ?) RETURNING id`,
		[]any{s.session, s.turn, s.call, []byte(s.workspace), s.began.UnixNano(), s.state, s.reach, s.problem, s.outside}, []any{&s.id}, func() {})
}

func (db *database) closeSpan(s *span) error {
	return db.execLazily(`UPDATE span SET state = ?, problem = ?, refs = coalesce(?, x'') WHERE id = ?`, closed, s.problem, []byte(strings.Join(s.refs, "\n")), s.id)
}

// spans returns those that meet a condition, oldest first.
func (db *database) spans(condition string, args ...any) (spans []*span, _ error) {
	var s span
	var began int64
	var refs string
	err := db.each(`SELECT id, session, turn, call, workspace, began, state, reach, problem, refs, outside FROM span WHERE `+condition+` ORDER BY id`, args,
		[]any{&s.id, &s.session, &s.turn, &s.call, &s.workspace, &began, &s.state, &s.reach, &s.problem, &refs, &s.outside},
		func() {
			s.began, s.refs = time.Unix(0, began), strings.FieldsFunc(refs, func(r rune) bool { return r == '\n' })
			spans = append(spans, new(s))
		})
	return spans, err
}

// saveChange adds a change, or replaces one that has an id.
func (db *database) saveChange(c change) error {
	return db.exec(`REPLACE INTO change VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, c.id, c.span.id, []byte(c.path),
		c.old.kind, c.old.perm, c.old.sum, c.new.kind, c.new.perm, c.new.sum, c.ignored, c.doubtful, c.arrived)
}

// changes returns those of the spans, in the order in which they were found.
func (db *database) changes(spans ...*span) (changes []change, err error) {
	for _, s := range spans {
		c := change{span: s}
		err = cmp.Or(err, db.each(`SELECT id, path, old_kind, old_perm, old_sum, new_kind, new_perm, new_sum, ignored, doubtful, arrived FROM change WHERE span = ?`, []any{s.id},
			[]any{&c.id, &c.path, &c.old.kind, &c.old.perm, &c.old.sum, &c.new.kind, &c.new.perm, &c.new.sum, &c.ignored, &c.doubtful, &c.arrived},
			func() { changes = append(changes, c) }))
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.id, b.id) })
	return changes, err
}

// flips returns the events at which a span was undone and redone, by turns.
func (db *database) flips(s *span) (seqs []int64, _ error) {
	var seq int64
	err := db.each(`SELECT seq FROM flip WHERE span = ? ORDER BY seq`, []any{s.id}, []any{&seq}, func() { seqs = append(seqs, seq) })
	return seqs, err
}
