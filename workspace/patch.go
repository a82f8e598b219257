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
	"github.com/belay/belay/workspace/internal/textedit"
)

// maxPatchFiles bounds what a patch holds in memory, since it writes nothing until all of it fits.
const maxPatchFiles = 100

type patchArgs struct {
	Input string `json:"input"`
}

func (in patchArgs) parse() ([]textedit.FilePatch, error) {
	files, err := textedit.ParsePatch(in.Input)
	if len(files) > maxPatchFiles {
		err = fmt.Errorf("it has more than %d files; send it in parts", maxPatchFiles)
	}
	if err != nil {
		return nil, belay.CodeArgumentError.Errorf("The patch was not applied: %v.", err)
	}
	return files, nil
}

func (w *workspace) patchTool() *belay.Tool {
	t := newTool("apply_patch", `Change files with a patch from "*** Begin Patch" to "*** End Patch", if you know that format. Otherwise use edit.`, w.patch)
	t.Covers = []string{"write", "edit"}
	t.Access = withArgs(func(ctx context.Context, in patchArgs) (all belay.Access) {
		files, _ := in.parse() // the handler refuses a bad one
		for _, f := range files {
			for _, name := range slices.Compact([]string{f.Path, cmp.Or(f.MoveTo, f.Path)}) {
				access := w.forPath(ctx, name, writing).access(name, writing)
				all.Writes = append(all.Writes, access.Writes...)
				all.Ask = strings.Trim(all.Ask+"; "+access.Ask, "; ")
			}
		}
		all.Reads = all.Writes // a failure quotes the file, and a move copies it
		return all
	})
	t.Preview = withArgs(func(ctx context.Context, in patchArgs) string {
		targets, err := w.plan(ctx, in, (*zones).allowed)
		if err != nil {
			return "As things stand, this call would fail. " + err.Error()
		}
		var diff string
		for _, t := range targets {
			diff += t.w.diff(t.path, t.old, t.file, t.exists)
		}
		return diff
	})
	return t
}

// A target is a file that a patch names, and what it has come to so far.
type target struct {
	w          *workspace
	name, path string
	old        version
	file       textedit.File
	exists     bool
	// added is set if the model gave all of file, and from if that was moved here.
	added bool
	from  *target
	// seen is set if the model knows all of file.
	seen bool
}

// plan works out a whole patch in memory.
func (w *workspace) plan(ctx context.Context, in patchArgs, locate func(*zones, context.Context, string, use) (string, error)) (targets []*target, _ error) {
	files, err := in.parse()
	if err != nil {
		return nil, err
	}
	open := func(name string) (_ *target, err error) {
		t := &target{w: w.forPath(ctx, name, writing), name: name}
		if t.path, err = locate(&t.w.zones, ctx, name, writing); err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(targets, func(known *target) bool { return known.path == t.path }); i >= 0 {
			return targets[i], nil
		}
		if t.old, err = t.w.load(t.path); strings.HasSuffix(name, "/") {
			err = nofollow.ErrFolder
		}
		t.file, t.exists, targets = textedit.Decode(t.old.data), t.old.info != nil, append(targets, t)
		known := t.w.lastSight(ctx, t.path)
		t.seen = known.Whole && known.Digest == t.old.digest()
		return t, err
	}
	for _, f := range files {
		t, err := open(f.Path)
		if err == nil {
			err = t.apply(ctx, f)
		}
		if err == nil && f.MoveTo != "" {
			var to *target
			if to, err = open(f.MoveTo); err == nil && to != t {
				err = t.move(f.Path, to)
			}
		}
		if err != nil {
			return nil, failed("patch", f.Path+", so no file was changed", err)
		}
	}
	return targets, nil
}

