package gitrepo

import (
	"io/fs"
	"syscall"
	"time"
)

// changeTime is the one time of a file that a command cannot set.
func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
