package prose

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/belay/belay/internal/text/clip"
)

// A Kind is a way for a step to end.
type Kind string

// The kinds.
const (
	Pass     Kind = "pass"
	Return   Kind = "return"
	Break    Kind = "break"
	Continue Kind = "continue"
	Raise    Kind = "raise"
)

// Result stands for a step's return value where a variable's name could. Being a
// keyword, it is nobody's name.
const Result = "return"

// Front is a step's frontmatter.
type Front struct {
	Deny []Word
	// Whole names the variables that are sent in full.
	Whole []Word
	// Raises names the error types that a raise can have.
	Raises  []Word
	Choices []Choice
}

// A Word is an item of a list in the frontmatter.
type Word struct {
	Text string
	Pos  Pos
}

// A Choice limits a write binding, or the [Result], to Values or else to the
// items of the variable From.
type Choice struct {
	Target Word
	Values []any // each a string, an int, a float64, a bool or nil
	From   string
}

// Has reports whether text is among words.
func Has(words []Word, text string) bool {
	return slices.ContainsFunc(words, func(w Word) bool { return w.Text == text })
}

// Allowed returns the ways in which the step may end, given those that its place has.
func (t *Text) Allowed(canReturn, inLoop bool) ([]Kind, error) {
	kinds := slices.DeleteFunc([]Kind{Pass, Return, Break, Continue, Raise}, func(k Kind) bool {
		return Has(t.Deny, string(k)) || k == Return && !canReturn || (k == Break || k == Continue) && !inLoop
	})
	if len(kinds) == 0 {
		return nil, t.Deny[0].Pos.Errorf("deny leaves the step no way to end: allow at least one outcome")
	}
	return kinds, nil
}

// readFront takes the frontmatter off lines, if they open with one that is closed
// and not blank.
func (f *Front) readFront(lines []line) ([]line, error) {
	if len(lines) == 0 || lines[0].text != "---" {
		return lines, nil
	}
	end := 1 + slices.IndexFunc(lines[1:], func(l line) bool { return l.text == "---" })
	if end == 0 || len(trim(lines[1:end])) == 0 {
		return lines, nil
	}
	r := frontReader(lines[1:end])
	var source strings.Builder
	for _, l := range r {
		source.WriteString(l.text + "\n")
	}
	var doc yaml.Node
	if err := yaml.Unmarshal([]byte(source.String()), &doc); err != nil {
		at, msg := yaml.Node{Line: 1, Column: 1}, strings.TrimPrefix(err.Error(), "yaml: ")
		if _, err := fmt.Sscanf(msg, "line %d:", &at.Line); err == nil {
			_, msg, _ = strings.Cut(msg, ": ")
		}
		return nil, r.pos(&at).Errorf("the frontmatter is not YAML: %s", msg)
	}
	if len(doc.Content) == 0 || doc.Content[0].Kind != yaml.MappingNode {
		return nil, r[0].start.Errorf("the frontmatter must be a mapping, such as deny: [raise]")
	}
	return lines[end+1:], r.pairs(doc.Content[0], func(key Word, value *yaml.Node) error { return f.readKey(r, key, value) })
}

func (f *Front) readKey(r frontReader, key Word, value *yaml.Node) (err error) {
	switch key.Text {
	case "deny":
		f.Deny, err = r.words(key, value)
	case "whole":
		f.Whole, err = r.words(key, value)
	case "raises":
		f.Raises, err = r.words(key, value)
	case "choices":
		if value.Kind != yaml.MappingNode || len(value.Content) == 0 {
			return key.Pos.Errorf("choices must be a mapping, such as choices: {size: [small, large]}")
		}
		err = r.pairs(value, func(target Word, values *yaml.Node) error {
			choice, err := r.choice(target, values)
			f.Choices = append(f.Choices, choice)
			return err
		})
	default:
		err = key.Pos.Errorf("the frontmatter has no key %q: its keys are deny, choices, whole and raises", clip.Line(key.Text, 40))
	}
	return err
}

// checkFront checks that the frontmatter agrees with the body.
func (t *Text) checkFront() error {
	for _, w := range t.Deny {
		if !slices.Contains([]Kind{Pass, Return, Break, Continue, Raise}, Kind(w.Text)) {
			return w.Pos.Errorf("%q is not an outcome: deny takes pass, return, break, continue and raise", w.Text)
		}
	}
	for _, w := range t.Whole {
		if t.Use(w.Text) == 0 {
			return w.Pos.Errorf("whole names %s, and the step has no <%[1]s>", w.Text)
		}
	}
	for _, c := range t.Choices {
		if name := c.Target.Text; name != Result && t.Use(name) != Write {
			return c.Target.Pos.Errorf("choices names %s, and the step has no <:%[1]s>: name a write binding, or return", clip.Line(name, 40))
		}
	}
	return nil
}

// A frontReader is the lines of a frontmatter.
type frontReader []line

func (r frontReader) pos(n *yaml.Node) Pos {
	start := r[min(max(n.Line, 1), len(r))-1].start
	return Pos{start.Line, start.Col + max(n.Column, 1) - 1}
}

func (r frontReader) pairs(mapping *yaml.Node, f func(Word, *yaml.Node) error) error {
	var keys []Word
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := Word{pair[0].Value, r.pos(pair[0])}
		if Has(keys, key.Text) {
			return key.Pos.Errorf("%s is given twice", key.Text)
		}
		keys = append(keys, key)
		if err := f(key, pair[1]); err != nil {
			return err
		}
	}
	return nil
}

func (r frontReader) words(key Word, list *yaml.Node) (words []Word, _ error) {
	if list.Kind != yaml.SequenceNode || len(list.Content) == 0 {
		return nil, key.Pos.Errorf("%s must be a list that is not empty, as in %[1]s: [a, b]", key.Text)
	}
	for _, item := range list.Content {
		if item.Kind != yaml.ScalarNode || !IsName(item.Value) {
			return nil, r.pos(item).Errorf("each item of %s must be a name", key.Text)
		}
		words = append(words, Word{item.Value, r.pos(item)})
	}
	return words, nil
}

func (r frontReader) choice(target Word, values *yaml.Node) (Choice, error) {
	c := Choice{Target: target}
	if values.Kind == yaml.ScalarNode && IsName(values.Value) {
		c.From = values.Value
		return c, nil
	}
	if values.Kind != yaml.SequenceNode || len(values.Content) == 0 {
		return c, target.Pos.Errorf("the choices must be a list that is not empty, or the name of a variable that holds one")
	}
	for _, item := range values.Content {
		var v any
		if item.Kind != yaml.ScalarNode || item.Decode(&v) != nil {
			return c, r.pos(item).Errorf("each choice must be a string, a number or a boolean")
		}
		switch v.(type) {
		case string, int, float64, bool, nil:
		default: // such as a date
			v = item.Value
		}
		c.Values = append(c.Values, v)
	}
	return c, nil
}
