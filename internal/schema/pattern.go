package schema

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
)

const (
	maxMatchTime = time.Second
	// maxBacktracking is in words of memory, and lets a group repeat some 100,000 times.
	maxBacktracking = 1 << 20
	// maxPatternsSize is for all patterns of a schema. Package regexp writes out each
	// counted repeat, so a few kilobytes of them could take gigabytes.
	maxPatternsSize = 500_000
	// sourceByteSize is what a byte of a pattern takes of that, for the nodes of its tree.
	sourceByteSize = 4
	// maxGroups bounds a pattern's nesting, over which regexp2 recurses.
	maxGroups = 1000
)

// A pattern is an ECMAScript regular expression.
type pattern struct {
	source string
	// match fails only if it runs out of time or memory.
	match func(s string, deadline time.Time) (bool, error)
}

// otherSyntax is what Go and Python give a meaning, and ECMAScript without its Unicode
// flag reads as letters.
var otherSyntax = regexp.MustCompile(`\\[pP]\{|\\[AZz]|\(\?P`)

// compilePattern backtracks only for what package regexp lacks, such as lookarounds and
// backreferences, so that any other pattern takes linear time. It takes the pattern's size from room.
func compilePattern(source string, room *int) (*pattern, error) {
	if strings.Count(source, "(") > maxGroups {
		return nil, fmt.Errorf("it has over %d groups", maxGroups)
	}
	*room -= sourceByteSize * len(source)
	if *room < 0 {
		return nil, errPatternsTooLarge
	}
	translated := inGoSyntax(source)
	*room -= parsingCost(translated)
	if *room < 0 {
		return nil, errPatternsTooLarge
	}
	tree, err := syntax.Parse(translated, syntax.Perl)
	if err != nil {
		return compileBacktracking(source)
	}
	*room -= expandedSize(tree)
	if *room < 0 {
		return nil, errPatternsTooLarge
	}
	// Writing out the repeats waits for a match, since a list of tools can have a thousand schemas.
	// The empty group rules out regexp's one-pass form, which copies a class for each repeat of it.
	compile := sync.OnceValues(func() (*regexp.Regexp, error) { return regexp.Compile("()" + translated) })
	return &pattern{source, func(s string, deadline time.Time) (bool, error) {
		re, err := compile()
		if err != nil {
			return false, err
		}
		text := &timedReader{Reader: strings.NewReader(s), deadline: deadline}
		matched := re.MatchReader(text)
		return matched, text.err
	}}, nil
}

var errPatternsTooLarge = errors.New("the schema's patterns are too large together: use maxLength in place of long counted repeats")

var (
	ignoresCase = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	wideRange   = regexp.MustCompile(`-(?:\\x\{|\\u|[^\x00-\x7f])`)
)

// parsingCost counts what is short to write and long to parse: a Unicode property is a table
// of kilobytes, and to ignore case a parser visits every character of a range.
func parsingCost(source string) int {
	cost := len(source) + 200*(strings.Count(source, `\p`)+strings.Count(source, `\P`))
	if ignoresCase.MatchString(source) {
		cost += 2000 * len(wideRange.FindAllStringIndex(source, maxPatternsSize/1000))
	}
	return cost
}

func expandedSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += expandedSize(sub)
	}
	return size * max(1, tree.Min, tree.Max)
}

// A timedReader ends early at its deadline. Even linear time is long for a large pattern and a large text.
type timedReader struct {
	*strings.Reader
	deadline time.Time
	count    int
	err      error
}

func (r *timedReader) ReadRune() (rune, int, error) {
	r.count++
	if r.count%64 == 0 && time.Now().After(r.deadline) {
		r.err = os.ErrDeadlineExceeded
	}
	if r.err != nil {
		return 0, 0, r.err
	}
	return r.Reader.ReadRune()
}

func compileBacktracking(source string) (*pattern, error) {
	limit := regexp2.OptionMaxBacktrackingStackSize(maxBacktracking)
	re, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode, limit)
	if err != nil {
		// JSON Schema asks for the Unicode flag, but that forbids common forms such as \- and [\w-.].
		dialect := regexp2.ECMAScript
		if otherSyntax.MatchString(source) {
			dialect = regexp2.RE2
		}
		if re, err = regexp2.Compile(source, dialect, limit); err != nil {
			return nil, err
		}
	}
	re.MatchTimeout = maxMatchTime
	return &pattern{source, func(s string, _ time.Time) (bool, error) { return re.MatchString(s) }}, nil
}

// What \s and \S match in ECMAScript. Each ends in a range, so that a hyphen after it is no range's.
const (
	spaces    = ` \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}\t-\r`
	nonSpaces = `\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
		`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`
)

var (
	// An escape, a class, a dot, a stray bracket, or the flag that lets a dot match a line break.
	patternToken = regexp.MustCompile(`(?s)\\.|\[(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]|[.\]]|\(\?[imU]*s`)
	inClass      = strings.NewReplacer(`\\`, `\\`, `\s`, spaces, `\S`, nonSpaces)
)

// inGoSyntax spells out what ECMAScript and Go write alike but read differently.
func inGoSyntax(source string) string {
	alreadyGo := false
	rewritten := patternToken.ReplaceAllStringFunc(source, func(token string) string {
		switch {
		case token == ".":
			return `[^\n\r\x{2028}\x{2029}]`
		case token == `\s`, token == `\S`:
			return "[" + inClass.Replace(token) + "]"
		case token == "[^]":
			return `[\x00-\x{10ffff}]`
		case token == "[]":
			return `[^\x00-\x{10ffff}]`
		case token[0] == '[':
			return inClass.Replace(token)
		case token == "]", token == `\Q`, token[0] == '(':
			alreadyGo = true
		}
		return token
	})
	if alreadyGo {
		return source
	}
	return rewritten
}
