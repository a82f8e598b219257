package memory

import (
	"bytes"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// A line is one line of a page, with as much of Markdown as search and lint need.
type line struct {
	number int
	text   string
	// level and heading are set for a heading.
	level   int
	heading string
	code    bool
	// links are the destinations of the links that start here, if they were parsed.
	links []string
}

var (
	// outlineParser leaves out the inline syntax, for which a search has no use.
	outlineParser = sync.OnceValue(func() parser.Parser { return parser.NewParser(blockParsers()) })
	linkParser    = sync.OnceValue(func() parser.Parser {
		return parser.NewParser(blockParsers(),
			parser.WithInlineParsers( // not emphasis, which changes no link and can take quadratic time
				util.Prioritized(wikiLinkParser{}, 0),
				util.Prioritized(parser.NewCodeSpanParser(), 1),
				util.Prioritized(boundedLinkParser{parser.NewLinkParser()}, 2),
				util.Prioritized(parser.NewAutoLinkParser(), 3),
				util.Prioritized(parser.NewRawHTMLParser(), 4),
			),
			parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...))
	})
)

// blockParsers has no underlined headings, which front matter would be taken for, and no HTML.
func blockParsers() parser.Option {
	return parser.WithBlockParsers(
		util.Prioritized(parser.NewThematicBreakParser(), 1),
		util.Prioritized(shallowParser{parser.NewListParser()}, 2),
		util.Prioritized(parser.NewListItemParser(), 3),
		util.Prioritized(parser.NewCodeBlockParser(), 4),
		util.Prioritized(parser.NewATXHeadingParser(), 5),
		util.Prioritized(parser.NewFencedCodeBlockParser(), 6),
		util.Prioritized(shallowParser{parser.NewBlockquoteParser()}, 7),
		util.Prioritized(parser.NewParagraphParser(), 8),
	)
}

func parseLines(p parser.Parser, page string) (lines []line) {
	var ends []int
	end := 0
	for text := range strings.Lines(page) {
		end += len(text)
		ends = append(ends, end)
		lines = append(lines, line{number: len(ends), text: strings.TrimSuffix(text, "\n")})
	}
	at := func(offset int) *line {
		i, _ := slices.BinarySearch(ends, min(offset+1, end))
		return &lines[i]
	}
	source := []byte(page)
	_ = ast.Walk(p.Parse(text.NewReader(source)), func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := n.(type) {
		case *ast.Heading:
			l := at(n.Pos())
			l.level, l.heading = n.Level, string(n.Lines().Value(source))
		case *ast.FencedCodeBlock, *ast.CodeBlock:
			for i := range n.Lines().Len() {
				at(n.Lines().At(i).Start).code = true
			}
		case *ast.Link:
			l := at(n.Pos())
			l.links = append(l.links, string(util.UnescapePunctuations(n.Destination)))
		}
		return ast.WalkContinue, nil
	})
	return lines
}

// title returns a page's first heading.
func title(page string) string {
	for _, l := range parseLines(outlineParser(), page) {
		if l.level > 0 {
			return l.heading
		}
	}
	return ""
}

// wikiLinkParser reads [[page]], [[page#heading]] and [[page|label]] as links to /page.md.
type wikiLinkParser struct{}

func (wikiLinkParser) Trigger() []byte { return []byte("[") }

func (wikiLinkParser) Parse(_ ast.Node, block text.Reader, _ parser.Context) ast.Node {
	line, _ := block.PeekLine()
	rest, opened := bytes.CutPrefix(line, []byte("[["))
	end := bytes.IndexAny(rest, "[]")
	if !opened || end < 0 || !bytes.HasPrefix(rest[end:], []byte("]]")) {
		return nil
	}
	name := string(rest[:end])
	name = strings.TrimSpace(name[:strings.IndexAny(name+"|", "|#")])
	if name == "" {
		return nil
	}
	if !isPage(name) {
		name += ".md"
	}
	block.Advance(len("[[") + end + len("]]"))
	link := ast.NewLink()
	link.Destination = []byte((&url.URL{Path: "/" + name}).String())
	return link
}
