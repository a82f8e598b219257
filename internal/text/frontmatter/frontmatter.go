// Package frontmatter splits a Markdown file into its YAML header and its body,
// and reads the header even where its author did not write valid YAML.
package frontmatter

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxHeader = 64 << 10
	// maxValues bounds what a header's aliases expand to.
	maxValues = 10_000
	maxDepth  = 32
)

// A Document is a parsed file.
type Document struct {
	// Header is nil without front matter. Its values are strings, []any and
	// map[string]any: a scalar stays as it was spelt, so version 1.10 is not 1.1.
	Header map[string]any
	Body   string
	// Invalid, if set, is why the header is not YAML. It was then read key by key.
	Invalid error

	raw string
	// spellings has the keys that are not in lower case with hyphens, under that spelling.
	spellings map[string]string
}

// Parse reads UTF-8 text with any line endings.
func Parse(text string) (Document, error) {
	if strings.Contains(text, "\r") {
		text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	}
	text = strings.TrimLeft(text, " \t\n\ufeff")
	first, rest, _ := strings.Cut(afterComments(text), "\n")
	if !isFence(first) {
		return Document{Body: strings.TrimSpace(text)}, nil
	}
	end := 0
	for line := range strings.Lines(rest) {
		if isFence(line) {
			d := parse(rest[:end], rest[end+len(line):])
			d.indexSpellings()
			return d, nil
		}
		end += len(line)
		if end > maxHeader {
			return Document{}, fmt.Errorf("its front matter does not end within %d KiB: close it with a line of ---", maxHeader>>10)
		}
	}
	return Document{}, errors.New("its front matter never ends: close it with a line of ---")
}

// afterComments skips HTML comments, which licence checkers put at the top of every file.
func afterComments(text string) string {
	for strings.HasPrefix(text, "<!--") {
		_, text, _ = strings.Cut(text, "-->")
		text = strings.TrimLeft(text, " \t\n")
	}
	return text
}

func isFence(line string) bool { return strings.TrimRight(line, " \t\n\u00a0") == "---" }

func parse(header, body string) Document {
	d := Document{Body: strings.TrimSpace(body), raw: header}
	d.Header = parseSimple(header)
	if d.Header != nil {
		return d
	}
	d.Header, d.Invalid = decode(header)
	if d.Invalid == nil {
		return d
	}
	d.Header = map[string]any{}
	for _, e := range entries(header) {
		if alone, err := decode(e.key + ": " + e.value); err == nil && alone[e.key] != nil {
			d.Header[e.key] = alone[e.key]
		} else {
			d.Header[e.key] = e.text()
		}
	}
	return d
}

func decode(header string) (map[string]any, error) {
	var root yaml.Node
	// The line in front stands for the fence, so that errors count lines as an editor does.
	if err := yaml.Unmarshal([]byte("\n"+header), &root); err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
	}
	if len(root.Content) == 0 {
		return map[string]any{}, nil
	}
	budget := maxValues
	values, ok := convert(root.Content[0], 0, &budget).(map[string]any)
	switch {
	case budget < 0:
		return nil, fmt.Errorf("it has over %d values or %d levels", maxValues, maxDepth)
	case !ok:
		return nil, errors.New("it is not a list of keys and values")
	}
	return values, nil
}

func convert(n *yaml.Node, depth int, budget *int) any {
	*budget -= 1 + len(n.Value)/256
	if *budget < 0 || depth > maxDepth {
		*budget = -1
		return ""
	}
	switch {
	case n.Kind == yaml.AliasNode:
		return convert(n.Alias, depth+1, budget)
	case n.Kind == yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			items[i] = convert(item, depth+1, budget)
		}
		return items
	case n.Kind == yaml.MappingNode:
		values := make(map[string]any, len(n.Content)/2)
		for i := 0; i+1 < len(n.Content); i += 2 {
			values[n.Content[i].Value] = convert(n.Content[i+1], depth+1, budget)
		}
		return values
	case n.Tag == "!!null":
		return ""
	}
	return n.Value
}

// Text returns a top-level value as one line. Prose that YAML took for a list
// or a map, such as "[draft]", is returned as it was written.
func (d Document) Text(key string) string {
	text, ok := d.Value(key).(string)
	if !ok && d.Value(key) != nil {
		for _, e := range entries(d.raw) {
			if canonical(e.key) == key {
				text = e.text()
			}
		}
	}
	return oneLine(text)
}

// Value returns what the header has for a key, in any case and with _ for -.
func (d Document) Value(key string) any {
	if v, ok := d.Header[key]; ok {
		return v
	}
	if given, ok := d.spellings[key]; ok {
		return d.Header[given]
	}
	return nil
}

func (d *Document) indexSpellings() {
	for given := range d.Header {
		if key := canonical(given); key != given && given > d.spellings[key] { // of several, always the same one
			if d.spellings == nil {
				d.spellings = map[string]string{}
			}
			d.spellings[key] = given
		}
	}
}

func canonical(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "-")) }

func oneLine(text string) string {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == ' ' && (i == 0 || i == len(text)-1 || text[i+1] == ' ') {
			return strings.Join(strings.Fields(text), " ")
		}
	}
	return text
}
