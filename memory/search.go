package memory

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

const (
	maxQuerySize  = 4 << 10
	maxQueryTerms = 64
	excerptChars  = 500

	// BM25's usual constants, and how many times a word counts in a heading or a path.
	saturation    = 1.2
	lengthWeight  = 0.75
	headingWeight = 3
)

// A Hit is a section of a page that matches a query.
type Hit struct {
	Path string `json:"path"`
	// Line is where Text starts, counting from 1.
	Line    int    `json:"line"`
	Heading string `json:"heading,omitempty"`
	// Text is an excerpt of at most 500 characters.
	Text string `json:"text"`
}

// Search returns the sections of a caller's pages that match a query, best first. It
// ranks by BM25, on the first 64 terms of the query's first 4 KiB. A page that cannot
// be read is logged and skipped.
func (w *Wiki) Search(ctx context.Context, caller belay.Caller, query string, limit int) ([]Hit, error) {
	s, err := w.open(caller)
	if err != nil {
		return nil, err
	}
	defer s.close()
	found, err := s.search(ctx, query, 0, max(limit, 0))
	if len(found.unreadable) > 0 {
		slog.Warn("memory: pages were not searched", "count", len(found.unreadable), "first", found.unreadable[0])
	}
	return found.hits, err
}

// A query maps each of its terms to an index.
type query map[string]int

func parseQuery(text string) query {
	q := query{}
	for term := range terms(clip.Head(text, maxQuerySize)) {
		if _, seen := q[term]; !seen && len(q) < maxQueryTerms {
			q[term] = len(q)
		}
	}
	return q
}

// A section runs from one heading to the next.
type section struct {
	path, heading string
	lines         []line
	length        int
	hasProse      bool
	// counts has each of the query's terms, and is nil if none occurs.
	counts []float64
	score  float64
}

func (s *section) count(q query, text string, weight float64) {
	for term := range terms(text) {
		s.length++
		if i, ok := q[term]; ok {
			if s.counts == nil {
				s.counts = make([]float64, len(q))
			}
			s.counts[i] += weight
		}
	}
}

func sections(name, text string, q query) (all []*section) {
	var s *section
	for _, l := range parseLines(outlineParser(), text) {
		if strings.TrimSpace(l.text) == "" && s == nil {
			continue
		}
		// Headings with nothing between them belong to the same text.
		if s == nil || l.level > 0 && s.hasProse {
			s = &section{path: name}
			s.count(q, strings.TrimSuffix(name, path.Ext(name)), headingWeight)
			all = append(all, s)
		}
		s.lines = append(s.lines, l)
		if l.level > 0 {
			s.heading = l.heading
			s.count(q, l.text, headingWeight)
		} else {
			s.hasProse = s.hasProse || l.isProse()
			s.count(q, l.text, 1)
		}
	}
	return all
}

func (l line) isProse() bool { return l.level == 0 && strings.TrimSpace(l.text) != "" }

type searchResult struct {
	hits       []Hit
	total      int     // of all hits, not only those returned
	unreadable []error // one for each page that was skipped
}

// search returns limit hits after offset.
func (s *pageSet) search(ctx context.Context, text string, offset, limit int) (found searchResult, _ error) {
	q := parseQuery(text)
	if len(q) == 0 {
		return found, nil
	}
	var matches []*section
	var count, length float64
	for _, page := range s.entries {
		if ctx.Err() != nil {
			return found, ctx.Err()
		}
		text, err := s.read(page.path)
		if err != nil {
			found.unreadable = append(found.unreadable, err)
			continue
		}
		for _, each := range sections(page.path, text, q) {
			count++
			length += float64(each.length)
			if each.counts != nil {
				matches = append(matches, each)
			}
		}
	}
	idf := rank(matches, len(q), count, length/count)
	rest := matches[min(offset, len(matches)):]
	for _, match := range rest[:min(limit, len(rest))] {
		found.hits = append(found.hits, match.hit(q, idf))
	}
	found.total = len(matches)
	return found, nil
}

// rank sorts the sections that match, among count in all, and returns each term's weight.
func rank(matches []*section, terms int, count, meanLength float64) (idf []float64) {
	idf = make([]float64, terms)
	for i := range idf {
		var docFreq float64
		for _, s := range matches {
			docFreq += min(s.counts[i], 1)
		}
		idf[i] = math.Log(1 + (count-docFreq+0.5)/(docFreq+0.5))
	}
	for _, s := range matches {
		norm := saturation * (1 - lengthWeight + lengthWeight*float64(s.length)/meanLength)
		for i, n := range s.counts {
			s.score += idf[i] * n * (saturation + 1) / (n + norm)
		}
	}
	slices.SortStableFunc(matches, func(a, b *section) int { return cmp.Compare(b.score, a.score) })
	return idf
}

// hit quotes a short section whole, and a long one from its best line.
func (s *section) hit(q query, idf []float64) Hit {
	body := s.lines[max(0, slices.IndexFunc(s.lines, line.isProse)):]
	start := 0
	if len(joinLines(body)) > excerptChars {
		var best float64
		for i, l := range body {
			var one section
			one.count(q, l.text, 1)
			for term, n := range one.counts {
				one.score += idf[term] * min(n, 1)
			}
			if one.score > best {
				start, best = i, one.score
			}
		}
	}
	text := joinLines(body[start:])
	// A paragraph is often one line, and its match can lie beyond the excerpt's end.
	if at := firstMatch(body[start].text, q); at > excerptChars/2 && len(body[start].text) > excerptChars {
		text = "…" + clip.Tail(text, len(text)-at+excerptChars/5)
	}
	return Hit{Path: s.path, Line: body[start].number, Heading: clip.Line(s.heading, 100), Text: clip.Chars(text, excerptChars)}
}

// firstMatch returns the offset of the first word that has a term of the query.
func firstMatch(text string, q query) (at int) {
	for word := range strings.SplitAfterSeq(text, " ") {
		for term := range terms(word) {
			if _, ok := q[term]; ok {
				return at + max(0, strings.Index(word, term))
			}
		}
		at += len(word)
	}
	return 0
}

func joinLines(lines []line) string {
	var b strings.Builder
	for _, l := range lines {
		b.WriteString(l.text + "\n")
	}
	return strings.TrimRight(b.String(), " \t\n")
}
