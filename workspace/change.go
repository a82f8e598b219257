package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/safefs/nofollow"
	"github.com/belay/belay/workspace/internal/textedit"
)

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

type editArgs struct {
	Path       string `json:"path"`
	OldText    string `json:"old_text" jsonschema:"exact text, whitespace included"`
	NewText    string `json:"new_text"`
	ReplaceAll bool   `json:"replace_all,omitempty"`
}

func (w *workspace) writeTool() *belay.Tool {
	t := newTool("write", "Create a file, and its folders, or replace its whole content. To change part of a file, use edit.", w.write)
	t.Access = withArgs(func(ctx context.Context, in writeArgs) belay.Access {
		return w.forPath(ctx, in.Path, writing).access(in.Path, writing)
	})
	t.Preview = withArgs(func(ctx context.Context, in writeArgs) string {
		return w.forPath(ctx, in.Path, writing).preview(in.Path, in.apply)
	})
	return t
}

func (w *workspace) editTool() *belay.Tool {
	t := newTool("edit", "Replace old_text with new_text in a file. old_text must occur exactly once, unless replace_all is set.", w.edit)
	t.Access = withArgs(func(ctx context.Context, in editArgs) belay.Access {
		access := w.forPath(ctx, in.Path, writing).access(in.Path, writing)
		access.Reads = access.Writes // a failed edit quotes the file
		return access
	})
	t.Preview = withArgs(func(ctx context.Context, in editArgs) string {
		return w.forPath(ctx, in.Path, writing).preview(in.Path, func(old version) (textedit.File, error) {
			file, _, err := in.apply(old)
			return file, err
		})
	})
	return t
}

// A version is a file as it stands. The zero value is one that does not exist.
type version struct {
	info fs.FileInfo
	data []byte
	// masker gives the file as the model has seen it.
	masker *credential.Masker
}

func (w *workspace) load(path string) (version, error) {
	f, info, err := w.open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return version{}, nil
	}
	if err != nil {
		return version{}, err
	}
	defer f.Close()
	data, err := readAll(f, info)
	return version{info, data, w.secrets.forFile(&w.zones, path)}, err
}

func (w *workspace) save(path string, old version, data []byte) error {
	if len(data) > textedit.MaxSize {
		return textedit.ErrTooLarge
	}
	dir, err := w.openParent(path, true)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Write(filepath.Base(path), old.info, data)
}

func (in writeArgs) apply(old version) (textedit.File, error) {
	if strings.HasSuffix(in.Path, "/") {
		return textedit.File{}, nofollow.ErrFolder
	}
	file := textedit.Decode(old.data)
	content, err := old.masker.Restore(in.Content, file.Text)
	if err != nil {
		return file, err
	}
	return file.Rewrite(content)
}

func (w *workspace) write(ctx context.Context, in writeArgs) (belay.Result, error) {
	w = w.forPath(ctx, in.Path, writing)
	path, err := w.locate(ctx, in.Path, writing)
	if err != nil {
		return belay.Result{}, err
	}
	w.changing.Lock()
	defer w.changing.Unlock()
	old, err := w.load(path)
	if err != nil {
		return belay.Result{}, failed("write", in.Path, err)
	}
	file, err := in.apply(old)
	if err != nil {
		return belay.Result{}, failed("write", in.Path, err)
	}
	data, seen := file.Bytes(), w.seen(ctx)
	if _, changed := seen.check(path, old.data); changed && old.info != nil && string(old.data) != string(data) {
		return belay.Result{}, belay.CodeToolError.Errorf("Nothing was written: %s has changed since you last read or wrote it, and that change would be lost. Read it again first.", in.Path)
	}
	if err := w.save(path, old, data); err != nil {
		return belay.Result{}, failed("write", in.Path, err)
	}
	seen.record(path, data)

	result := belay.Result{Text: fmt.Sprintf("Created %s (%s).", w.show(path), count(len(data), "byte"))}
	if old.info != nil {
		result.Text = fmt.Sprintf("Replaced %s (%s, was %d).", w.show(path), count(len(data), "byte"), len(old.data))
	}
	if credential.FirstMask(in.Content) != "" {
		result.Notes = []string{"Each mask was written as the value that it stands for."}
	} else if string(data) != in.Content {
		result.Notes = []string{"The file's line endings and encoding were kept."}
	}
	return result, nil
}

