package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/belay/belay/internal/sqlitefile"
)

// Check reads every checkpoint, and fails if any is damaged.
func (a *Archive) Check(ctx context.Context) error {
	entries, err := os.ReadDir(a.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		s := a.shelf(e.Name())
		if info, statErr := os.Stat(s.path()); statErr == nil && info.Size() > 0 {
			err = errors.Join(err, s.view(ctx, func(db *database) error { return s.check(ctx, db) }))
		}
	}
	return err
}

func (s *shelf) check(ctx context.Context, db *database) error {
	var sum string
	var data []byte
	intact := true
	err := sqlitefile.Check(ctx, db.conn)
	if err == nil {
		err = db.each(`SELECT sum, data FROM content`, nil, []any{&sum, &data}, func() { intact = intact && hash(data) == sum })
	}
	if err == nil && !intact {
		err = sqlitefile.ErrDamaged
	}
	if sqlitefile.IsDamaged(err) {
		return fmt.Errorf("%s: %w: delete its folder, which loses only the diffs and undo of one workspace", s.path(), err)
	}
	return err
}
