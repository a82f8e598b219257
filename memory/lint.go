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

func (s *pageSet) lint(ctx context.Context, in lintArgs) (belay.Result, error) {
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
	for _, l := range parseLines(linkParser(), text) {
		warn := func(format string, args ...any) {
			warnings = append(warnings, fmt.Sprintf("%s:%d: ", name, l.number)+fmt.Sprintf(format, args...))
		}
		if l.code {
			continue
		}
		if l.level == 1 {
			titles++
			if titles > 1 {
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
		for _, link := range l.links {
			if target, ok := linkedPage(link, path.Dir(name)); ok && !known[strings.ToLower(target)] {
				warn("broken_link: %s", clip.Line(target, maxPathSize))
			}
		}
	}
	return warnings
}

// linkedPage returns the path of the page that a link in dir leads to, if it leads to one.
func linkedPage(link, dir string) (name string, ok bool) {
	u, err := url.Parse(link)
	if err != nil || u.Scheme != "" || u.Host != "" || !isPage(u.Path) {
		return "", false
	}
	if path.IsAbs(u.Path) {
		return u.Path[1:], true
	}
	return path.Join(dir, u.Path), true
}
