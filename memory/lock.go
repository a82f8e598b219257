package memory

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/bytelock"
)

// Callers share a few locks, so that an erased caller leaves no lock file behind. Each is a
// semaphore as well as a file, since some systems lock a file for the whole process.
var stripes = sync.OnceValue(func() (all [stripeCount]*semaphore.Weighted) {
	for i := range all {
		all[i] = semaphore.NewWeighted(1)
	}
	return all
})

const stripeCount = 64

// lock keeps out every other writer of a caller's pages, in any process, until
// unlock or this process's death. Readers need none, as a page is replaced whole.
func (w *Wiki) lock(ctx context.Context, caller belay.Caller) (unlock func(), err error) {
	stripe := crc32.ChecksumIEEE([]byte(caller.Tenant+"\x00"+caller.User)) % stripeCount
	name := filepath.Join(w.dir, ".locks", fmt.Sprint(stripe))
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("nothing was changed, as another writer holds the wiki: %w", ctx.Err())
		}
	}()
	sem := stripes()[stripe]
	if err := sem.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		sem.Release(1)
		return nil, err
	}
	unlock = func() {
		_ = bytelock.Release(file, 0)
		file.Close()
		sem.Release(1)
	}
	if err := bytelock.Wait(ctx, file, 0); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}
