package frontmatter

import (
	"strings"
	"unicode"
)

// parseSimple reads a header that has only the commonest forms, many times faster than
// the YAML parser: values on one line, and evenly indented blocks of text or of
// such values. It returns nil for any other.
func parseSimple(header string) map[string]any {
	return simpleMap(strings.Split(strings.TrimRight(header, "\n"), "\n"), true)
}

func simpleMap(lines []string, top bool) map[string]any {
	values := map[string]any{}
	for len(lines) > 0 {
		key, value, ok := strings.Cut(lines[0], ":")
		if !ok || !isKey(key) || value != "" && value[0] != ' ' {
			return nil
		}
		end := 1
		for top && end < len(lines) && strings.HasPrefix(lines[end], " ") {
			end++
		}
		value = strings.Trim(value, " ")
		if end == 1 {
			values[key], ok = scalar(value)
		} else {
			values[key], ok = block(value, lines[1:end])
		}
		lines = lines[end:]
		if !ok {
			return nil
		}
	}
	return values
}

// block reads the indented lines below a key, whose own line ends in mark.
func block(mark string, lines []string) (any, bool) {
	indent := len(lines[0]) - len(strings.TrimLeft(lines[0], " "))
	for i, line := range lines {
		lines[i] = strings.TrimLeft(line, " ")
		if len(line)-len(lines[i]) != indent || lines[i] == "" || !printable(line) {
			return nil, false
		}
	}
	end := "\n"
	if mark == ">-" || mark == "|-" {
		mark, end = mark[:1], ""
	}
	switch mark {
	case ">":
		return strings.Join(lines, " ") + end, true
	case "|":
		return strings.Join(lines, "\n") + end, true
	}
	values := simpleMap(lines, false)
	return values, mark == "" && values != nil
}

func printable(text string) bool {
	for _, r := range text {
		if r < ' ' || r > '~' && (!unicode.IsGraphic(r) || r == unicode.ReplacementChar) {
			return false
		}
	}
	return true
}

func isKey(key string) bool {
	for i, c := range []byte(key) {
		letter := c|0x20 >= 'a' && c|0x20 <= 'z'
		if !letter && (i == 0 || c != '-' && c != '_' && (c < '0' || c > '9')) {
			return false
		}
	}
	return key != "" && len(key) <= 128
}

// scalar reads the plain and quoted forms that need no unescaping.
func scalar(value string) (string, bool) {
	if !printable(value) {
		return "", false
	}
	if inner, ok := unquote(value); ok {
		return inner, !strings.Contains(inner, value[:1]) && !strings.Contains(inner, `\`)
	}
	return value, value != "" && !strings.ContainsAny(value[:1], "-?:,[]{}#&*!|>'\"%@`~") && !strings.EqualFold(value, "null") &&
		!strings.Contains(value, ": ") && !strings.Contains(value, " #") && !strings.HasSuffix(value, ":")
}

func unquote(value string) (string, bool) {
	if n := len(value); n >= 2 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
		return value[1 : n-1], true
	}
	return value, false
}

// An entry is a top-level key and all that stands between it and the next.
type entry struct{ key, value string }

func entries(header string) (all []entry) {
	start, offset := 0, 0
	for line := range strings.Lines(header) {
		key, value, ok := strings.Cut(line, ":")
		key = strings.TrimRight(key, " \t")
		if ok && isKey(key) && !strings.HasPrefix(value, "//") {
			all, start = append(all, entry{key: key}), offset+len(line)-len(value)
		}
		offset += len(line)
		if len(all) > 0 && line[0] != '#' {
			all[len(all)-1].value = header[start:offset]
		}
	}
	return all
}

// text reads the value as prose.
func (e entry) text() string {
	words := strings.Fields(e.value)
	if len(words) > 1 && len(words[0]) <= 2 && strings.ContainsAny(words[0][:1], "|>") {
		words = words[1:] // the mark of a block whose lines are badly indented
	}
	text, _ := unquote(strings.Join(words, " "))
	return text
}