func (t *target) apply(ctx context.Context, f textedit.FilePatch) (err error) {
	for _, hunk := range f.Hunks {
		if err := cmp.Or(t.unmask(hunk.Anchors), t.unmask(hunk.Lines)); err != nil {
			return err
		}
	}
	switch {
	case f.Action == textedit.Add:
		if t.exists {
			if err := t.w.checkSeen(ctx, f.Path, t.path, t.old); err != nil {
				return err
			}
		}
		content, _ := textedit.File{}.Patch(f.Hunks) // which only add
		t.file, err = t.file.Rewrite(content.Text)
		t.exists, t.added, t.seen = true, true, true
	case !t.exists:
		return fmt.Errorf("%w%s", errNoFile, t.w.nearest(t.path))
	case f.Action == textedit.Delete:
		return t.remove(f.Path)
	case f.Hunks != nil && t.file.Binary():
		return errBinary(int64(len(t.file.Text)))
	case f.Hunks != nil:
		t.file, err = t.file.Patch(f.Hunks)
	}
	if missing, ok := errors.AsType[*textedit.MissingError](err); ok {
		missing.Want = t.old.masker.Mask(missing.Want)
		return fmt.Errorf("%w. %s", err, missing.Closest(t.old.masked()))
	}
	return err
}

// unmask restores lines in one pass over the file, however many of them have masks.
func (t *target) unmask(lines []string) error {
	restored, err := t.old.masker.Restore(strings.Join(lines, "\n"), t.file.Text)
	if err == nil && strings.Count(restored, "\n") >= max(len(lines), 1) {
		return errors.New("a mask in it stands for several lines; use edit")
	}
	copy(lines, strings.Split(restored, "\n"))
	return err
}

func (t *target) remove(name string) error {
	if name = fspath.ExpandHome(t.w.home, name); !filepath.IsAbs(name) {
		name = t.w.dir + "/" + name
	}
	if _, err := os.Readlink(name); err == nil {
		return errors.New("it is a link, and the file that it leads to would go; use the shell")
	}
	t.exists = false
	return nil
}

func (t *target) move(name string, to *target) error {
	switch {
	case to.exists:
		return fmt.Errorf("%s exists already", to.name)
	case t.old.masked() != textedit.Decode(t.old.data).Text:
		return errors.New("it holds secrets, which may not be masked under another name")
	}
	to.file, to.exists, to.from, to.seen = t.file, true, cmp.Or(t.from, t), t.seen
	return t.remove(name)
}

func (w *workspace) patch(ctx context.Context, in patchArgs) (belay.Result, error) {
	w.changing.Lock()
	defer w.changing.Unlock()
	targets, err := w.plan(ctx, in, (*zones).locate)
	if err != nil {
		return belay.Result{}, err
	}
	slices.SortStableFunc(targets, func(a, b *target) int { return a.stage() - b.stage() })
	var result belay.Result
	for _, t := range targets {
		if !t.exists && t.old.info == nil {
			continue
		}
		verb, err := t.store(ctx)
		if err != nil {
			return result, failed("patch", t.name+", so the rest of the patch was left out", err)
		}
		result.Text += fmt.Sprintf("%s %s.\n", verb, oneLine(t.w.show(t.path)))
		if t.added && t.old.foreign() {
			result.Notes = append(result.Notes, oneLine(t.name)+": "+recodedNote)
		}
	}
	return result, nil
}

// stage puts new files first and deletions last, so that a failure leaves a moved file under one of its names.
func (t *target) stage() int {
	switch {
	case t.old.info == nil:
		return 0
	case t.exists:
		return 1
	}
	return 2
}

func (t *target) store(ctx context.Context) (verb string, err error) {
	data := t.file.Bytes()
	if t.exists && t.from == nil || t.exists && t.from.old.info == nil {
		err = t.w.save(t.path, t.old, data)
	} else {
		var dir nofollow.Dir
		if dir, err = t.w.openParent(t.path, t.exists); err != nil {
			return "", err
		}
		defer dir.Close()
		if !t.exists {
			return "Deleted", dir.Remove(t.old.info)
		}
		err = dir.Replace(filepath.Base(t.path), t.old.info, data, t.from.old.info.Mode().Perm())
	}
	if err == nil && (t.seen || t.w.lastSight(ctx, t.path).Digest == t.old.digest()) {
		err = t.w.record(ctx, t.path, sight{Digest: t.old.with(data).digest(), Whole: t.seen})
	}
	if t.old.info == nil {
		return "Created", err
	}
	return "Changed", err
}
