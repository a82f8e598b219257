//go:build !linux && !darwin

package checkpoint

import (
	"io/fs"
	"math"
	"time"
)

func touched(info fs.FileInfo) time.Time { return info.ModTime() }

func born(_ string, info fs.FileInfo) time.Time { return info.ModTime() }

func freeSpace(string) int64 { return math.MaxInt64 }
