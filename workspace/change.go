package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"unicode/utf8"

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

func (w *workspace) writeTool() *belay.Tool {
	t := newTool("write", "Create a file, and its folders, or replace one that you have read. To change part of a file, use edit.", w.write)
	t.Access = withArgs(func(ctx context.Context, in writeArgs) belay.Access {
		return w.forPath(ctx, in.Path, writing).access(in.Path, writing)
	})
	t.Preview = withArgs(func(ctx context.Context, in writeArgs) string {
		return w.forPath(ctx, in.Path, writing).preview(ctx, in.Path, in.apply)
	})
	return t
}

// A version is a file as it stands. One with no info does not exist.
type version struct {
	info fs.FileInfo
	data []byte
	// masker gives the file as the model has seen it.
	masker *credential.Masker
}

func (v version) with(data []byte) version { return version{v.info, data, v.masker} }

// masked returns the text that the model is shown.
func (v version) masked() string { return v.masker.Mask(textedit.Decode(v.data).Text) }

// foreign reports whether the file is in an encoding that new contents do not keep.
func (v version) foreign() bool {
	file := textedit.Decode(v.data)
	return file.Binary() || !utf8.ValidString(file.Text)
}

const recodedNote = "The file was not UTF-8, and now is. If it must keep its encoding, convert it back with iconv."

func (w *workspace) load(path string) (version, error) {
	f, info, err := w.open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return version{masker: w.secrets.forFile(&w.zones, path)}, nil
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

// change calls f with a file as it stands, which no other call changes meanwhile.
func (w *workspace) change(ctx context.Context, verb, name string, f func(context.Context, *workspace, string, version) (belay.Result, error)) (belay.Result, error) {
	w = w.forPath(ctx, name, writing)
	path, err := w.locate(ctx, name, writing)
	if err != nil {
		return belay.Result{}, err
	}
	w.changing.Lock()
	defer w.changing.Unlock()
	old, err := w.load(path)
	if err != nil {
		return belay.Result{}, failed(verb, name, err)
	}
	return f(ctx, w, path, old)
}

func (w *workspace) write(ctx context.Context, in writeArgs) (belay.Result, error) {
	return w.change(ctx, "write", in.Path, in.perform)
}

func (in writeArgs) perform(ctx context.Context, w *workspace, path string, old version) (belay.Result, error) {
	file, err := in.apply(old)
	if err != nil {
		return belay.Result{}, failed("write", in.Path, err)
	}
	data := file.Bytes()
	if string(old.data) != string(data) {
		if err := w.checkSeen(ctx, in.Path, path, old); err != nil {
			return belay.Result{}, err
		}
	}
	if err := w.save(path, old, data); err != nil {
		return belay.Result{}, failed("write", in.Path, err)
	}

	result := belay.Result{Text: fmt.Sprintf("Created %s (%s).", w.show(path), count(len(data), "byte"))}
	if old.info != nil {
		result.Text = fmt.Sprintf("Replaced %s (%s, was %d).", w.show(path), count(len(data), "byte"), len(old.data))
	}
	if credential.FirstMask(in.Content) != "" {
		result.Notes = []string{"Each mask was written as the value that it stands for."}
	} else if string(data) != in.Content {
		result.Notes = []string{"The file's line endings and encoding were kept."}
	}
	if old.foreign() {
		result.Notes = append(result.Notes, recodedNote)
	}
	return result, w.record(ctx, path, sight{Digest: old.with(data).digest(), Whole: true})
}

// preview returns a change as a unified diff, or why it would fail.
func (w *workspace) preview(ctx context.Context, name string, apply func(version) (textedit.File, error)) string {
	path, err := w.allowed(ctx, name, writing)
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
	return w.diff(path, old, after, true)
}

func (w *workspace) diff(path string, old version, after textedit.File, exists bool) string {
	before, label := textedit.Decode(old.data), oneLine(w.show(path))
	from := label
	if !exists {
		label, after = "/dev/null", textedit.File{}
	} else if after.Binary() {
		after.Text = describeBinary(after.Bytes())
	}
	if old.info == nil {
		from = "/dev/null"
	} else if before.Binary() {
		before.Text = describeBinary(old.data)
	}
	if before.Text == after.Text {
		return fmt.Sprintf("--- %s\n+++ %s\n(no lines change)\n", from, label)
	}
	return textedit.Clean(udiff.Unified(from, label, before.Text, after.Text))
}

func describeBinary(data []byte) string {
	return fmt.Sprintf("(%d bytes of binary data, SHA-256 %x)\n", len(data), sha256.Sum256(data))
}
