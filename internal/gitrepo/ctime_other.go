//go:build !linux && !darwin

package gitrepo

import (
	"io/fs"
	"time"
)

// changeTime has every folder listed again.
func changeTime(fs.FileInfo) time.Time { return time.Now() }
