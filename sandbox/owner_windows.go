package sandbox

import (
	"io"
	"path/filepath"

	"golang.org/x/sys/windows"
)

type handle windows.Handle

func (h handle) Close() error { return windows.CloseHandle(windows.Handle(h)) }

// lockFolder takes a lock that ends with this process. It fails if another holds one.
func lockFolder(path string) (io.Closer, error) {
	name, err := windows.UTF16PtrFromString(filepath.Join(path, "lock"))
	if err != nil {
		return nil, err
	}
	const unshared = 0
	file, err := windows.CreateFile(name, windows.GENERIC_WRITE, unshared, nil, windows.OPEN_ALWAYS, windows.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, err
	}
	return handle(file), nil
}

// ownedByUs is asked about the temporary folder, which is each user's own here.
func ownedByUs(string) bool { return true }

func sameOwner(_, _ string) bool { return false }
