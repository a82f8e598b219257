//go:build amd64 || arm64

package confine

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"
)

// A ruleTree has a node for each rule's path and for each folder on the way to one. No command
// may move or remove those, so a file is never moved into or out of a guarded place, and what
// the broker has found out about it stays true.
type ruleTree struct {
	path string
	verdict
	children map[string]*ruleTree
	// folded has the children by what a folder that ignores case makes of their names.
	folded map[string][]*ruleTree
}

// A verdict is what the rules make of a path.
type verdict struct {
	access Access
	// direct reports that Landlock lets commands write here by themselves.
	direct bool
	// pinned reports that the path has a node.
	pinned bool
}

func newRuleTree(rules []Rule) *ruleTree {
	root := &ruleTree{verdict: verdict{access: Hide, pinned: true}}
	for _, r := range rules {
		t := root
		for name := range strings.SplitSeq(r.Path[1:], "/") {
			if t.children == nil {
				t.children, t.folded = map[string]*ruleTree{}, map[string][]*ruleTree{}
			}
			if t.children[name] == nil {
				t.children[name] = &ruleTree{path: t.path + "/" + name, verdict: t.verdict}
				t.folded[fold(name)] = append(t.folded[fold(name)], t.children[name])
			}
			t = t.children[name]
		}
		if r.Access != Pin {
			t.access, t.direct = r.Access, r.Access == Write && !holds(rules, r.Path, ReadOnly, Hide)
		}
	}
	return root
}

// deleted ends the path that /proc gives for a file that has lost its name.
const deleted = " (deleted)"

// judge takes a path without links, as /proc gives it for a descriptor.
func (t *ruleTree) judge(path string) verdict {
	v := t.find(path)
	// A command may still hold a guarded file that the user has replaced.
	if former, ok := strings.CutSuffix(path, deleted); ok && v.access != Hide {
		if before := t.find(former); before.access != Write {
			return before
		}
	}
	return v
}

func (t *ruleTree) find(path string) verdict {
	for name := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		child := t.children[name]
		if child == nil && t.children != nil && t.access != Hide {
			child = t.alias(name)
		}
		if child == nil {
			return verdict{access: t.access, direct: t.direct}
		}
		t = child
	}
	return t.verdict
}

// fold returns the same for names that a file system could take for one. Folders that
// Docker shares from macOS or Windows ignore case, and more than case outside ASCII.
func fold(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII || r == '~' }) { // GIT~1 is .git
		return ""
	}
	return strings.ToLower(strings.TrimRight(name, ". "))
}

// alias returns the child that has a second name.
func (t *ruleTree) alias(name string) *ruleTree {
	key := fold(name)
	candidates := slices.Concat(t.folded[key], t.folded[""])
	if key == "" {
		for _, child := range t.children {
			candidates = append(candidates, child)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	id, err := identify(t.path + "/" + name)
	for _, child := range candidates {
		switch other, otherErr := identify(child.path); {
		case err != nil && err != unix.ENOENT, otherErr != nil && otherErr != unix.ENOENT: //nolint:errorlint // bare errnos
			return &ruleTree{verdict: verdict{access: Hide}} // a command may be changing the folder's mode to and fro
		case err == nil && otherErr == nil && id == other,
			// While the guarded file is absent, nothing shows whether this name would make it.
			otherErr != nil && strings.EqualFold(t.path+"/"+strings.TrimRight(name, ". "), child.path):
			return child
		}
	}
	return nil
}

type fileID struct{ device, inode uint64 }

func identify(path string) (fileID, error) {
	var stat unix.Stat_t
	err := unix.Lstat(path, &stat)
	return fileID{stat.Dev, stat.Ino}, err
}
