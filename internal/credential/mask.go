package credential

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/jsonx"
)

const (
	maskStart  = "[masked:"
	maskSyntax = `\[masked:[\w.#:-]+\]`
	// anchorLen is how many bytes of a needle are indexed.
	anchorLen = 3
	// A value below minValue could be any word, so it is masked only after its name.
	minValue = 6
	// A value below minInWord is not masked inside a longer word.
	minInWord = 10
)

var (
	maskPattern = lazy(maskSyntax)
	leadingMask = lazy(`^` + maskSyntax)
	notInLabel  = lazy(`[^\w.#-]+`)
	// assigns is what stands between a name and its value.
	assigns = lazy(`^\\?["']?(?:[ \t]{0,40}[=:][ \t]{0,40}| )\\?["']?`)
)

// A Masker replaces known values, and whatever is shaped like a token, with masks
// such as [masked:API_KEY]. It keeps every line in its place, and never changes.
// A nil Masker masks nothing.
type Masker struct {
	needles map[string][]needle // by their first anchorLen bytes
	filter  [1 << 16]bool       // by the hash of those
}

// A needle is literal text at which a secret may start.
type needle struct {
	text string
	// find is called where text occurs.
	find func(text string, at int) []span
	// unfinished, if set, reports whether more text after rest could add to what is found.
	unfinished func(rest string) bool
}

type span struct {
	start, end int
	label      string
}

// NewMasker returns the masker of secrets, which are values by their names.
func NewMasker(secrets map[string]string) *Masker {
	m := &Masker{needles: map[string][]needle{}}
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		label := notInLabel().ReplaceAllString(name, "_")
		label = cmp.Or(label[max(0, len(label)-64):], "secret")
		lines := strings.FieldsFunc(secrets[name], func(r rune) bool { return r == '\n' || r == '\r' })
		for i, line := range lines {
			line = strings.TrimSpace(line)
			switch {
			case len(lines) == 1:
				m.addValue(name, label, line)
			case !strings.HasPrefix(line, "-----"):
				m.addValue(name, fmt.Sprintf("%s:%d", label, i+1), line)
			}
		}
	}
	m.filter[anchorHash(maskStart)] = true
	for _, n := range shapes() {
		m.add(n)
	}
	return m
}

func (m *Masker) add(n needle) {
	if len(n.text) >= anchorLen {
		m.needles[n.text[:anchorLen]] = append(m.needles[n.text[:anchorLen]], n)
		m.filter[anchorHash(n.text)] = true
	}
}

func anchorHash(s string) uint16 { return uint16(s[0])<<9 ^ uint16(s[1])<<5 ^ uint16(s[2]) }

func (m *Masker) addValue(name, label, value string) {
	if value == "" {
		return
	}
	if len(value) < minValue || placeholder(value) {
		name, _, _ = strings.Cut(name, "#")
		m.add(afterName(name, label, value))
		return
	}
	m.add(literal(value, label))
	// Each spelling has a mask of its own, so that Restore puts back the right one.
	quoted := jsonx.Quote(value)
	for _, form := range [][2]string{{"json", string(quoted[1 : len(quoted)-1])}, {"url", url.QueryEscape(value)}, {"path", url.PathEscape(value)},
		{"utf-16", strings.Join(strings.Split(value, ""), "\x00")}} { // as cat prints a file that PowerShell wrote
		if form[1] != value {
			m.add(literal(form[1], label+":"+form[0]))
		}
	}
	// Base64 spells a value in three ways, by where in the data it starts.
	for skip := range 3 {
		groups := value[skip : skip+(len(value)-skip)/3*3]
		if text := base64.StdEncoding.EncodeToString([]byte(groups)); len(text) >= minInWord {
			m.add(literal(text, fmt.Sprintf("%s:base64-%d", label, skip)))
		}
	}
}

func literal(value, label string) needle {
	return needle{text: value, find: func(text string, at int) []span {
		end := at + len(value)
		if len(value) < minInWord && (!startsWord(text, at) || end < len(text) && alphanumeric(text[end])) {
			return nil
		}
		return []span{{at, end, label}}
	}}
}

func afterName(name, label, value string) needle {
	return needle{
		text: name,
		find: func(text string, at int) []span {
			start := at + len(name)
			gap := assigns().FindString(text[start:min(start+100, len(text))])
			start += len(gap)
			end := start + len(value)
			if gap == "" || !strings.HasPrefix(text[start:], value) || end < len(text) && alphanumeric(text[end]) {
				return nil
			}
			return []span{{start, end, label}}
		},
		unfinished: func(rest string) bool { return len(rest) < len(name)+len(value)+100 && !strings.Contains(rest, "\n") },
	}
}

