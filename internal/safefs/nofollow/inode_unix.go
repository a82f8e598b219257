//go:build unix

package nofollow

import (
	"io/fs"
	"os"
	"syscall"
)

// HardLinked reports whether a file has several names.
func HardLinked(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink > 1
}

// copyOwner ignores failure: only root can change a file's owner.
func copyOwner(f *os.File, from fs.FileInfo) {
	if stat, ok := from.Sys().(*syscall.Stat_t); ok && f.Chown(int(stat.Uid), int(stat.Gid)) != nil {
		_ = f.Chown(-1, int(stat.Gid))
	}
}
