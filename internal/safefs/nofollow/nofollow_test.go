//go:build unix

package nofollow

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setUp enters a folder that holds the file f, and describes that.
func setUp(t *testing.T) (Dir, os.FileInfo) {
	top := t.TempDir()
	t.Chdir(top)
	must(t, os.WriteFile("f", []byte("old"), 0o644))
	dir, err := Open(top, top, false)
	must(t, err)
	t.Cleanup(dir.Close)
	info, err := dir.Lstat("f")
	must(t, err)
	return dir, info
}

func holds(t *testing.T, want string, entries int) {
	t.Helper()
	got, _ := os.ReadFile("f")
	if all, _ := os.ReadDir("."); string(got) != want || len(all) != entries {
		t.Errorf("f holds %.20q, among %v", got, all)
	}
}

func TestWhatTakesAFilesPlaceIsNotOpened(t *testing.T) {
	for name, swap := range map[string]func() error{
		"link": func() error { return os.Symlink("other", "f") },
		"pipe": func() error { return syscall.Mkfifo("f", 0o644) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, info := setUp(t)
			must(t, os.WriteFile("other", nil, 0o644))
			must(t, os.Remove("f"))
			must(t, swap())
			if _, err := dir.OpenEntry(info); !errors.Is(err, ErrSwapped) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLinkToAFolderIsNotEntered(t *testing.T) {
	top := t.TempDir()
	must(t, os.Symlink(".", filepath.Join(top, "link")))
	if _, err := Open(top, filepath.Join(top, "link", "sub"), true); !errors.Is(err, ErrSwapped) {
		t.Errorf("got %v", err)
	}
}

func TestWriteKeepsALastMomentsChange(t *testing.T) {
	dir, info := setUp(t)
	must(t, os.WriteFile("f", []byte("theirs"), 0o644))
	for _, old := range []os.FileInfo{info, nil} {
		if err := dir.Write("f", old, []byte("mine")); !errors.Is(err, ErrChanged) {
			t.Errorf("got %v", err)
		}
		holds(t, "theirs", 1)
	}
}

// A limit on the size of files stands in for a full disk.
func TestFailedWriteLosesNothing(t *testing.T) {
	const limit = 1 << 20
	var was syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &was))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: was.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &was)) }()

	dir, _ := setUp(t)
	for links := 1; links <= 2; links++ {
		if links == 2 {
			must(t, os.Link("f", "g"))
		}
		info, _ := dir.Lstat("f")
		if err := dir.Write("f", info, make([]byte, 2*limit)); !errors.Is(err, syscall.EFBIG) {
			t.Errorf("got %v", err)
		}
		holds(t, "old", links)
	}
}
