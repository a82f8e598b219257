package gitrepo

import (
	"os"
	"path/filepath"
	"strings"
)

// A Head says where a checkout stands.
type Head struct {
	// Branch is empty if HEAD is detached.
	Branch string
	// Operation is one that is unfinished, such as "merge".
	Operation string
}

// ReadHead reports false if root has no git folder to trust, or keeps its refs in a reftable.
func ReadHead(root string) (h Head, ok bool) {
	dir := Inspect(root).Dir
	if dir == "" {
		return h, false
	}
	text := strings.TrimSpace(readFile(filepath.Join(dir, "HEAD")))
	if branch, ok := strings.CutPrefix(text, "ref: refs/heads/"); ok {
		h.Branch = branch
	}
	for _, mark := range [][2]string{{"MERGE_HEAD", "merge"}, {"CHERRY_PICK_HEAD", "cherry-pick"}, {"REVERT_HEAD", "revert"}, {"rebase-merge", "rebase"}, {"rebase-apply", "rebase"}} {
		if _, err := os.Lstat(filepath.Join(dir, mark[0])); err == nil {
			h.Operation = mark[1]
		}
	}
	return h, text != "" && h.Branch != ".invalid"
}
