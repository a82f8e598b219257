package workspace

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/belay/belay/workspace/internal/textedit"
)

// maskReach is how far before a line the header of a private key that it belongs to can be.
const maskReach = 16 << 10

// A fileMatches collects the matches of one file, a chunk at a time.
type fileMatches struct {
	*search
	path string

	entries []string // each is a matching line with its context
	total   int
	full    bool // no more can be shown, so the rest are only counted

	passed int    // the number of the last line that was gone past
	shown  int    // the number of the last line in entries
	owed   int    // lines of context that the last entry still lacks
	behind []byte // the lines just before the chunk, not masked
}

// scan takes the next chunk, and reports whether the rest of the file is of use.
func (m *fileMatches) scan(sc *scanner, chunk []byte, last bool) bool {
	m.full = m.full || !m.found.wants(m.path)
	switch {
	case m.full && m.filesOnly:
		if sc.matches(chunk) {
			m.total++
		}
	case m.full:
		for range sc.Lines(chunk) {
			m.total++
		}
	case m.owed > 0 || m.forMask || sc.matches(chunk):
		m.collect(sc, chunk)
	case !last:
		m.passed += countLines(chunk)
	}
	if !m.full && !last {
		m.remember(chunk)
	}
	return !m.filesOnly || m.total == 0
}

func (m *fileMatches) collect(sc *scanner, chunk []byte) {
	// Before a line is cut, which could leave half of a secret. Masks keep each line in its place.
	text := []byte(m.masker(m.path).Mask(string(m.behind) + string(chunk)))
	start := linesOn(text, 0, countLines(m.behind))
	next := start
	for offset, line := range sc.Lines(text[start:]) {
		m.total++
		if m.filesOnly {
			return
		}
		if m.full {
			continue
		}
		offset += start
		m.pass(text[next:offset])
		if m.full = len(m.entries) == m.found.limit; !m.full {
			m.add(text[linesBack(text, offset, min(m.context, m.passed-m.shown)):offset], line)
			next = linesOn(text, offset, 1)
		}
	}
	if !m.full {
		m.pass(text[next:])
	}
}

// add makes the entry of the next line, which matches.
func (m *fileMatches) add(before, line []byte) {
	var entry strings.Builder
	number := m.passed + 1 - countLines(before)
	if m.context > 0 && m.shown > 0 && number > m.shown+1 {
		entry.WriteString("--\n")
	}
	for other := range bytes.Lines(before) {
		entry.WriteString(m.contextLine(number, other) + "\n")
		number++
	}
	entry.WriteString(strconv.Itoa(number) + ":" + m.excerpt(line))
	m.entries = append(m.entries, entry.String())
	m.passed, m.shown, m.owed = number, number, m.context
}

// pass goes past lines that do not match, and gives the last entry those that it is owed.
func (m *fileMatches) pass(lines []byte) {
	for line := range bytes.Lines(lines) {
		if m.owed == 0 {
			break
		}
		m.shown, m.owed = m.shown+1, m.owed-1
		m.entries[len(m.entries)-1] += "\n" + m.contextLine(m.shown, line)
	}
	m.passed += countLines(lines)
}

func (m *fileMatches) contextLine(number int, line []byte) string {
	line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	return strconv.Itoa(number) + "-" + m.excerpt(line)
}

// remember keeps what the next chunk may need of those before it: context, and what masks that.
func (m *fileMatches) remember(chunk []byte) {
	keepFrom := func(text []byte) int {
		from := linesBack(text, len(text), m.context) - maskReach
		return bytes.LastIndexByte(text[:max(from, len(text)-textedit.MaxSize, 0)], '\n') + 1
	}
	if keepFrom(chunk) == 0 {
		chunk = append(m.behind, chunk...)
	}
	m.behind = append(m.behind[:0], chunk[keepFrom(chunk):]...)
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

// linesOn returns the offset n lines after the line at offset, or the end of text.
func linesOn(text []byte, offset, n int) int {
	for line := range bytes.Lines(text[offset:]) {
		if n == 0 {
			break
		}
		offset, n = offset+len(line), n-1
	}
	return offset
}

// linesBack returns the offset n lines before the line at offset, or the start of text.
func linesBack(text []byte, offset, n int) int {
	for ; n > 0 && offset > 0; n-- {
		offset = bytes.LastIndexByte(text[:offset-1], '\n') + 1
	}
	return offset
}
