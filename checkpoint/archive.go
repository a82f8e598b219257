package checkpoint

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/fspath"
)

// An Archive is a folder of checkpoints, which any number of processes can share. Keep it
// from commands and file tools. It is safe for concurrent use.
type Archive struct {
	// dir holds what follows. SHELF, SESSION and ID are hashes, and the layout is part of the stored format.
	//
	//	lock                   a byte for each shelf and each branch
	//	branches/ID/NAME       a branch's copy, with its record in ID.json, and in ID.pending what it has yet to get
	//	SHELF/changes.db       all that is kept of one tenant's workspace
	//	SHELF/SESSION.mark     empty: its time is the session's last sign of life, and a byte is locked for each running call
	dir string

	mu     sync.Mutex
	byName map[string]*shelf
}

// Open returns the archive in a folder, which is made when it is first needed. The caller must close it.
func Open(dir string) *Archive {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if resolved, err := fspath.Resolve("", dir); err == nil { // branches lie in it, and a workspace's path has no links
		dir = resolved
	}
	return &Archive{dir: dir, byName: map[string]*shelf{}}
}

// Close releases the databases and stops watching the workspaces.
func (a *Archive) Close() (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.byName {
		err = errors.Join(err, s.rest())
	}
	return err
}

func name(tenant, what string) string {
	sum := sha256.Sum256([]byte(tenant + "\x00" + what))
	return hex.EncodeToString(sum[:16])
}

func (a *Archive) shelf(name string) *shelf {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byName[name] == nil {
		a.byName[name] = &shelf{dir: filepath.Join(a.dir, name), turn: make(chan struct{}, 1)}
	}
	return a.byName[name]
}

// shelves returns those that a session has used, the latest first.
func (a *Archive) shelves(key belay.SessionKey) (shelves []*shelf, _ error) {
	entries, err := os.ReadDir(a.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		if !lastAlive(filepath.Join(a.dir, e.Name(), markName(key))).IsZero() {
			shelves = append(shelves, a.shelf(e.Name()))
		}
	}
	slices.SortFunc(shelves, func(s, t *shelf) int { return lastAlive(t.mark(key)).Compare(lastAlive(s.mark(key))) })
	return shelves, nil
}

const markSuffix = ".mark"

func markName(key belay.SessionKey) string { return name(key.Tenant, key.ID) + markSuffix }

// lastAlive is zero where there is no such mark.
func lastAlive(mark string) time.Time {
	info, err := os.Stat(mark)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Wrap returns a store that deletes a session's checkpoints and branch along with it.
func (a *Archive) Wrap(store belay.Store) belay.Store { return forgetting{store, a} }

type forgetting struct {
	belay.Store
	archive *Archive
}

// Delete takes the checkpoints first: after a crash in between, the session is still there to delete.
func (f forgetting) Delete(ctx context.Context, key belay.SessionKey) error {
	shelves, err := f.archive.shelves(key)
	if b, branchErr := f.archive.Branch(key); branchErr == nil {
		err = errors.Join(err, lock(ctx, f.archive.dir, b.id, b.removeFiles))
	}
	for _, s := range shelves {
		err = errors.Join(err, s.locked(ctx, func() error { return s.forget(ctx, key) }))
	}
	if err != nil {
		return fmt.Errorf("its checkpoints cannot be deleted: %w", err)
	}
	return f.Store.Delete(ctx, key)
}
