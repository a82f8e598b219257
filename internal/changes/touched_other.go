//go:build !linux && !darwin

package changes

import (
	"io/fs"
	"time"
)

func touched(info fs.FileInfo) time.Time { return info.ModTime() }
