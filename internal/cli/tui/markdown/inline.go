package markdown

import (
	"bytes"
	"regexp"
	"sync"
	"unicode"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"github.com/belay/belay/internal/cli/tui/styled"
)

// inlineParser has no HTML and no link definitions, so that both are shown as written.
var inlineParser = sync.OnceValue(func() parser.Parser {
	return parser.NewParser(
		parser.WithBlockParsers(util.Prioritized(parser.NewParagraphParser(), 1)),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 1),
			util.Prioritized(parser.NewLinkParser(), 2),
			util.Prioritized(codeParser{}, 3),
			util.Prioritized(parser.NewEmphasisParser(), 4),
			util.Prioritized(strikeParser{}, 5),
		))
})

func (s *Stream) inline(markdown string, style styled.Style) styled.Line {
	if s.Marks {
		return styled.Text(style, markdown)
	}
	r := renderer{source: []byte(markdown)}
	r.children(inlineParser().Parse(text.NewReader(r.source)), style)
	return r.line
}

// A renderer turns the inline nodes of source into a line.
type renderer struct {
	source []byte
	line   styled.Line
}

func (r *renderer) add(style styled.Style, text string) {
	r.line = append(r.line, styled.Text(style, text)...)
}

func (r *renderer) children(parent ast.Node, style styled.Style) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		switch n := n.(type) {
		case *ast.Text:
			value := n.Value(r.source)
			if !n.IsRaw() {
				value = util.UnescapePunctuations(value)
			}
			r.add(style, string(value))
		case *ast.CodeSpan:
			r.children(n, style|styled.Cyan)
		case *ast.Emphasis:
			r.children(n, style|[]styled.Style{strikeLevel: styled.Strike, 1: styled.Italic, 2: styled.Bold}[n.Level])
		case *ast.Link:
			r.link(n, "[", n.Destination, n.Title, style)
		case *ast.Image:
			r.link(n, "![", n.Destination, n.Title, style)
		default:
			r.children(n, style)
		}
	}
}

// link shows the address too, since the label could say anything.
func (r *renderer) link(n ast.Node, opening string, destination, title []byte, style styled.Style) {
	address := string(destination)
	if title != nil {
		address += ` "` + string(title) + `"`
	}
	if !bytes.ContainsAny(destination, "/.#:") { // more likely code, as in handlers[i](request)
		r.add(style, opening)
		r.children(n, style)
		r.add(style, "]("+address+")")
		return
	}
	start := len(r.line)
	r.children(n, style|styled.Underline)
	if r.line[start:].String() != address {
		r.add(style|styled.Dim, " ("+address+")")
	}
}

// codeParser keeps as text what CommonMark takes for emphasis and models mean as
// code: 2*3*4 must not become 234, nor __init__ become init.
type codeParser struct{}

var dunder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^__[a-z]+__`) })

func (codeParser) Trigger() []byte { return []byte("*_") }

func (codeParser) Parse(_ ast.Node, block text.Reader, _ parser.Context) ast.Node {
	line, segment := block.PeekLine()
	n := len(dunder().Find(line))
	if rest := bytes.TrimLeft(line, "*"); len(rest) > 0 && line[0] == '*' {
		stars, next := len(line)-len(rest), rune(rest[0])
		if isOperand(block.PrecendingCharacter(), ')') && isOperand(next, '(') && (stars == 1 || unicode.IsDigit(next)) {
			n = stars
		}
	}
	if n == 0 {
		return nil
	}
	block.Advance(n)
	return ast.NewTextSegment(segment.WithStop(segment.Start + n))
}

// isOperand reports whether a neighbour makes an asterisk a multiplication.
func isOperand(r, bracket rune) bool {
	return r == bracket || '0' <= r && r <= '9' || 'a' <= r && r <= 'z'
}

// strikeParser reads ~~text~~. Goldmark's own also strikes between the tildes of
// ~/a:~/b, and its package, extension, adds 0.8 ms to every start of the binary.
type strikeParser struct{}

// strikeLevel is a level of [ast.Emphasis] that CommonMark does not use.
const strikeLevel = 0

func (strikeParser) Trigger() []byte                           { return []byte("~") }
func (strikeParser) IsDelimiter(b byte) bool                   { return b == '~' }
func (strikeParser) CanOpenCloser(a, b *parser.Delimiter) bool { return a.Char == b.Char }
func (strikeParser) OnMatch(int) ast.Node                      { return ast.NewEmphasis(strikeLevel) }

func (p strikeParser) Parse(_ ast.Node, block text.Reader, pc parser.Context) ast.Node {
	line, segment := block.PeekLine()
	before := block.PrecendingCharacter()
	if before == '~' {
		return nil
	}
	d := parser.ScanDelimiter(line, before, 2, p)
	if d == nil || d.OriginalLength != 2 {
		return nil
	}
	d.Segment = segment.WithStop(segment.Start + 2)
	block.Advance(2)
	pc.PushDelimiter(d)
	return d
}
