//go:build !linux

package nofollow

import (
	"io/fs"
	"os"
)

func (Dir) copyXattrs(*os.File, fs.FileInfo) error { return nil }
