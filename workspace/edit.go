package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/workspace/internal/textedit"
)

// maxEdits bounds a call's work, since each replacement goes over the whole file.
const maxEdits = 100

type editArgs struct {
	Path       string        `json:"path"`
	OldText    *string       `json:"old_text,omitempty" jsonschema:"exact text, whitespace included"`
	NewText    *string       `json:"new_text,omitempty"`
	ReplaceAll bool          `json:"replace_all,omitempty"`
	Edits      []replacement `json:"edits,omitempty" jsonschema:"several instead, made in order: all or none"`
}

type replacement struct {
	OldText    string `json:"old_text"`
	NewText    string `json:"new_text"`
	ReplaceAll bool   `json:"replace_all,omitempty"`
}

func (w *workspace) editTool() *belay.Tool {
	t := newTool("edit", "Replace old_text with new_text in a file. old_text must occur exactly once, unless replace_all is set.", w.edit)
	t.Access = withArgs(func(ctx context.Context, in editArgs) belay.Access {
		access := w.forPath(ctx, in.Path, writing).access(in.Path, writing)
		access.Reads = access.Writes // the result quotes the file
		return access
	})
	t.Preview = withArgs(func(ctx context.Context, in editArgs) string {
		return w.forPath(ctx, in.Path, writing).preview(ctx, in.Path, func(old version) (textedit.File, error) {
			file, _, err := in.apply(old)
			return file, err
		})
	})
	return t
}

func (in editArgs) replacements() ([]replacement, error) {
	// Some models fill in every argument, so an empty pair is none.
	in.Edits = slices.DeleteFunc(slices.Clone(in.Edits), func(r replacement) bool { return r.OldText == "" && r.NewText == "" })
	single := in.OldText != nil && *in.OldText != "" || in.NewText != nil && *in.NewText != ""
	switch {
	case len(in.Edits) > maxEdits:
		return nil, belay.CodeArgumentError.Errorf("A call takes at most %d edits. Make several calls.", maxEdits)
	case len(in.Edits) > 0 && !single && !in.ReplaceAll:
		return in.Edits, nil
	case len(in.Edits) == 0 && in.OldText != nil && in.NewText != nil:
		return []replacement{{*in.OldText, *in.NewText, in.ReplaceAll}}, nil
	}
	return nil, belay.CodeArgumentError.Errorf("Give either both old_text and new_text, or else edits, each with its own old_text, new_text and replace_all.")
}

// apply returns the edited file, and the line of each match.
func (in editArgs) apply(old version) (textedit.File, []int, error) {
	edits, err := in.replacements()
	file := textedit.Decode(old.data)
	switch {
	case err != nil:
		return file, nil, err
	case old.info == nil:
		return file, nil, fmt.Errorf("%w; to make one, use write", errNoFile)
	case file.Binary():
		return file, nil, errBinary(old.info.Size())
	}
	var all []int
	original := file.Text
	for i, edit := range edits {
		var lines []int
		if file, lines, err = edit.apply(file, old.masker, original); err != nil {
			if len(edits) > 1 {
				err = fmt.Errorf("nothing was changed, because edit %d of %d failed: %w", i+1, len(edits), err)
			}
			return file, nil, err
		}
		all = append(all, lines...)
	}
	return file, all, nil
}

var errNoFile = errors.New("there is no such file")

func (r replacement) apply(file textedit.File, masker *credential.Masker, original string) (textedit.File, []int, error) {
	from, fromErr := masker.Restore(r.OldText, original)
	to, toErr := masker.Restore(r.NewText, original)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return file, nil, err
	}
	edited, lines, err := file.Replace(from, to, r.ReplaceAll)
	if err == nil {
		return edited, lines, nil
	}
	// The error may quote part of a line, so it has to come from the masked text. Where an
	// earlier edit may have cut a secret in two, no masker would know the halves.
	masked := masker.Mask(original)
	if masked == original || errors.Is(err, textedit.ErrTooLarge) || errors.Is(err, textedit.ErrEncoding) {
		return textedit.File{}, nil, err
	}
	_, _, err = textedit.File{Text: masked}.Replace(r.OldText, r.NewText, r.ReplaceAll)
	if err == nil && file.Text != original {
		err = errors.New("old_text does not occur exactly once after the edits before it")
	}
	return textedit.File{}, nil, cmp.Or(err, errors.New("old_text has part of a mask; give the whole mask, or none of it"))
}

func (w *workspace) edit(ctx context.Context, in editArgs) (belay.Result, error) {
	if _, err := in.replacements(); err != nil {
		return belay.Result{}, err
	}
	return w.change(ctx, "edit", in.Path, in.perform)
}

func (in editArgs) perform(ctx context.Context, w *workspace, path string, old version) (belay.Result, error) {
	var result belay.Result
	before, known := old.masked(), w.lastSight(ctx, path)
	current := known.Digest == digestOf(before)
	if known.Digest != "" && !current && old.info != nil {
		// An edit keeps that change. The model has still not seen it, so the sight
		// stays stale, and a write is still refused.
		result.Notes = []string{"The file has changed since you last read it. That change was kept; read the file again to see it."}
	}
	file, lines, err := in.apply(old)
	data := file.Bytes()
	if err == nil {
		err = w.save(path, old, data)
	}
	if errors.Is(err, errNoFile) {
		err = fmt.Errorf("%w%s", err, w.nearest(path))
	}
	if err != nil {
		result.Code, result.Text = belay.CodeToolError, failed("edit", in.Path, err).Error()
		return result, nil
	}
	after := old.with(data).masked()
	result.Text = fmt.Sprintf("Edited %s: %s, at %s.", w.show(path), count(len(lines), "replacement"), textedit.Lines(lines))
	if before == textedit.Decode(old.data).Text { // or the edit may have left part of a secret, which is not masked
		result.Text += textedit.Show(before, after)
	}
	if !current {
		return result, nil
	}
	known.Digest = digestOf(after)
	known.Lines = min(known.Lines, slices.Min(lines)) // those after may have moved
	return result, w.record(ctx, path, known)
}
