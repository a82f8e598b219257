package changes

import (
	"io/fs"
	"syscall"
	"time"
)

func touched(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctimespec.Unix())
}
