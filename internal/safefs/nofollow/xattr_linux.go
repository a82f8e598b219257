package nofollow

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// maxXattr is the kernel's limit on a value, and on a list of names.
const maxXattr = 64 << 10

// copyXattrs gives f the extended attributes of old, where that is permitted.
// An ACL is one of them, and the same mode without it can let more people in.
func (d Dir) copyXattrs(f *os.File, old fs.FileInfo) error {
	if !old.Mode().IsRegular() {
		return nil
	}
	from, err := d.OpenEntry(old)
	if err != nil {
		return unlessRefused(err)
	}
	defer from.Close()
	src, dst := int(from.Fd()), int(f.Fd())
	_ = unix.Fremovexattr(dst, "system.posix_acl_access") // the folder's default, if it has one
	buf := make([]byte, maxXattr)
	n, err := unix.Flistxattr(src, buf)
	if err != nil {
		return unlessRefused(err)
	}
	for name := range strings.SplitSeq(string(buf[:n]), "\x00") {
		switch name {
		case "", "security.capability", "security.ima", "security.evm": // these vouch for the old contents
			continue
		}
		n, err := unix.Fgetxattr(src, name, buf)
		if err == nil {
			err = unix.Fsetxattr(dst, name, buf[:n], 0)
		}
		if unlessRefused(err) != nil {
			return fmt.Errorf("its attribute %s cannot be kept: %w", name, err)
		}
	}
	return nil
}

func unlessRefused(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
