package memory

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

const maxWarnings = 200

type lintArgs struct {
	Path string `json:"path,omitempty" jsonschema:"One page. Leave it out for all."`
}

func (s *shelf) lint(ctx context.Context, in lintArgs) (belay.Result, error) {
	pages := s.entries
	if in.Path != "" {
		page, err := s.lookUp(in.Path)
		if err != nil {
			return belay.Result{}, err
		}
		pages = []entry{page}
	}
	known := map[string]bool{}
	for _, e := range s.entries {
		known[strings.ToLower(e.path)] = true
	}
	var warnings []string
	for _, page := range pages {
		if text, err := s.read(page.path); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: unreadable: %v", page.path, err))
		} else {
			warnings = append(warnings, lintPage(page.path, text, known)...)
		}
		if len(warnings) > maxWarnings || ctx.Err() != nil {
			warnings = append(warnings[:min(len(warnings), maxWarnings)], "There may be more.")
			break
		}
	}
	if len(warnings) == 0 {
		return belay.Result{Text: "No warnings."}, nil
	}
	return belay.Result{Text: strings.Join(warnings, "\n")}, nil
}

// lintPage takes the paths of all pages, in lower case.
func lintPage(name, text string, known map[string]bool) (warnings []string) {
	level, titles := 0, 0
	for l := range lines(text) {
		warn := func(format string, args ...any) {
			warnings = append(warnings, fmt.Sprintf("%s:%d: ", name, l.number)+fmt.Sprintf(format, args...))
		}
		if l.verbatim {
			continue
		}
		if l.level == 1 {
			if titles++; titles > 1 {
				warn("multiple_h1")
			}
		}
		if level > 0 && l.level > level+1 {
			warn("heading_jump: from level %d to %d", level, l.level)
		}
		if l.level > 0 {
			level = l.level
		}
		if strings.TrimRight(l.text, " \t") != l.text {
			warn("trailing_whitespace")
		}
		for _, target := range links(l.text, path.Dir(name)) {
			if !known[strings.ToLower(target)] {
				warn("broken_link: %s", clip.Line(target, maxPathSize))
			}
		}
	}
	return warnings
}

// links returns the pages that a line leads to: by [text](page.md) from its own
// folder, and by [[page]] from the top.
func links(text, dir string) (targets []string) {
	for i, prose := range strings.Split(text, "`") {
		if i%2 == 1 {
			continue // a code span
		}
		for _, target := range between(prose, "](", ")") {
			target, _, _ = strings.Cut(target, ` "`)
			if u, err := url.Parse(strings.Trim(target, "<>")); err == nil && u.Scheme == "" && u.Host == "" && isPage(u.Path) {
				if !path.IsAbs(u.Path) {
					u.Path = path.Join(dir, u.Path)
				}
				targets = append(targets, strings.TrimPrefix(u.Path, "/"))
			}
		}
		for _, target := range between(prose, "[[", "]]") {
			if target = strings.TrimSpace(target[:strings.IndexAny(target+"|", "|#")]); isPage(target) {
				targets = append(targets, target)
			} else if target != "" {
				targets = append(targets, target+".md")
			}
		}
	}
	return targets
}

func between(text, left, right string) (found []string) {
	for _, rest := range strings.Split(text, left)[1:] {
		if inner, _, ok := strings.Cut(rest, right); ok {
			found = append(found, inner)
		}
	}
	return found
}
