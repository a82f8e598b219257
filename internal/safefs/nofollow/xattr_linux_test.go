package nofollow

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

const accessACL = "system.posix_acl_access"

// aclFor lets the owner and one other user read and write, and not the file's group.
func aclFor(user uint32) []byte {
	const nobody = 1<<32 - 1
	data := binary.LittleEndian.AppendUint32(nil, 2)
	for _, e := range []struct {
		Tag, Perm uint16
		ID        uint32
	}{{0x01, 6, nobody}, {0x02, 6, user}, {0x04, 0, nobody}, {0x10, 6, nobody}, {0x20, 0, nobody}} {
		data, _ = binary.Append(data, binary.LittleEndian, e)
	}
	return data
}

func setAttribute(t *testing.T, path, name string, value []byte) {
	t.Helper()
	err := unix.Setxattr(path, name, value, 0)
	if errors.Is(err, unix.ENOTSUP) {
		t.Skipf("the temporary folder cannot hold %s", name)
	}
	must(t, err)
}

func attribute(name string) []byte {
	value := make([]byte, 256)
	n, err := unix.Getxattr("f", name, value)
	if err != nil {
		return nil
	}
	return value[:n]
}

// Without its ACL, the file's mode would let the whole group write.
func TestAFileKeepsItsExtendedAttributes(t *testing.T) {
	for name, value := range map[string][]byte{"user.origin": []byte("scanner"), accessACL: aclFor(1234)} {
		t.Run(name, func(t *testing.T) {
			dir, _ := setUp(t)
			setAttribute(t, "f", name, value)
			info, err := dir.Lstat("f")
			must(t, err)
			must(t, dir.Write("f", info, []byte("new")))
			holds(t, "new", 1)
			if got := attribute(name); !bytes.Equal(got, value) {
				t.Errorf("got %q, want %q", got, value)
			}
		})
	}
}

func TestAFileDoesNotGainItsFoldersACL(t *testing.T) {
	dir, info := setUp(t)
	setAttribute(t, ".", "system.posix_acl_default", aclFor(1234))
	must(t, dir.Write("f", info, []byte("new")))
	if got := attribute(accessACL); got != nil {
		t.Errorf("the file now has the ACL %x", got)
	}
}
