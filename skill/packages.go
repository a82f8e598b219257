package skill

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/skill/internal/archive"
	"github.com/belay/belay/skill/internal/cache"
)

// ErrHashMismatch is in the error of a package whose bytes are not those announced.
var ErrHashMismatch = errors.New("the package does not have the expected hash")

// A Cache says how packages are fetched, and where they are kept by their hashes.
// Processes can share its folder. A package is checked each time that it is used.
type Cache struct {
	// Dir defaults to belay/skills in the user's cache folder.
	Dir string
	// MaxBytes is the size past which the packages that were used longest ago are
	// removed, unless they are in use: 1 GiB if zero.
	MaxBytes int64
	// RequireHash refuses a package that is listed without a hash. Otherwise such
	// a package carries a warning.
	RequireHash bool
	// AllowHashMismatch accepts a download that has the wrong hash, keeps it apart
	// and warns. It never applies to a package that is pinned, planned or installed.
	AllowHashMismatch bool
	// Client defaults to [http.DefaultClient].
	Client *http.Client
}

func (c Cache) store() (cache.Cache, error) {
	dir, err := stateDir(c.Dir, "skills")
	return cache.Cache{Dir: dir, MaxBytes: cmp.Or(c.MaxBytes, 1<<30)}, err
}

func stateDir(given, name string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "belay", name), err
}

// A packaged skill has its files in an archive.
type packaged struct {
	cache    Cache
	download func(context.Context) ([]byte, error)
	// local is set for the program's own files, which need no hash.
	local bool
	// last is the cache key of the last download. A missing or wrong listed hash does not give it.
	last atomic.Pointer[cache.Key]
}

// parseHash reads "algorithm:hex" or bare hex.
func parseHash(text string) (string, error) {
	digits := strings.TrimPrefix(key(text), "sha256:")
	if len(digits) != 64 || strings.Trim(digits, "0123456789abcdef") != "" {
		return "", fmt.Errorf("the hash %q is not sha256: and 64 hex digits, the only kind that is supported", clip.Line(text, 80))
	}
	return "sha256:" + digits, nil
}

// Fetch returns the skill with its Body and Dir. For a package, that takes a
// download or a check of the cache.
func (s Skill) Fetch(ctx context.Context) (Skill, error) {
	o, err := s.open(ctx, nil)
	if err != nil {
		return s, fmt.Errorf("skill %s: %w", s.Name, err)
	}
	defer o.Close()
	return o.Skill, nil
}

// An opened skill has its body and its folder, which stays until it is closed.
type opened struct {
	Skill
	entry *cache.Entry // nil unless it is a package
	key   cache.Key
	// own is the package's SKILL.md, which may differ from its listing.
	own *Skill
}

func (o *opened) Close() error {
	if o.entry == nil {
		return nil
	}
	return o.entry.Close()
}

func (s Skill) open(ctx context.Context, t *trace) (*opened, error) {
	o := &opened{Skill: s}
	if s.pkg == nil {
		// A command may have put a link in the folder's place since it was listed.
		if dir, err := resolve(s.Dir); s.Dir != "" && (err != nil || dir != s.Dir) {
			return nil, blockedError{fmt.Errorf("its folder %s is gone, or now leads elsewhere", s.Dir)}
		}
		return o, nil
	}
	err := o.unpack(ctx, t)
	if err == nil {
		err = o.read()
	}
	if err != nil {
		_ = o.Close()
		return nil, err
	}
	return o, nil
}

// unpack finds the package in the cache, or puts it there.
func (o *opened) unpack(ctx context.Context, t *trace) error {
	store, err := o.pkg.cache.store()
	if err != nil {
		return err
	}
	o.key = cache.Key{Hash: o.Hash}
	if o.Hash == "" {
		o.key = *cmp.Or(o.pkg.last.Load(), &o.key)
	}
	if o.Hash == "" && !o.pkg.local {
		o.warnOnce("it is listed without a hash, so it was not verified")
	}
	if o.key.Hash != "" {
		if o.entry, err = store.Get(ctx, o.key); err == nil {
			t.emit("skill.package.cache_hit", event{Attributes: attributes{CacheHit: true}})
			return nil
		} else if !errors.Is(err, cache.ErrMiss) {
			return err
		}
	}

	began := time.Now()
	data, err := o.pkg.download(ctx)
	if err != nil {
		return err
	}
	t.emit("skill.package.downloaded", event{began: began})
	began, o.key = time.Now(), cache.Key{Hash: archive.Sum(data)}
	o.key.Unverified = o.Hash != "" && o.Hash != o.key.Hash
	if o.key.Unverified {
		t.emit("skill.package.hash_verified", event{began: began, Status: "failed", Category: "hash_verification_failed"})
		err := fmt.Errorf("%w: it should be %s and is %s", ErrHashMismatch, o.Hash, o.key.Hash)
		if !o.pkg.cache.AllowHashMismatch || o.plan != nil {
			return err
		}
		o.warnOnce(err.Error() + "; it is used unverified, as the user allows")
	} else if o.Hash != "" {
		t.emit("skill.package.hash_verified", event{began: began})
	}
	began = time.Now()
	if o.entry, err = store.Put(ctx, o.key, data); err != nil {
		t.emit("skill.package.extracted", event{began: began, Status: "failed", Category: "extract_failed"})
		return fmt.Errorf("the package is refused: %w", err)
	}
	t.emit("skill.package.extracted", event{began: began})
	o.pkg.last.Store(new(o.key))
	return nil
}

func (o *opened) warnOnce(text string) {
	if !slices.Contains(o.Warnings, text) {
		o.warn("%s", text)
	}
}

// read fills in the fields that a listing lacks from the package's SKILL.md.
func (o *opened) read() error {
	file, err := outermostSkillFile(o.entry.Dir)
	if err != nil {
		return err
	}
	var buf bytes.Buffer
	var own *Skill
	if err = new(finder).read(file, &buf); err == nil {
		own, err = parse(buf.Bytes(), o.Name)
	}
	if err != nil {
		return fmt.Errorf("its %s: %w", skillFile, err)
	}
	o.Dir, o.Body, o.Header, o.AllowedTools = filepath.Dir(file), own.Body, own.Header, own.AllowedTools
	o.Description, o.Version = cmp.Or(o.Description, own.Description), cmp.Or(o.Version, own.Version)
	o.own = own
	if own.Name != o.Name {
		o.warnOnce(fmt.Sprintf("its %s names it %s", skillFile, own.Name))
	}
	return nil
}

func outermostSkillFile(dir string) (found string, _ error) {
	err := filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && isSkillFile(e.Name()) && (found == "" || len(fspath.Names(path)) < len(fspath.Names(found))) {
			found = path
		}
		return err
	})
	if err == nil && found == "" {
		err = fmt.Errorf("the package has no %s", skillFile)
	}
	return found, err
}
