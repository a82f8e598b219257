//go:build !unix

package nofollow

import (
	"io/fs"
	"os"
)

// HardLinked reports whether a file has several names.
func HardLinked(fs.FileInfo) bool { return false }

func copyOwner(*os.File, fs.FileInfo) {}
