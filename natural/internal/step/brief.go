package step

import (
	"crypto/sha256"
	"encoding/hex"
	"math"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/natural/internal/prose"
	"github.com/belay/belay/natural/internal/value"
)

// The sizes of previews, in bytes and in items. Stored digests cover previews, since a
// value can be too large to hash, so changing a size makes stored steps mismatch.
const (
	namedSize, namedItems   = 2000, 48
	otherSize, otherItems   = 200, 30
	resultSize, resultItems = 8000, 300
	// allNamedSize is shared among the named variables, and allOthersSize among the rest.
	allNamedSize, allOthersSize = 16_000, 3982
	wholeSize                   = 4 << 20
)

// maxPaths is how many of a variable's dotted references get a preview of their own.
const maxPaths = 8

// A brief is what the program gives the model: the step's text, its variables and
// the ways it may end. It has none of Belay's wording.
type brief struct {
	body  string
	named []namedVar
	// values are those of the named variables, whole.
	values starlark.Tuple
	// others has an entry for each variable that the text does not name, until
	// the room is used up. The names of the rest are in omitted.
	others   []string
	omitted  string
	outcomes []prose.Kind
	returns  domain
	errors   []string

	attachments []belay.Attachment
}

// A namedVar is a variable that the step's text names.
type namedVar struct {
	entry string
	// fields has an entry for each dotted reference.
	fields            []string
	written, required bool
	accepts           domain
}

// A domain is what a write binding or the result can be: one of choices, if
// there are any, and else any value of a type.
type domain struct {
	typeName string
	choices  []string
}

// input returns the input of the step's turn.
func (r *Run) input() (belay.Input, error) {
	b, err := r.brief()
	if err != nil {
		return belay.Input{}, err
	}
	return belay.Input{Text: b.prompt(), Attachments: b.attachments, Key: b.key()}, nil
}

// key tells this step from one with another text, other values or other endings.
func (b *brief) key() string {
	parts := starlark.Tuple{
		starlark.String(b.body), b.values, tuple(b.others), starlark.String(b.omitted),
		tuple(b.outcomes), b.returns.tuple(), tuple(b.errors),
	}
	for _, v := range b.named {
		parts = append(parts, starlark.Tuple{starlark.String(v.entry), tuple(v.fields), starlark.Bool(v.required), v.accepts.tuple()})
	}
	return "step-" + Digest(value.Encode(parts))
}

func (d domain) tuple() starlark.Tuple {
	return starlark.Tuple{starlark.String(d.typeName), tuple(d.choices)}
}

// Digest returns a short hash.
func Digest(parts ...[]byte) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write(part)
	}
	return hex.EncodeToString(h.Sum(nil)[:12])
}

// brief describes the step with its variables as they are now.
func (r *Run) brief() (*brief, error) {
	b := &brief{body: r.Text.Body, errors: r.Errors, outcomes: r.Outcomes}
	if r.allows(prose.Return) {
		b.returns = r.domainOf(prose.Result)
	}
	for _, v := range r.vars {
		if r.Text.Use(v.Name) != 0 && v.Value != nil {
			b.values = append(b.values, r.shown(v))
		}
	}
	size := max(otherSize, min(namedSize, allNamedSize/max(1, len(b.values))))
	for _, n := range r.Text.Names {
		v := r.byName[n.Name]
		if v == nil || v.Value == nil && n.Use != prose.Write {
			continue
		}
		if err := b.addNamed(r, n, v, size); err != nil {
			return nil, err
		}
	}
	b.addOthers(r)
	return b, nil
}

func (b *brief) addNamed(r *Run, n prose.Name, v *Var, size int) error {
	shown, items := r.shown(v), namedItems
	wanted := slices.IndexFunc(r.Text.Whole, func(w prose.Word) bool { return w.Text == v.Name })
	if wanted >= 0 {
		size, items = value.Whole, math.MaxInt
		if _, err := value.Weigh(shown, wholeSize); err != nil {
			return r.Text.Whole[wanted].Pos.Errorf("%s cannot be sent whole, for which the limit is %d MiB: %w", v.Name, wholeSize>>20, err)
		}
	}
	named := namedVar{entry: v.Name}
	if shown != nil {
		named.entry = entry(v.Name, shown, size, items)
	}
	if n.Use == prose.Write {
		named.written, named.required, named.accepts = true, r.needsValue(v), r.domainOf(v.Name)
	}
	if n.Use != prose.Refer {
		b.attach(v.Name, shown)
	}
	paths := n.Paths[:min(len(n.Paths), maxPaths)]
	for _, path := range paths {
		leaf, name := shown, v.Name+"."+strings.Join(path, ".")
		for _, field := range path {
			leaf = value.Conceal(field, value.Field(leaf, field))
		}
		if leaf != nil {
			named.fields = append(named.fields, entry(name, leaf, min(size, namedSize)/len(paths), namedItems))
			b.attach(name, leaf)
		}
	}
	b.named = append(b.named, named)
	return nil
}

func (b *brief) addOthers(r *Run) {
	var omitted []string
	room := allOthersSize
	for _, v := range r.vars {
		switch {
		case r.Text.Use(v.Name) != 0 || v.Value == nil || v.Unlisted || strings.HasPrefix(v.Name, "_"):
		case room <= 0:
			omitted = append(omitted, v.Name)
		default:
			line := entry(v.Name, r.shown(v), otherSize, otherItems)
			b.others = append(b.others, line)
			room -= len(line) + len("\n")
		}
	}
	b.omitted = clip.Chars(join(omitted), namedSize)
}

func (b *brief) attach(name string, v starlark.Value) {
	for _, a := range value.Attachments(v) {
		if a.Name == "" {
			a.Name = name
		}
		b.attachments = append(b.attachments, a)
	}
}

// entry writes a variable as a line of Starlark.
func entry(name string, v starlark.Value, size, items int) string {
	if signature := value.Signature(v); signature != "" {
		return "def " + name + clip.Chars(signature, namedSize)
	}
	return name + " = " + value.Preview(v, size, items)
}

func (r *Run) domainOf(name string) domain {
	if r.choices[name] == nil {
		return domain{typeName: clip.Chars(r.typeOf(name).String(), 2*namedSize)}
	}
	var d domain
	for _, choice := range r.choices[name] {
		d.choices = append(d.choices, value.Preview(choice, otherSize, otherItems))
	}
	return d
}

func tuple[S ~string](texts []S) starlark.Tuple {
	t := make(starlark.Tuple, len(texts))
	for i, text := range texts {
		t[i] = starlark.String(text)
	}
	return t
}

func lines(texts []string) string {
	if len(texts) == 0 {
		return ""
	}
	return strings.Join(texts, "\n") + "\n"
}

func join[S ~string](words []S) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = string(w)
	}
	return strings.Join(texts, ", ")
}
