package changes

import (
	"io/fs"
	"syscall"
	"time"
)

// touched returns when a file last changed in any way. Unlike the time of its
// content, no program can set this one.
func touched(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