func (in editArgs) apply(old version) (textedit.File, []int, error) {
	file := textedit.Decode(old.data)
	switch {
	case old.info == nil:
		return file, nil, errors.New("there is no such file; to make one, use write")
	case file.Binary():
		return file, nil, errBinary(old.info.Size())
	}
	from, fromErr := old.masker.Restore(in.OldText, file.Text)
	to, toErr := old.masker.Restore(in.NewText, file.Text)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return file, nil, err
	}
	edited, lines, err := file.Replace(from, to, in.ReplaceAll)
	if err == nil {
		return edited, lines, nil
	}
	// The error may quote part of a line, so it has to come from the masked text.
	if masked := old.masker.Mask(file.Text); masked != file.Text && !errors.Is(err, textedit.ErrTooLarge) && !errors.Is(err, textedit.ErrEncoding) {
		_, _, err = textedit.File{Text: masked}.Replace(in.OldText, in.NewText, in.ReplaceAll)
		err = cmp.Or(err, errors.New("old_text has part of a mask; give the whole mask, or none of it"))
	}
	return textedit.File{}, nil, err
}

func (w *workspace) edit(ctx context.Context, in editArgs) (belay.Result, error) {
	w = w.forPath(ctx, in.Path, writing)
	path, err := w.locate(ctx, in.Path, writing)
	if err != nil {
		return belay.Result{}, err
	}
	w.changing.Lock()
	defer w.changing.Unlock()
	old, err := w.load(path)
	if err != nil {
		return belay.Result{}, failed("edit", in.Path, err)
	}
	seen := w.seen(ctx)
	known, changed := seen.check(path, old.data)
	var result belay.Result
	if changed && old.info != nil {
		// An edit keeps that change. The model has still not seen it, so the record
		// stays stale, and a write is still refused.
		result.Notes = []string{"The file has changed since you last read it. That change was kept; read the file again to see it."}
	}
	file, lines, err := in.apply(old)
	data := file.Bytes()
	if err == nil {
		err = w.save(path, old, data)
	}
	if err != nil {
		result.Code, result.Text = belay.CodeToolError, failed("edit", in.Path, err).Error()
		return result, nil
	}
	if known && !changed {
		seen.record(path, data)
	}
	result.Text = fmt.Sprintf("Edited %s: %s, at %s.", w.show(path), count(len(lines), "replacement"), textedit.Lines(lines))
	return result, nil
}

// preview returns a change as a unified diff, or why it would fail.
func (w *workspace) preview(name string, apply func(version) (textedit.File, error)) string {
	path, err := w.resolve(name)
	if err == nil {
		_, err = w.checkPath(path, writing)
	}
	var old version
	if err == nil {
		old, err = w.load(path)
	}
	var after textedit.File
	if err == nil {
		after, err = apply(old)
	}
	if err != nil {
		return "As things stand, this call would fail. " + failed("change", name, err).Error()
	}
	before, label := textedit.Decode(old.data), oneLine(w.show(path))
	from := label
	if old.info == nil {
		from = "/dev/null"
	} else if before.Binary() {
		before.Text = fmt.Sprintf("(%d bytes of binary data, SHA-256 %x)\n", len(old.data), sha256.Sum256(old.data))
	}
	if before.Text == after.Text {
		return fmt.Sprintf("--- %s\n+++ %s\n(no lines change)\n", from, label)
	}
	return textedit.Clean(udiff.Unified(from, label, before.Text, after.Text))
}
