package workspace

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/nofollow"
	"github.com/belay/belay/workspace/internal/textedit"
)

// maxArtifacts is the most files that one command can have kept.
const maxArtifacts = 256

var errCredential = errors.New("it looks like a credential")

// outputs is what a command said that it would make.
type outputs struct {
	w     *workspace
	dir   string
	names []string
	// before holds the workspace's files if outputs are required, and else nil.
	before map[string]fs.FileInfo
}

// prepareOutputs checks a command's declared outputs before it runs, and lists the files if outputs are required.
func (w *workspace) prepareOutputs(ctx context.Context, dir string, names []string) (*outputs, error) {
	if len(names) > maxArtifacts {
		return nil, belay.CodeArgumentError.Errorf("A command can have at most %d outputs. Pack them into an archive.", maxArtifacts)
	}
	o := &outputs{w: w, dir: dir, names: names}
	for _, name := range names {
		if _, err := w.resolveFrom(dir, name); err != nil {
			return nil, err
		}
	}
	if w.requireOutputs {
		var err error
		if o.before, err = w.files(ctx, &walk{}, w.dir); err != nil {
			return nil, failed("survey", "the workspace", err)
		}
	}
	return o, nil
}

// files lists what a walk of root finds.
func (w *workspace) files(ctx context.Context, k *walk, root string) (map[string]fs.FileInfo, error) {
	var mu sync.Mutex
	files := map[string]fs.FileInfo{}
	k.visit = func(_ nofollow.Dir, path string, entry fs.FileInfo) {
		mu.Lock()
		defer mu.Unlock()
		files[filepath.FromSlash(path)] = entry
	}
	err := k.run(ctx, &w.zones, root)
	return files, err
}

// collect adds the outputs of a command that has ended to its result.
func (o *outputs) collect(ctx context.Context, result *belay.Result) {
	if result.Code == belay.CodeToolTimeout || result.Code == belay.CodeInterrupted {
		return
	}
	if result.Code.Status() == belay.StatusOK {
		for _, name := range o.names {
			if err := o.keep(ctx, name, result); err != nil {
				result.Code = belay.CodeArtifactError
				result.Notes = append(result.Notes, failed("keep the output", oneLine(name), err).Error())
			}
		}
	}
	if o.before == nil {
		return
	}
	if undeclared, err := o.undeclared(ctx); err != nil {
		result.Code = belay.CodeUndeclaredOutput
		result.Notes = append(result.Notes, failed("check", "for undeclared outputs", err).Error())
	} else if len(undeclared) > 0 {
		result.Code = belay.CodeUndeclaredOutput
		result.Notes = append(result.Notes, "The command ran, and made or changed files that are not in outputs: "+listFirst(undeclared))
	}
}

// keep saves a file, or the files in a folder.
func (o *outputs) keep(ctx context.Context, name string, result *belay.Result) error {
	root, err := o.w.resolveFrom(o.dir, name)
	if err != nil {
		return err
	}
	switch {
	case o.w.hides(root) || !fspath.WithinAny(o.w.writable, root):
		return errors.New("it is not where a command may write")
	case credential.Named(name):
		return errCredential
	}
	if err := o.save(ctx, root, result); !errors.Is(err, nofollow.ErrFolder) {
		return err
	}

	k := walk{everything: true}
	files, err := o.w.files(ctx, &k, root)
	switch {
	case err != nil:
		return err
	case k.skipped.Load() > 0:
		return errors.New("a folder in it cannot be read")
	case len(files) > maxArtifacts:
		return errTooManyArtifacts()
	}
	var skipped []string
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if !files[file].Mode().IsRegular() {
			skipped = append(skipped, o.w.show(file))
		} else if err := o.save(ctx, file, result); errors.Is(err, errCredential) {
			skipped = append(skipped, o.w.show(file))
		} else if err != nil {
			return err
		}
	}
	if len(skipped) > 0 {
		result.Notes = append(result.Notes, "Links, special files and what looks like a credential were not kept: "+listFirst(skipped))
	}
	if len(skipped) == len(files) {
		return errors.New("the folder has no file to keep")
	}
	return nil
}

func errTooManyArtifacts() error {
	return fmt.Errorf("at most %d files are kept; pack them into an archive", maxArtifacts)
}

func (o *outputs) save(ctx context.Context, file string, result *belay.Result) error {
	name := o.w.show(file)
	if slices.ContainsFunc(result.Artifacts, func(a belay.Artifact) bool { return a.Path == name }) {
		return nil
	}
	f, _, err := o.w.open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	r := bufio.NewReaderSize(f, textedit.SniffLen)
	switch head, _ := r.Peek(textedit.SniffLen); {
	case credential.Named(name) || credential.PrivateKey(head):
		return errCredential
	case len(result.Artifacts) == maxArtifacts:
		return errTooManyArtifacts()
	}
	artifact, err := belay.CallFrom(ctx).SaveArtifact(ctx, name, r)
	if err == nil {
		result.Artifacts = append(result.Artifacts, artifact)
	}
	return err
}

// undeclared returns the files that are new or changed, and in no output.
func (o *outputs) undeclared(ctx context.Context) (names []string, err error) {
	after, err := o.w.files(ctx, &walk{}, o.w.dir)
	if err != nil {
		return nil, err
	}
	var declared []string
	for _, name := range o.names {
		if path, err := o.w.resolveFrom(o.dir, name); err == nil {
			declared = append(declared, path, filepath.Join(o.dir, name)) // a link, and its target
		}
	}
	for file, now := range after {
		if was := o.before[file]; (was == nil || !nofollow.Same(was, now)) && !fspath.WithinAny(declared, file) {
			names = append(names, o.w.show(file))
		}
	}
	slices.Sort(names)
	return names, nil
}

// listFirst lists the first few names.
func listFirst(names []string) string {
	shown := slices.Clone(names[:min(len(names), 10)])
	for i, name := range shown {
		shown[i] = oneLine(name)
	}
	if more := len(names) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shown, ", ")
}
