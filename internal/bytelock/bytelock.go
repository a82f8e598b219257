// Package bytelock locks single bytes of a file between processes. The kernel
// drops a lock when its holder dies, however it dies.
//
// Lock libraries such as gofrs/flock lock a whole file with flock(2). That would take
// a file and a descriptor for each session, and on Linux it does not exclude the
// fcntl(2) locks that released versions of Belay hold on the same files.
package bytelock

import (
	"context"
	"os"
	"time"
)

const pollInterval = 2 * time.Millisecond

// Wait locks a byte as soon as it is free. It polls, because a wait in the kernel
// cannot be cancelled. The lock libraries take flock(2) locks on whole files, which neither
// cover one byte nor exclude the fcntl locks that running copies of Belay hold.
func Wait(ctx context.Context, f *os.File, offset int64) error {
	for {
		if locked, err := Try(f, offset); locked || err != nil {
			return err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
