//go:build !unix

package nofollow

import (
	"io/fs"
	"os"
)

func hardLinked(fs.FileInfo) bool { return false }

func copyOwner(*os.File, fs.FileInfo) {}
