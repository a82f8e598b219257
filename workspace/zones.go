package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/nofollow"
	"github.com/belay/belay/internal/safefs/pathglob"
)

// maxPath is the length of the longest path that a model may name.
const maxPath = 4096

// zones says what the file tools may touch. Its paths are resolved once, so that
// a link made later moves no zone.
type zones struct {
	dir, home          string
	readable, writable []string // each holds dir; what is writable is readable
	askRead, askWrite  []string // likewise
	readOnly, hidden   []string
	protected          []pathglob.Glob
	// checkout is the top of the repository that dir is a subfolder of, if any.
	checkout string
	// tmp, if set, stands for /tmp.
	tmp string
	// inPlaceOfTmp is the folder to advise, in a tier whose commands have no /tmp.
	inPlaceOfTmp string
}

// hostState would describe the host to the file tools: /proc/self/environ holds its keys.
var hostState = []string{"/proc", "/sys", "/dev"}

// A use is what a tool does with a path.
type use string

const (
	reading use = "read"
	writing use = "write"
)

func newZones(config Config) (z zones, err error) {
	z.home, _ = os.UserHomeDir() // without one, "~" is an ordinary name
	if z.dir, err = filepath.Abs(cmp.Or(config.Dir, config.Sandbox.Workspace)); err == nil {
		z.dir, err = filepath.EvalSymlinks(z.dir)
	}
	if err != nil {
		return z, fmt.Errorf("cannot use the folder: %w", err)
	}
	if info, err := os.Stat(z.dir); err != nil || !info.IsDir() {
		return z, fmt.Errorf("%s is not a folder", z.dir)
	}
	resolve := func(names ...string) (paths []string) {
		for _, name := range names {
			path, bad := z.resolve(name)
			paths, err = append(paths, path), cmp.Or(err, bad)
		}
		return paths
	}
	z.writable = append(resolve(config.Sandbox.Write...), z.dir)
	z.readable = append(resolve(config.Sandbox.Read...), z.writable...)
	z.askWrite = resolve(config.AskWrite...)
	z.askRead = append(resolve(config.AskRead...), z.askWrite...)
	z.readOnly, z.hidden = resolve(config.Sandbox.ReadOnly...), resolve(config.Sandbox.Hide...)
	for _, text := range config.Sandbox.Protect {
		glob, _ := pathglob.Parse(text) // the sandbox refuses a bad one
		z.protected = append(z.protected, glob.In(z.dir, z.home))
	}
	z.hidden = append(z.hidden, hostState...)
	return z, err
}

// resolve returns where a name leads from the workspace.
func (z *zones) resolve(name string) (string, error) { return z.resolveFrom(z.dir, name) }

func (z *zones) resolveFrom(dir, name string) (string, error) {
	switch {
	case name == "":
		return "", belay.CodeArgumentError.Errorf("A path is empty.")
	case len(name) > maxPath || strings.ContainsRune(name, 0):
		return "", belay.CodeArgumentError.Errorf("A path must have at most %d bytes, and no NUL.", maxPath)
	}
	name = fspath.ExpandHome(z.home, name)
	path, err := fspath.Resolve(dir, name)
	if err == nil && z.tmp != "" && fspath.Within("/tmp", path) && !fspath.WithinAny(z.readable, path) {
		path, err = fspath.Resolve(dir, z.tmp+path[len("/tmp"):])
	}
	if err != nil {
		return "", failed("follow", name, err)
	}
	return path, nil
}

// checkPath refuses a resolved path, or says whether it takes an approval.
func (z *zones) checkPath(path string, u use) (ask bool, err error) {
	trusted, wider := z.readable, z.askRead
	if u == writing {
		trusted, wider = z.writable, z.askWrite
	}
	ask = !fspath.WithinAny(trusted, path)
	switch {
	case z.hides(path):
		return false, belay.CodePathBlocked.Errorf("%s is hidden from the tools.", z.show(path))
	case ask && !fspath.WithinAny(wider, path) && z.inPlaceOfTmp != "":
		return false, belay.CodePathBlocked.Errorf("/tmp is closed in this tier. Use the commands' $TMPDIR, which is %s.", z.inPlaceOfTmp)
	case ask && !fspath.WithinAny(wider, path):
		return false, belay.CodePathBlocked.Errorf("%s is outside the workspace (%s). The user can allow it with --allow-%s %s", path, z.dir, u, grantFor(path, u))
	case u == reading:
		return ask, nil
	case slices.ContainsFunc(z.protected, func(g pathglob.Glob) bool { return g.Covers(path) }):
		return false, belay.CodePathProtected.Errorf("The user has protected %s, so it cannot be changed.", z.show(path))
	case overrides(z.readOnly, z.writable, path):
		return false, belay.CodePathProtected.Errorf("%s is read-only.", z.show(path))
	}
	return ask, z.protect(path)
}

