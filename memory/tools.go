package memory

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/suggest"
)

// Offer returns [Wiki.Tools] with [Wiki.Recall], for [belay.Config.Add].
func (w *Wiki) Offer() belay.Offer {
	return belay.Offer{Tools: w.Tools(), Hooks: []belay.Hook{w.Recall()}}
}

// Tools returns memory_search, memory_read, memory_write and memory_lint. Each works
// on the pages of its turn's [belay.Caller], which no argument can change.
func (w *Wiki) Tools() []*belay.Tool {
	return []*belay.Tool{
		readOnlyTool(w, "memory_search", "Search your memory: a wiki that you keep about this user and their work, across conversations. "+
			"Gives the best sections first.", (*pageSet).searchTool),
		readOnlyTool(w, "memory_read", "Read a page of your memory, or list the pages.", (*pageSet).readTool),
		newTool("memory_write", "Save to your memory what will help in later conversations: preferences, decisions, facts that were hard to find. "+
			"Nothing else is remembered. Keep a page to one subject, and never save a secret.", w.write),
		readOnlyTool(w, "memory_lint", "Check your memory's pages for broken links and untidy Markdown.", (*pageSet).lint),
	}
}

// newTool makes a tool whose every result has a code, so that a page is never taken for a report.
func newTool[In any](name, description string, run func(context.Context, In) (belay.Result, error)) *belay.Tool {
	return belay.NewTool(name, description, func(ctx context.Context, in In) (belay.Result, error) {
		result, err := run(ctx, in)
		result.Code = cmp.Or(result.Code, belay.CodeOK)
		return result, err
	})
}

func readOnlyTool[In any](w *Wiki, name, description string, run func(*pageSet, context.Context, In) (belay.Result, error)) *belay.Tool {
	tool := newTool(name, description, func(ctx context.Context, in In) (belay.Result, error) {
		s, err := w.open(belay.CallFrom(ctx).Caller)
		if err != nil {
			return belay.Result{}, err
		}
		defer s.close()
		return run(s, ctx, in)
	})
	tool.ReadOnly = true
	return tool
}

type searchArgs struct {
	Query  string `json:"query" jsonschema:"A few words."`
	Limit  int    `json:"limit,omitempty" jsonschema:"5 by default, and 20 at most."`
	Offset int    `json:"offset,omitempty" jsonschema:"How many hits to skip."`
}

func (s *pageSet) searchTool(ctx context.Context, in searchArgs) (belay.Result, error) {
	if in.Limit < 0 || in.Offset < 0 {
		return belay.Result{}, belay.CodeArgumentError.Errorf("The limit and the offset cannot be negative.")
	}
	found, err := s.search(ctx, in.Query, in.Offset, min(cmp.Or(in.Limit, 5), 20))
	result := belay.Result{Text: formatHits(found.hits)}
	next := in.Offset + len(found.hits)
	switch {
	case err != nil:
		return belay.Result{}, err
	case found.total == 0:
		result = belay.Result{Code: belay.CodeNoMatch, Text: fmt.Sprintf("No match. Pages in the wiki: %d.", len(s.entries))}
	case len(found.hits) == 0:
		return belay.Result{}, belay.CodeArgumentError.Errorf("There are %d hits, so the offset must be less than that.", found.total)
	case next < found.total:
		result.Notes = []string{fmt.Sprintf("There are %d hits. The next are at offset %d.", found.total, next)}
	}
	if n := len(found.unreadable); n > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("Pages not searched: %d. The first: %v.", n, found.unreadable[0]))
	}
	return result, nil
}

// formatHits quotes every line of a page, so that none can pass for the text around it.
func formatHits(hits []Hit) string {
	var b strings.Builder
	for _, hit := range hits {
		b.WriteString(strings.TrimSpace(fmt.Sprintf("%s:%d %s", hit.Path, hit.Line, hit.Heading)) + "\n")
		for _, text := range strings.FieldsFunc(hit.Text, func(r rune) bool { return strings.ContainsRune("\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029", r) }) {
			b.WriteString("> " + text + "\n")
		}
	}
	return b.String()
}

type readArgs struct {
	Path   string `json:"path,omitempty" jsonschema:"Leave it out to list the pages."`
	Offset int    `json:"offset,omitempty" jsonschema:"The first line, counting from 1."`
	Limit  int    `json:"limit,omitempty" jsonschema:"How many lines: 800 by default."`
}

func (s *pageSet) readTool(_ context.Context, in readArgs) (belay.Result, error) {
	if in.Path == "" {
		return belay.Result{Text: s.list()}, nil
	}
	page, err := s.lookUp(in.Path)
	if err != nil {
		return belay.Result{}, err
	}
	text, err := s.read(page.path)
	if err != nil {
		return belay.Result{}, err
	}
	all := strings.SplitAfter(strings.TrimSuffix(text, "\n"), "\n")
	first := cmp.Or(in.Offset, 1)
	if first < 1 || first > len(all) || in.Limit < 0 {
		return belay.Result{}, belay.CodeArgumentError.Errorf("The offset must be from 1 to %d, and the limit cannot be negative.", len(all))
	}
	shown := all[first-1:]
	shown = shown[:min(cmp.Or(in.Limit, 800), len(shown))]
	return belay.Result{Text: strings.Join(shown, ""), Notes: []string{
		fmt.Sprintf("%s, version %s: lines %d to %d of %d.", page.path, version(text), first, first+len(shown)-1, len(all)),
	}}, nil
}

func (s *pageSet) list() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Pages: %d of %d. Bytes: %d of %d.", len(s.entries), maxPages, s.size(), maxWikiSize)
	for _, page := range s.entries {
		if text, err := s.read(page.path); err != nil {
			fmt.Fprintf(&b, "\n%s  (unreadable: %v)", page.path, err)
		} else {
			b.WriteString("\n" + strings.TrimSpace(page.path+"  "+clip.Line(title(text), 80)))
		}
	}
	return b.String()
}

// lookUp returns a page that must exist.
func (s *pageSet) lookUp(name string) (entry, error) {
	name, err := cleanPath(name)
	if err != nil {
		return entry{}, err
	}
	if page, ok := s.find(name); ok {
		return page, nil
	}
	var known []string
	for _, e := range s.entries {
		known = append(known, e.path)
	}
	if near := suggest.Nearest(name, known); near != "" {
		return entry{}, belay.CodeToolError.Errorf("There is no page %s. Did you mean %s?", name, near)
	}
	return entry{}, belay.CodeToolError.Errorf("There is no page %s. memory_read with no path lists them.", name)
}
