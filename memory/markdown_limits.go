package memory

import (
	"bytes"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// The parser cannot be interrupted, and takes minutes over some pages of a legal size.
// Such a page would stall every later search, so what is past these limits is plain text.
const (
	maxBlockDepth = 64       // a level of a list takes two
	maxLinkScan   = 32 << 20 // bytes of a page's lines that are searched in vain for the end of a link
)

// A shallowParser opens no list or quote below maxBlockDepth.
type shallowParser struct{ parser.BlockParser }

func (p shallowParser) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for n := parent; n != nil; n = n.Parent() {
		depth++
	}
	if depth > maxBlockDepth {
		return nil, parser.NoChildren
	}
	return p.BlockParser.Open(parent, reader, pc)
}

var linkScanKey = parser.NewContextKey()

// A boundedLinkParser gives up on a page's links at maxLinkScan.
type boundedLinkParser struct{ parser.InlineParser }

func (p boundedLinkParser) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	scanned, _ := pc.Get(linkScanKey).(int)
	if scanned > maxLinkScan {
		return nil
	}
	line, _ := block.PeekLine()
	link := p.InlineParser.Parse(parent, block, pc)
	if link == nil && bytes.HasPrefix(line, []byte("](")) {
		pc.Set(linkScanKey, scanned+len(line))
	}
	return link
}

func (p boundedLinkParser) CloseBlock(parent ast.Node, block text.Reader, pc parser.Context) {
	p.InlineParser.(parser.CloseBlocker).CloseBlock(parent, block, pc)
}
