// Package changes records what sessions do to a workspace, prints that as a
// patch, and takes it back.
//
// A run reads the whole tree twice: before its first call with effects, and
// when it ends. What differs is that run's span. Git is never run and no link is
// followed, since the workspace may be hostile.
package changes

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/bytelock"
	"github.com/belay/belay/internal/sqlitefile"
)

// An Archive is the folder that holds the snapshots:
//
//	lock                   a byte for each shelf
//	SHELF/changes.db       all that is kept of one tenant's workspace
//	SHELF/SESSION.mark     empty; its time is the session's last sign of life there
//
// SHELF and SESSION are hashes. This layout is part of the stored format.
type Archive string

// A shelf is the folder of one workspace.
type shelf string

const markSuffix = ".mark"

func name(tenant, what string) string {
	sum := sha256.Sum256([]byte(tenant + "\x00" + what))
	return hex.EncodeToString(sum[:16])
}

func (a Archive) shelf(tenant, workspace string) shelf {
	return shelf(filepath.Join(string(a), name(tenant, workspace)))
}

func (s shelf) mark(key belay.SessionKey) string {
	return filepath.Join(string(s), name(key.Tenant, key.ID)+markSuffix)
}

// lastAlive is zero where the session has no mark.
func (s shelf) lastAlive(key belay.SessionKey) time.Time {
	info, err := os.Stat(s.mark(key))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// shelves returns those that a session has used, the latest first.
func (a Archive) shelves(key belay.SessionKey) (shelves []shelf, _ error) {
	entries, err := os.ReadDir(string(a))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		if s := shelf(filepath.Join(string(a), e.Name())); !s.lastAlive(key).IsZero() {
			shelves = append(shelves, s)
		}
	}
	slices.SortFunc(shelves, func(s, t shelf) int { return t.lastAlive(key).Compare(s.lastAlive(key)) })
	return shelves, nil
}

// locked calls f while nobody else uses the shelf, in any process.
func (s shelf) locked(ctx context.Context, f func() error) error {
	archive := filepath.Dir(string(s))
	if err := os.MkdirAll(archive, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(archive, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.Sum256([]byte(filepath.Base(string(s))))
	if err := bytelock.Wait(ctx, file, int64(binary.BigEndian.Uint32(sum[:])>>1)); err != nil {
		return err
	}
	return f()
}

// Wrap returns a store that deletes a session's snapshots along with it.
func (a Archive) Wrap(store belay.Store) belay.Store { return forgetting{store, a} }

type forgetting struct {
	belay.Store
	archive Archive
}

// Delete takes the snapshots first: after a crash in between, the session is still there to delete.
func (f forgetting) Delete(ctx context.Context, key belay.SessionKey) error {
	shelves, err := f.archive.shelves(key)
	for _, s := range shelves {
		err = errors.Join(err, s.locked(ctx, func() error { return s.forget(ctx, key) }))
	}
	if err != nil {
		return fmt.Errorf("its snapshots cannot be deleted: %w", err)
	}
	return f.Store.Delete(ctx, key)
}

// forget removes the whole shelf with its last session.
func (s shelf) forget(ctx context.Context, key belay.SessionKey) error {
	entries, err := os.ReadDir(string(s))
	if err != nil {
		return err
	}
	other := func(e fs.DirEntry) bool {
		return strings.HasSuffix(e.Name(), markSuffix) && e.Name() != filepath.Base(s.mark(key))
	}
	if !slices.ContainsFunc(entries, other) {
		return os.RemoveAll(string(s))
	}
	forget := func(db *database) error { return db.forget(key.ID) }
	err = s.transact(ctx, forget)
	if sqlitefile.IsFull(err) {
		// Unlike the store, snapshots can be done without, so their copy may go to memory if no disk has room.
		err = sqlitefile.Rewrite(ctx, s.path(), sqlitefile.ScratchFolders(), func(pool *sql.DB) error { return s.transactIn(ctx, pool, forget) })
	}
	if err != nil {
		return err
	}
	return os.Remove(s.mark(key))
}
