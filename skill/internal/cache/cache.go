// Package cache keeps packages under the hashes of their bytes, for any number
// of processes at once.
//
// An entry is a folder with the package's bytes and its unpacked files. It is
// checked whenever it is opened, made whole before it gets its name, and evicted
// only while nobody holds it.
package cache

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/bytelock"
	"github.com/belay/belay/skill/internal/archive"
)

const (
	stagePrefix      = ".stage-"
	unverifiedPrefix = "unverified-"
	// Each entry has this many bytes of the lock file. The first guards changes
	// to it, and each holder takes one of the rest.
	lockBytes = 64
)

// ErrMiss is the error of an entry that is absent, or damaged beyond repair.
var ErrMiss = errors.New("not in the cache")

// A Cache is a folder of packages.
type Cache struct {
	Dir      string
	MaxBytes int64
}

// A Key names an entry.
type Key struct {
	// Hash is "sha256:" and 64 hex digits, of the bytes as they really are.
	Hash string
	// Unverified keeps apart a package that was announced under another hash.
	Unverified bool
}

func (k Key) name() string {
	name := strings.TrimPrefix(k.Hash, "sha256:")
	if k.Unverified {
		return unverifiedPrefix + name
	}
	return name
}

// An Entry is held until it is closed, or its process dies.
type Entry struct {
	// Dir holds the unpacked files. Its path has no link in it.
	Dir  string
	lock *os.File
}

// Close lets the entry be evicted.
func (e *Entry) Close() error { return e.lock.Close() }

// files opens an archive. Any other data is taken for the text of a SKILL.md.
func files(data []byte) archive.Files {
	if archive.Is(data) {
		return archive.Open(data)
	}
	return archive.Of(map[string][]byte{"SKILL.md": data})
}

// Get opens an entry. Files that differ from the package are unpacked again.
func (c Cache) Get(ctx context.Context, key Key) (*Entry, error) { return c.open(ctx, key, nil) }

// Put adds the package whose hash is the key's, and opens it.
func (c Cache) Put(ctx context.Context, key Key, data []byte) (*Entry, error) {
	entry, err := c.open(ctx, key, data)
	if err == nil {
		c.evict()
	}
	return entry, err
}

func (c Cache) open(ctx context.Context, key Key, data []byte) (_ *Entry, err error) {
	lock, err := c.Lock(ctx, key.name())
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			lock.Close()
		}
	}()
	if c.Dir, err = filepath.EvalSymlinks(c.Dir); err != nil {
		return nil, err
	}
	dir := filepath.Join(c.Dir, key.name())
	stored, err := archive.ReadFile(filepath.Join(dir, "package"))
	sound := err == nil && archive.Sum(stored) == key.Hash
	if sound {
		data = stored
	} else if data == nil {
		return nil, ErrMiss
	}
	want, err := files(data).Digest() // so a hostile package is refused before a byte is written
	if err != nil {
		return nil, err
	}
	entry := &Entry{filepath.Join(dir, "files"), lock}
	if !sound || !holds(entry.Dir, want) {
		if err := c.write(key.name(), data); err != nil {
			return nil, err
		}
	}
	now := time.Now()
	_ = os.Chtimes(dir, now, now) // only the order of eviction depends on it
	guard := offset(key.name())
	for i := int64(1); i < lockBytes; i++ { // if all are taken, the entry is held anyway
		if taken, _ := bytelock.Try(lock, guard+i); taken {
			break
		}
	}
	return entry, bytelock.Release(lock, guard)
}

func holds(dir, digest string) bool {
	if resolved, err := filepath.EvalSymlinks(dir); err != nil || resolved != dir {
		return false
	}
	got, err := archive.Tree(os.DirFS(dir)).Digest()
	return err == nil && got == digest
}

func (c Cache) write(name string, data []byte) error {
	stage, dir := filepath.Join(c.Dir, stagePrefix+name), filepath.Join(c.Dir, name)
	defer os.RemoveAll(stage)
	err := errors.Join(os.RemoveAll(stage), os.Mkdir(stage, 0o700), os.WriteFile(filepath.Join(stage, "package"), data, 0o600))
	if err == nil {
		err = files(data).Extract(filepath.Join(stage, "files"))
	}
	if err == nil {
		err = os.RemoveAll(dir)
	}
	if err != nil {
		return err
	}
	return os.Rename(stage, dir)
}

func offset(name string) int64 {
	sum := sha256.Sum256([]byte(name))
	return int64(binary.BigEndian.Uint64(sum[:])>>16) * lockBytes
}

func (c Cache) lockFile() (*os.File, error) {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(c.Dir, ".lock"), os.O_RDWR|os.O_CREATE, 0o600)
}

// Lock waits for an exclusive lock on name, across processes. Closing the file releases it.
func (c Cache) Lock(ctx context.Context, name string) (*os.File, error) {
	lock, err := c.lockFile()
	if err != nil {
		return nil, err
	}
	if err := bytelock.Wait(ctx, lock, offset(name)); err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

// evict removes what dead processes left, and then the entries that were used
// longest ago, until the rest fit. What it cannot remove stays for the next time.
func (c Cache) evict() {
	lock, err := c.lockFile()
	if err != nil {
		return
	}
	defer lock.Close()
	var entries []fs.FileInfo
	listed, _ := os.ReadDir(c.Dir)
	for _, e := range listed {
		name, staged := strings.CutPrefix(e.Name(), stagePrefix)
		hash := strings.TrimPrefix(name, unverifiedPrefix)
		switch info, err := e.Info(); {
		case err != nil || len(hash) != 64 || strings.Trim(hash, "0123456789abcdef") != "": // not ours
		case staged:
			c.remove(lock, name, e.Name())
		default:
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, e := range entries {
		total += size(filepath.Join(c.Dir, e.Name()))
		if total > c.MaxBytes {
			c.remove(lock, e.Name(), e.Name())
		}
	}
}

// remove removes a folder of the entry name, unless that is in use.
func (c Cache) remove(lock *os.File, name, folder string) {
	guard := offset(name)
	if taken, _ := bytelock.Try(lock, guard); !taken {
		return
	}
	defer bytelock.Release(lock, guard) //nolint:errcheck // closing the file releases it too
	for i := int64(1); i < lockBytes; i++ {
		if bytelock.IsHeld(lock, guard+i) {
			return
		}
	}
	_ = os.RemoveAll(filepath.Join(c.Dir, folder))
}

func size(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			if info, err := e.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}
