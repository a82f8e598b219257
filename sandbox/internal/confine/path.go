package confine

import (
	"os"
	"slices"
	"strings"
)

// Within reports whether a clean path is the folder or lies below it.
func Within(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && folder != "" && (rest == "" || os.IsPathSeparator(rest[0]) || os.IsPathSeparator(folder[len(folder)-1]))
}

// AccessTo returns what the innermost of the rules, in any order, makes of a path:
// Read, Write, ReadOnly, or Hide, which is also the answer where none applies.
func AccessTo(rules []Rule, path string) Access {
	innermost := Rule{Access: Hide}
	for _, r := range rules {
		if r.Access != Pin && Within(path, r.Path) &&
			(len(r.Path) > len(innermost.Path) || r.Path == innermost.Path && r.Access > innermost.Access) {
			innermost = r
		}
	}
	return innermost.Access
}

// holds reports whether a rule with one of the accesses lies below a path.
func holds(rules []Rule, path string, accesses ...Access) bool {
	return slices.ContainsFunc(rules, func(r Rule) bool { return slices.Contains(accesses, r.Access) && Within(r.Path, path) })
}

// HidesInWritable reports whether Landlock would let commands read a hidden path. They could
// not run a program that they build unless it opened all of a writable folder to reading.
func HidesInWritable(rules []Rule) bool {
	return slices.ContainsFunc(rules, func(r Rule) bool { return r.Access == Write && holds(rules, r.Path, Hide) })
}
