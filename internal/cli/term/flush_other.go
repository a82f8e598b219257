//go:build unix && !linux

package term

import (
	"os"

	"golang.org/x/sys/unix"
)

func discardTyped(f *os.File) {
	_ = unix.IoctlSetPointerInt(int(f.Fd()), unix.TIOCFLUSH, unix.TCIFLUSH)
}
