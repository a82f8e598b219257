// Package tomlscan checks a TOML document before it is decoded. The decoder compares
// each key with all before it, and quotes the document for each unknown one, so a
// large file must be refused first.
package tomlscan

import (
	"fmt"
	"slices"

	"github.com/pelletier/go-toml/v2/unstable"
)

const (
	maxItems = 10_000 // keys and items of lists, together
	maxDepth = 100
)

// Check refuses a document that has too many keys or nests too deep. It calls visit
// with the full path of each key and table, and returns its first error with the line.
// A fault of syntax is no error: the decoder stops there too, and reports it.
func Check(data []byte, visit func(path []string) error) error {
	s := scanner{visit: visit}
	s.parser.Reset(data)
	var table []string
	for s.parser.NextExpression() {
		var err error
		if e := s.parser.Expression(); e.Kind == unstable.KeyValue {
			err = s.value(e, table, len(table))
		} else {
			table, err = s.key(e, nil)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", s.parser.Shape(s.latest).Start.Line, err)
		}
	}
	return nil
}

type scanner struct {
	parser unstable.Parser
	visit  func(path []string) error
	items  int
	latest unstable.Range // of a key
}

func (s *scanner) count(depth int) error {
	s.items++
	switch {
	case s.items > maxItems:
		return fmt.Errorf("the file has more than %d keys and list items: remove some", maxItems)
	case depth > maxDepth:
		return fmt.Errorf("tables and lists are nested more than %d deep", maxDepth)
	}
	return nil
}

func (s *scanner) key(n *unstable.Node, table []string) ([]string, error) {
	path := slices.Clip(table)
	for parts := n.Key(); parts.Next(); {
		path, s.latest = append(path, string(parts.Node().Data)), parts.Node().Raw
		if err := s.count(len(path)); err != nil {
			return nil, err
		}
	}
	return path, s.visit(path)
}

func (s *scanner) value(n *unstable.Node, table []string, depth int) error {
	if n.Kind == unstable.KeyValue {
		path, err := s.key(n, table)
		if err != nil {
			return err
		}
		return s.value(n.Value(), path, depth+len(path)-len(table))
	}
	for children := n.Children(); children.Next(); {
		inner := depth
		if n.Kind == unstable.Array {
			inner++
			if err := s.count(inner); err != nil {
				return err
			}
		}
		if err := s.value(children.Node(), table, inner); err != nil {
			return err
		}
	}
	return nil
}