func alphanumeric(b byte) bool { return '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z' }

// afterEscape matches the end of a colour code, of \n and of %3D, which look like part of a word.
var afterEscape = lazy(`(?:\x1b\[[\d;]*[mK]|\\[nrt]|%[\dA-F]{2})$`)

func startsWord(text string, at int) bool {
	before := text[max(0, at-24):at]
	return at == 0 || !alphanumeric(text[at-1]) || strings.ContainsAny(before, "\x1b\\%") && afterEscape().MatchString(before)
}

// scan returns the secrets in text, in order and apart. With more, it also returns
// where the text starts that cannot be judged until more has come.
func (m *Masker) scan(text string, more bool) (spans []span, undecided int) {
	undecided = len(text)
	if m == nil {
		return nil, undecided
	}
	var found []span
	for i := 0; i+anchorLen <= len(text); i++ {
		if !m.filter[anchorHash(text[i:i+anchorLen])] {
			continue
		}
		rest := text[i:]
		if strings.HasPrefix(rest, maskStart) {
			i += max(len(leadingMask().FindString(rest[:min(128, len(rest))]))-1, 0)
			continue
		}
		for _, n := range m.needles[rest[:anchorLen]] {
			whole := strings.HasPrefix(rest, n.text)
			if whole {
				found = append(found, n.find(text, i)...)
			}
			if more && i < undecided && (strings.HasPrefix(n.text, rest) || whole && n.unfinished != nil && n.unfinished(rest)) {
				undecided = i
			}
		}
	}
	for i := max(len(text)-anchorLen+1, 0); more && i < undecided; i++ {
		for anchor := range m.needles {
			if strings.HasPrefix(anchor, text[i:]) {
				undecided = i
			}
		}
	}
	slices.SortStableFunc(found, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end, guessed(a)-guessed(b)) })
	for _, s := range found {
		if last := len(spans) - 1; last >= 0 && s.start < spans[last].end {
			spans[last].end = max(spans[last].end, s.end)
		} else {
			spans = append(spans, s)
		}
	}
	return spans, undecided
}

// guessed ranks a mask that comes from a shape after one that has the user's name for the value.
func guessed(s span) int { return strings.Count(s.label, ":") }

func (s span) mask() string { return maskStart + s.label + "]" }

func replace(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	out.Grow(len(text))
	done := 0
	for _, s := range spans {
		out.WriteString(text[done:s.start])
		out.WriteString(s.mask())
		done = s.end
	}
	out.WriteString(text[done:])
	return out.String()
}

// Mask returns text without its secrets.
func (m *Masker) Mask(text string) string {
	spans, _ := m.scan(text, false)
	return replace(text, spans)
}

var jsonString = lazy(`"(?:[^"\\]|\\.)*"`)

// MaskJSON masks the strings of valid JSON, which stays valid.
func (m *Masker) MaskJSON(data []byte) []byte {
	if spans, _ := m.scan(string(data), false); len(spans) == 0 {
		return data
	}
	return jsonString().ReplaceAllFunc(data, func(quoted []byte) []byte {
		var text string
		_ = json.Unmarshal(quoted, &text) // it is a string
		return jsonx.Quote(m.Mask(text))
	})
}

// FirstMask returns the first mask in text, or "".
func FirstMask(text string) string { return maskPattern().FindString(text) }

// Restore replaces the masks in text with what they stand for in original. It takes
// values from nowhere else, so that a secret cannot be led into another file.
func (m *Masker) Restore(text, original string) (string, error) {
	if !strings.Contains(text, maskStart) {
		return text, nil
	}
	values := map[string][]string{}
	for _, mask := range maskPattern().FindAllString(original, -1) {
		values[mask] = []string{mask}
	}
	spans, _ := m.scan(original, false)
	for _, s := range spans {
		if value := original[s.start:s.end]; !slices.Contains(values[s.mask()], value) {
			values[s.mask()] = append(values[s.mask()], value)
		}
	}
	var err error
	text = maskPattern().ReplaceAllStringFunc(text, func(mask string) string {
		switch len(values[mask]) {
		case 1:
			return values[mask][0]
		case 0:
			err = fmt.Errorf("%s is the mask of a secret that this file does not hold; refer to the secret by its name, or copy it with a command", mask)
		default:
			err = fmt.Errorf("%s stands for several secrets in this file; use edit, and keep it out of old_text and new_text", mask)
		}
		return mask
	})
	return text, err
}
