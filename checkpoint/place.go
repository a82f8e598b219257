package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/nofollow"
)

// A place is a folder in which calls work. The paths in it are relative, with slashes.
type place struct {
	dir  string // absolute, and free of links
	tree int64
	// hidden paths are absolute. Where they are not known, guessHidden keeps out of all that was skipped before.
	hidden      []string
	guessHidden bool
}

func (p *place) path(name string) string { return filepath.Join(p.dir, filepath.FromSlash(name)) }

func (p *place) prefix() string { return asPrefix(p.dir) }

func asPrefix(dir string) string { return strings.TrimSuffix(filepath.ToSlash(dir), "/") + "/" }

func (p *place) hides(name string) bool {
	return len(p.hidden) > 0 && fspath.Covers(p.hidden, p.path(name))
}

// open refuses a folder that has been replaced by a link.
func (p *place) open() (nofollow.Dir, error) {
	if resolved, err := fspath.Resolve("", p.dir); err != nil || resolved != p.dir {
		return nofollow.Dir{}, fmt.Errorf("%s has become a link", p.dir)
	}
	return nofollow.Open(p.dir, p.dir, false)
}

// parent opens the folder of a path.
func (p *place) parent(name string, create bool) (nofollow.Dir, error) {
	return nofollow.Open(p.dir, p.path(path.Dir(name)), create)
}

// folders opens the folder of one path after another, and keeps the last.
type folders struct {
	*place
	name string
	last nofollow.Dir
}

func (f *folders) of(name string) (dir nofollow.Dir, err error) {
	if f.name != path.Dir(name) {
		f.close()
		if f.last, err = f.parent(name, false); err == nil {
			f.name = path.Dir(name)
		}
	}
	return f.last, err
}

func (f *folders) close() {
	if f.name != "" {
		f.last.Close()
		f.name = ""
	}
}

// A sighting is what a path is now.
type sighting struct {
	version
	data []byte
	info fs.FileInfo // nil if there is nothing
}

// inspect finds nothing below a file or a link.
func (p *place) inspect(name string) (s sighting, _ error) {
	dir, err := p.parent(name, false)
	if err == nil {
		defer dir.Close()
		s.info, err = dir.Lstat(path.Base(name))
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, nofollow.ErrNotFolder), errors.Is(err, nofollow.ErrSwapped):
		return sighting{}, nil
	case err != nil:
		return sighting{}, err
	case s.info.IsDir():
		s.version = version{kind: folder, perm: s.info.Mode().Perm()}
	case s.info.Mode().Type()&^fs.ModeSymlink != 0:
		s.version = specialFile
	default:
		if s.version, s.data = read(dir, s.info); s.hasContent() {
			s.sum = hash(s.data)
		}
	}
	return s, nil
}

// read returns a file or a link, less the sum of its content.
func read(dir nofollow.Dir, info fs.FileInfo) (version, []byte) {
	if info.Mode()&fs.ModeSymlink != 0 {
		if target, err := dir.Readlink(info.Name()); err == nil {
			return version{kind: link}, []byte(target)
		}
	} else if data, err := readFile(dir, info, maxFileSize); err == nil {
		return version{kind: file, perm: info.Mode().Perm()}, data
	}
	return unkeptVersion(info), nil
}

func readFile(dir nofollow.Dir, info fs.FileInfo, limit int64) ([]byte, error) {
	if info.Size() > limit {
		return nil, errors.New("it is too large")
	}
	f, err := dir.OpenEntry(info)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, info.Size())
	n, err := io.ReadFull(f, data)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = nil // it is being written, so its stamp will differ
	}
	return data[:n], err
}
