package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
)

// A misfit is why a value does not fit. Its text is made only on demand, since most
// misfits are those of an alternative, and are dropped.
type misfit struct {
	path   []string // innermost first
	format string
	args   []any
	// mismatch marks a value of another type or constant, which was likely meant for another alternative.
	mismatch bool
	// alternatives marks the misfit that stands for those of several alternatives.
	alternatives bool
}

func misfitf(format string, args ...any) *misfit { return &misfit{format: format, args: args} }

func mismatchf(format string, args ...any) *misfit {
	return &misfit{format: format, args: args, mismatch: true}
}

// within returns m as the misfit of the array or object that has the value under key.
func (m *misfit) within(key string) *misfit {
	if m != nil {
		m.path = append(m.path, key)
	}
	return m
}

// nearer returns the misfit of the alternative that the value was more likely meant for.
func nearer(a, b *misfit) *misfit {
	progress := func(m *misfit) int {
		if m.mismatch {
			return 2*len(m.path) - 3 // a wrong tag in an object counts for less than any other fault of it
		}
		return 2 * len(m.path)
	}
	if a == nil || progress(b) > progress(a) {
		return b
	}
	return a
}

func (m *misfit) Error() string {
	text := fmt.Sprintf(m.format, m.args...)
	if m.alternatives {
		text += " (and no other alternative fits)"
	}
	if len(m.path) == 0 {
		return text
	}
	path := slices.Clone(m.path)
	slices.Reverse(path)
	return clip.Middle(strings.Join(path, "."), 200) + ": " + text
}

func show(v any) string {
	text, _ := jsonx.Marshal(v) // what was decoded encodes
	return clip.Chars(string(text), 200)
}

type shown struct{ value any }

func (s shown) String() string { return show(s.value) }

type typeList []string

func (t typeList) String() string { return strings.Join(t, " or ") }

type knownProperties struct{ *node }

func (k knownProperties) String() string {
	if k.properties == nil {
		return ""
	}
	return "; the known ones are " + show(slices.Sorted(maps.Keys(k.properties)))
}

func (e *enum) String() string {
	if len(e.values) == 1 {
		return show(e.values[0])
	}
	return "one of " + show(e.values)
}

func (b bound) String() string {
	inclusive, exclusive := "at least ", "more than "
	if b.side > 0 {
		inclusive, exclusive = "at most ", "less than "
	}
	if b.exclusive {
		return exclusive + show(b.text)
	}
	return inclusive + show(b.text)
}
