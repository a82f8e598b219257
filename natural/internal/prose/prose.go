// Package prose reads the text of a natural step: its frontmatter, and the
// variables that it names.
package prose

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// MaxSize is the size limit of a step's text, in bytes.
const MaxSize = 256 << 10

// A Text is a step as its author wrote it.
type Text struct {
	// Body is what the model reads: no frontmatter, indentation or escapes.
	Body string
	// Names has each variable once, in order of first use.
	Names []Name
	Front
}

// A Name is a variable that a text mentions.
type Name struct {
	Name string
	Use  Use
	// Paths are the fields that follow it in dotted references.
	Paths [][]string
	// Pos is that of its first mention with this Use.
	Pos Pos
}

// A Use is how a variable is mentioned. Of several, the greatest counts.
type Use int

// The uses.
const (
	Refer Use = iota + 1 // <a.b>, where a need not exist
	Read                 // <a>
	Write                // <:a>
)

// A Pos is a line and a column of the source, in characters from 1.
type Pos struct{ Line, Col int }

// An Error is a fault at a place in a step's text.
type Error struct {
	Pos
	Msg string
	// Err is what Msg wraps, if anything.
	Err error
}

func (e *Error) Unwrap() error { return e.Err }

func (e *Error) Error() string { return fmt.Sprintf("%d:%d: %s", e.Line, e.Col, e.Msg) }

// Errorf returns an [*Error] at p.
func (p Pos) Errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	return &Error{p, err.Error(), errors.Unwrap(err)}
}

// Use says how the text mentions a variable, and is zero if it does not.
func (t *Text) Use(name string) Use {
	if i := t.index(name); i >= 0 {
		return t.Names[i].Use
	}
	return 0
}

func (t *Text) index(name string) int {
	return slices.IndexFunc(t.Names, func(n Name) bool { return n.Name == name })
}

// A line is a line of the source without the common indentation.
type line struct {
	text  string
	start Pos
}

// Parse reads a step's text. Its errors are of type [*Error].
func Parse(source string) (*Text, error) {
	if len(source) > MaxSize {
		return nil, Pos{1, 1}.Errorf("the step has %d bytes, and the limit is %d: put long text in a variable", len(source), MaxSize)
	}
	t := new(Text)
	lines, err := t.readFront(split(source))
	if err != nil {
		return nil, err
	}
	lines = trim(lines)
	if len(lines) == 0 {
		return nil, Pos{1, 1}.Errorf("the step is empty: say what is to be done")
	}
	body := make([]string, len(lines))
	for i, l := range lines {
		if body[i], err = t.scan(l); err != nil {
			return nil, err
		}
	}
	t.Body = strings.Join(body, "\n")
	return t, t.checkFront()
}

// split cuts the source into lines and removes their common indentation. A first
// line that has none does not count, since it follows the opening quote.
func split(source string) []line {
	source = strings.ToValidUTF8(strings.TrimPrefix(source, "\ufeff"), "\ufffd")
	texts := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	common, found := "", false
	for i, text := range texts {
		indent := text[:len(text)-len(strings.TrimLeft(text, " \t"))]
		if indent == text || i == 0 && indent == "" {
			continue
		}
		if !found {
			common, found = indent, true
		}
		for !strings.HasPrefix(indent, common) {
			common = common[:len(common)-1]
		}
	}
	lines := make([]line, len(texts))
	for i, text := range texts {
		rest := strings.TrimPrefix(text, common)
		lines[i] = line{strings.TrimRight(rest, " \t"), Pos{i + 1, 1 + len(text) - len(rest)}}
	}
	return trim(lines)
}

func trim(lines []line) []line {
	for len(lines) > 0 && lines[0].text == "" {
		lines = lines[1:]
	}
	for len(lines) > 0 && lines[len(lines)-1].text == "" {
		lines = lines[:len(lines)-1]
	}
	return lines
}

var mention = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(\\?)<(:?)([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)>`)
})

const maxNames = 256

// scan notes the variables of a line, and returns it as the model reads it.
func (t *Text) scan(l line) (string, error) {
	var out strings.Builder
	pos, counted, copied := l.start, 0, 0
	for _, m := range mention().FindAllStringSubmatchIndex(l.text, -1) {
		escaped, writes, path := m[3] > m[2], m[5] > m[4], strings.Split(l.text[m[6]:m[7]], ".")
		pos.Col += utf8.RuneCountInString(l.text[counted:m[0]])
		counted = m[0]
		switch {
		case escaped:
			out.WriteString(l.text[copied:m[0]])
			copied = m[3]
		case writes && len(path) > 1:
			return "", pos.Errorf("%s is not a binding: write <:%s>, whose fields the step can then set", l.text[m[0]:m[1]], path[0])
		case writes && path[0] == Result:
			return "", pos.Errorf("return cannot be the name of a variable: say what the step is to return")
		case writes:
			t.note(path, Write, pos)
		case len(path) > 1:
			t.note(path, Refer, pos)
		default:
			t.note(path, Read, pos)
		}
		if len(t.Names) > maxNames {
			return "", pos.Errorf("a step can name at most %d variables", maxNames)
		}
	}
	return out.String() + l.text[copied:], nil
}

func (t *Text) note(path []string, use Use, pos Pos) {
	i := t.index(path[0])
	if i < 0 {
		i, t.Names = len(t.Names), append(t.Names, Name{Name: path[0]})
	}
	n := &t.Names[i]
	if use > n.Use {
		n.Use, n.Pos = use, pos
	}
	if len(path) > 1 && len(n.Paths) < maxNames && !slices.ContainsFunc(n.Paths, func(p []string) bool { return slices.Equal(p, path[1:]) }) {
		n.Paths = append(n.Paths, path[1:])
	}
}

// IsName reports whether s can be the name of a variable.
func IsName(s string) bool {
	for i, c := range []byte(s) {
		if c != '_' && (c|0x20 < 'a' || c|0x20 > 'z') && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return s != ""
}