// grantFor returns the path that a user would allow.
func grantFor(path string, u use) string {
	if u == writing {
		return filepath.Dir(path)
	}
	return path
}

func (z *zones) hides(path string) bool { return overrides(z.hidden, z.readable, path) }

// overrides reports whether path lies in one of limits, and in no grant within that.
func overrides(limits, grants []string, path string) bool {
	for i, limit := range limits {
		if fspath.Covers(limits[i:i+1], path) && !slices.ContainsFunc(grants, func(grant string) bool {
			return len(grant) > len(limit) && fspath.Within(grant, path)
		}) {
			return true
		}
	}
	return false
}

// access declares a call's use of the path that it names.
func (z *zones) access(name string, u use) belay.Access {
	path, err := z.resolve(name)
	if err != nil {
		return belay.Access{} // the handler refuses it
	}
	access := belay.Access{Reads: []string{path}}
	if u == writing {
		access = belay.Access{Writes: []string{path}}
	}
	if ask, err := z.checkPath(path, u); ask && err == nil {
		access.Ask = fmt.Sprintf("it would %s %s, outside the workspace", u, path)
	}
	return access
}

// allowed returns the path that a call may use for name, if need be once it is approved.
func (z *zones) allowed(_ context.Context, name string, u use) (string, error) {
	path, err := z.resolve(name)
	if err == nil {
		_, err = z.checkPath(path, u)
	}
	return path, err
}

// locate returns the path that a running call may use for name.
func (z *zones) locate(ctx context.Context, name string, u use) (string, error) {
	path, err := z.resolve(name)
	if err != nil {
		return "", err
	}
	ask, err := z.checkPath(path, u)
	if err != nil {
		return "", err
	}
	call := belay.CallFrom(ctx)
	declared := call.Access.Reads
	if u == writing {
		declared = call.Access.Writes
	}
	switch checked := slices.Contains(declared, path); {
	case !checked && len(declared) > 0:
		return "", belay.CodePathBlocked.Errorf("%s now leads elsewhere than when the call was checked. Try again.", name)
	case ask && (!checked || call.Access.Ask == ""): // the gate runs no call that asks until it is approved
		return "", belay.CodePathBlocked.Errorf("%s is outside the workspace, and this call was not approved. The user can allow it with --allow-%s %s", path, u, grantFor(path, u))
	}
	return path, nil
}

// show returns a path as the model should name it.
func (z *zones) show(path string) string {
	if z.tmp != "" && fspath.Within(z.tmp, path) {
		return "/tmp" + path[len(z.tmp):]
	}
	if !fspath.Within(z.dir, path) {
		return path
	}
	return cmp.Or(strings.TrimPrefix(filepath.ToSlash(path[len(z.dir):]), "/"), ".")
}

// anchor returns the outermost zone that holds path. No command can replace that,
// as it could a zone within another.
func (z *zones) anchor(path string) string {
	anchor := path
	for _, zone := range slices.Concat(z.readable, z.askRead) {
		if fspath.Within(zone, anchor) {
			anchor = zone
		}
	}
	return anchor
}

// openDir opens a folder that has passed checkPath.
func (z *zones) openDir(path string) (nofollow.Dir, error) {
	anchor := z.anchor(path)
	if info, err := os.Lstat(anchor); err == nil && !info.IsDir() {
		return nofollow.Dir{}, nofollow.ErrNotFolder
	}
	return nofollow.Open(anchor, path, false)
}

// openParent opens the folder of a file that has passed checkPath. With create, it makes
// that if need be.
func (z *zones) openParent(path string, create bool) (nofollow.Dir, error) {
	parent := filepath.Dir(path)
	anchor := z.anchor(parent)
	dir, err := nofollow.Open(anchor, parent, create)
	if create && errors.Is(err, os.ErrNotExist) && os.MkdirAll(anchor, 0o777) == nil { // an ask zone need not exist
		return nofollow.Open(anchor, parent, create)
	}
	return dir, err
}

// open opens for reading a regular file that has passed checkPath.
func (z *zones) open(path string) (*os.File, os.FileInfo, error) {
	if path == filepath.Dir(path) {
		return nil, nil, nofollow.ErrFolder
	}
	dir, err := z.openParent(path, false)
	if err != nil {
		if info, _ := os.Lstat(path); info != nil && info.IsDir() { // a zone whose parent cannot be listed
			err = nofollow.ErrFolder
		}
		return nil, nil, err
	}
	defer dir.Close()
	return dir.Open(filepath.Base(path))
}
