package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/belay/belay"
)

type writeArgs struct {
	Action  string `json:"action" jsonschema:"append: add content to the end, making the page if need be. edit: put content in place of old_text. write: make or replace the whole page. delete: remove it."`
	Path    string `json:"path" jsonschema:"Such as projects/billing.md."`
	Content string `json:"content,omitempty" jsonschema:"Markdown."`
	OldText string `json:"old_text,omitempty" jsonschema:"For edit: text that occurs once in the page."`
	Version string `json:"version,omitempty" jsonschema:"To replace or delete a page: its version, from memory_read."`
}

// apply returns a page's new text, or "" to delete it. Replacing or deleting a page
// takes its version, so that no writer undoes a change that it has not seen.
func (in writeArgs) apply(old string, exists bool) (string, error) {
	action, content := strings.ToLower(in.Action), lineFeeds(in.Content)
	whole := action == "write" || action == "delete"
	switch {
	case !whole && action != "append" && action != "edit":
		return "", belay.CodeArgumentError.Errorf("The action must be append, edit, write or delete.")
	case strings.TrimSpace(content) == "" && (action == "write" || action == "append"):
		return "", belay.CodeArgumentError.Errorf("The content is empty. To remove a page, use the action delete.")
	case strings.ContainsRune(content, 0):
		return "", belay.CodeArgumentError.Errorf("The content has a NUL, and a page is text.")
	case !exists && (action == "edit" || action == "delete"):
		return "", belay.CodeToolError.Errorf("There is no page %s.", in.Path)
	case exists && whole && in.Version == "":
		return "", belay.CodeToolError.Errorf("%s exists, so nothing was changed. Read it and give its version, or use append or edit.", in.Path)
	case exists && whole && in.Version != version(old):
		return "", belay.CodeToolError.Errorf("%s has changed since that version, so nothing was changed. Read it again.", in.Path)
	case action == "delete":
		return "", nil
	case action == "write":
		return endLine(content), nil
	case action == "append":
		return endLine(old) + endLine(content), nil
	}
	oldText := lineFeeds(in.OldText)
	if oldText == "" {
		return "", belay.CodeArgumentError.Errorf("An edit needs old_text.")
	} else if first := strings.Index(old, oldText); first < 0 || first != strings.LastIndex(old, oldText) {
		return "", belay.CodeToolError.Errorf("old_text must occur exactly once in %s, so nothing was changed. Read the page again.", in.Path)
	}
	return strings.Replace(old, oldText, content, 1), nil
}

func endLine(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

func (w *Wiki) write(ctx context.Context, in writeArgs) (_ belay.Result, err error) {
	if in.Path, err = cleanPath(in.Path); err != nil {
		return belay.Result{}, err
	}
	caller := belay.CallFrom(ctx).Caller
	unlock, err := w.lock(ctx, caller)
	if err != nil {
		return belay.Result{}, err
	}
	defer unlock()
	if err := os.MkdirAll(w.Dir(caller), 0o700); err != nil {
		return belay.Result{}, err
	}
	s, err := w.open(caller)
	if err != nil {
		return belay.Result{}, err
	}
	defer s.close()

	var old string
	page, exists := s.find(in.Path)
	if exists {
		in.Path = page.path
		if old, err = s.read(page.path); err != nil {
			return belay.Result{}, err
		}
	}
	text, err := in.apply(old, exists)
	switch growth := int64(len(text)) - page.size; {
	case err != nil:
		return belay.Result{}, err
	case text == "":
		if err := s.remove(in.Path); err != nil {
			return belay.Result{}, err
		}
		return belay.Result{Text: "Deleted " + in.Path + "."}, nil
	case len(text) > maxPageSize:
		return belay.Result{}, belay.CodeToolError.Errorf("A page can have at most %d KiB, so nothing was changed. Split it.", maxPageSize>>10)
	case !exists && len(s.entries) >= maxPages || growth > 0 && s.size()+growth > maxWikiSize:
		return belay.Result{}, belay.CodeToolError.Errorf("The wiki is full, at %d pages or %d MiB, so nothing was changed. Delete what is out of date.", maxPages, maxWikiSize>>20)
	}
	if err := s.replace(in.Path, text); err != nil {
		return belay.Result{}, err
	}
	// After an append or an edit the page may hold lines that this writer has not seen,
	// so those give no version.
	result := belay.Result{Text: "Saved " + in.Path + "."}
	if strings.EqualFold(in.Action, "write") {
		// The version is of the page as it reads back, which can differ, as by a byte order mark.
		if saved, err := s.read(in.Path); err == nil {
			result.Text = fmt.Sprintf("Saved %s, version %s.", in.Path, version(saved))
		}
	}
	return result, nil
}

// replace is atomic: a crash leaves either the old page or the new one.
func (s *pageSet) replace(name, text string) error {
	const tempName = ".draft" // writers hold the lock, and overwrite what a crash left
	if err := s.root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := s.root.OpenFile(tempName, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = s.root.Rename(tempName, name)
	}
	if err != nil {
		return errors.Join(err, s.root.Remove(tempName))
	}
	s.syncFolders(name)
	return nil
}

func (s *pageSet) remove(name string) error {
	if err := s.root.Remove(name); err != nil {
		return err
	}
	for dir := path.Dir(name); dir != "." && s.root.Remove(dir) == nil; { // which removes only an empty folder
		dir = path.Dir(dir)
	}
	s.syncFolders(name)
	return nil
}

// syncFolders syncs the folders above a page, where the system can, so that its name survives a crash.
func (s *pageSet) syncFolders(name string) {
	for name != "." {
		name = path.Dir(name)
		if dir, err := s.root.Open(name); err == nil {
			_, _ = dir.Sync(), dir.Close()
		}
	}
}
