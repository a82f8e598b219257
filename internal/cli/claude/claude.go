// Package claude reads subagents and commands as Claude Code keeps them, in Markdown
// files under .claude. It takes only what narrows, and names the rest.
package claude

import (
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/frontmatter"
)

// otherKeys returns the keys of a header that are not among the known, which are in lower case.
func otherKeys(d frontmatter.Document, known ...string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.Header)), func(key string) bool {
		return slices.Contains(known, strings.ToLower(strings.ReplaceAll(key, "_", "-")))
	})
}
