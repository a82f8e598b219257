// Package archive reads, checks and writes the files of a package. Zip, tar and
// folders all pass the same checks, so that no format has a way round a limit.
package archive

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/internal/text/clip"
)

// The limits of one package.
const (
	MaxBytes    = 20 << 20 // packed
	MaxExpanded = 100 << 20
	MaxMembers  = 2000
	maxName     = 512
	maxDepth    = 32
)

// A member is an entry as its source declares it.
type member struct {
	name string
	mode fs.FileMode
	size int64
	open func() (io.ReadCloser, error)
}

func (m member) executable() bool { return m.mode&0o111 != 0 }

// Files are the members of a package, not yet read or checked.
type Files func(visit func(member) error) error

// each visits the members that pass every check, and stops at one that does not.
func (f Files) each(visit func(member) error) error {
	type spelling struct {
		name           string
		folder, listed bool
	}
	seen := map[string]spelling{} // by folded name: on some systems, A overwrites a
	count, total := 0, int64(0)
	check := func(m member) error {
		total += min(max(m.size, 0), MaxExpanded+1)
		if m.size < 0 || total > MaxExpanded {
			return fmt.Errorf("takes the package past %d MiB unpacked", MaxExpanded>>20)
		}
		if !m.mode.IsRegular() && !m.mode.IsDir() {
			return errors.New("is a link or a special file, and a package holds only files and folders")
		}
		for name := m.name; name != "."; name = path.Dir(name) {
			self, key := name == m.name, strings.ToLower(name)
			earlier, ok := seen[key]
			folder := !self || m.mode.IsDir()
			if ok && (earlier.name != name || earlier.folder != folder || self && earlier.listed) {
				return fmt.Errorf("repeats the name %q", earlier.name)
			}
			seen[key] = spelling{name, folder, self || earlier.listed}
		}
		if len(seen) > 2*MaxMembers {
			return errors.New("makes too many folders")
		}
		return visit(m)
	}
	return f(func(m member) (err error) {
		count++
		if count > MaxMembers {
			return errTooMany
		}
		given := m.name
		if m.name, err = clean(given); err == nil && m.name == "." && !m.mode.IsDir() {
			err = errors.New("has no name")
		} else if err == nil {
			err = check(m)
		}
		if err != nil {
			return fmt.Errorf("%q %w", clip.Chars(given, 120), err)
		}
		return nil
	})
}

var errTooMany = fmt.Errorf("it has over %d files and folders", MaxMembers)

func clean(name string) (string, error) {
	switch parts := strings.Split(name, "/"); {
	case name == "":
		return "", errors.New("has no name")
	case len(name) > maxName || len(parts) > maxDepth:
		return "", fmt.Errorf("has a name of over %d bytes or %d levels", maxName, maxDepth)
	case name[0] == '/' || slices.Contains(parts, ".."):
		return "", errors.New("leads out of the package")
	case strings.ContainsAny(name, `\:`) || strings.ContainsFunc(name, unicode.IsControl) || !utf8.ValidString(name):
		return "", errors.New("has a backslash, a colon or a byte that is not text in its name")
	case !filepath.IsLocal(name):
		return "", errors.New("has a name that this system reserves")
	}
	return path.Clean(name), nil
}

// copyTo holds a member to the size that it declared.
func (m member) copyTo(w io.Writer) error {
	r, err := m.open()
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	defer r.Close()
	switch n, err := io.Copy(w, io.LimitReader(r, m.size+1)); {
	case err != nil:
		return fmt.Errorf("cannot be copied: %w", err)
	case n != m.size:
		return fmt.Errorf("does not have the %d bytes that it declares", m.size)
	}
	return nil
}

// Sum returns the hash of some bytes, as "sha256:" and hex.
func Sum(data []byte) string {
	sum := sha256.Sum256(data)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// Digest checks the whole package without writing anything, and returns a hash
// of its files' names and contents. It is the same for every format and system.
func (f Files) Digest() (string, error) {
	var lines []string
	err := f.each(func(m member) error {
		if m.mode.IsDir() {
			return nil
		}
		h := sha256.New()
		err := m.copyTo(h)
		lines = append(lines, fmt.Sprintf("%s\x00%x\n", m.name, h.Sum(nil)))
		return err
	})
	slices.Sort(lines)
	return Sum([]byte(strings.Join(lines, ""))), err
}

// Find returns the first file that matches by its name and its first 8 KiB, or "".
func (f Files) Find(match func(name string, head []byte) bool) (found string, _ error) {
	err := f.each(func(m member) error {
		if found != "" || m.mode.IsDir() {
			return nil
		}
		r, err := m.open()
		if err != nil {
			return fmt.Errorf("cannot be read: %w", err)
		}
		defer r.Close()
		head, err := io.ReadAll(io.LimitReader(r, 8<<10))
		if match(m.name, head) {
			found = m.name
		}
		return err
	})
	return found, err
}

// Extract writes the package to a new folder, and leaves none if it fails.
func (f Files) Extract(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	err := f.each(func(m member) error {
		target := filepath.Join(dir, filepath.FromSlash(m.name))
		if m.mode.IsDir() {
			return os.MkdirAll(target, 0o700)
		}
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return err
		}
		perm := fs.FileMode(0o600)
		if m.executable() {
			perm = 0o700
		}
		out, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
		if err != nil {
			return err
		}
		return errors.Join(m.copyTo(out), out.Close())
	})
	if err != nil {
		_ = os.RemoveAll(dir)
	}
	return err
}

// Zip returns the files as a zip that holds no time or owner, so that the same
// files give the same bytes.
func (f Files) Zip() ([]byte, error) {
	var out bounded
	w := zip.NewWriter(&out)
	err := f.each(func(m member) error {
		if m.mode.IsDir() {
			return nil
		}
		header := &zip.FileHeader{Name: m.name, Method: zip.Deflate, Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)}
		header.SetMode(0o644)
		if m.executable() {
			header.SetMode(0o755)
		}
		entry, err := w.CreateHeader(header)
		if err != nil {
			return err
		}
		return m.copyTo(entry)
	})
	if err == nil {
		err = w.Close()
	}
	return out, err
}

var errTooLarge = fmt.Errorf("the package is over the limit of %d MiB", MaxBytes>>20)

type bounded []byte

func (b *bounded) Write(p []byte) (int, error) {
	if len(*b)+len(p) > MaxBytes {
		return 0, errTooLarge
	}
	*b = append(*b, p...)
	return len(p), nil
}

// ReadAll reads a packed package, up to its limit.
func ReadAll(r io.Reader) ([]byte, error) {
	var out bounded
	_, err := io.Copy(&out, r)
	return out, err
}

// ReadFile is [ReadAll] for a regular file.
func ReadFile(name string) ([]byte, error) {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadAll(f)
}
