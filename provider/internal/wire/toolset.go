package wire

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/rawjson"
)

// A Tool is a tool's declaration.
type Tool struct {
	Name        string
	Description string
	Schema      []byte
}

// A Toolset is a list of tools, made legal and encoded. It never changes, so
// sessions share it.
type Toolset struct {
	// Offered counts the tools that the model sees.
	Offered int
	// Omitted says why each of the others could not be offered.
	Omitted []error

	declared []Tool
	opening  []byte            // of a request body
	toWire   map[string]string // every declared name
	fromWire map[string]string
}

const maxName = 64

// NewToolset prepares tools for format.
func NewToolset(format Format, tools []*belay.Tool) *Toolset {
	ts := &Toolset{toWire: map[string]string{}, fromWire: map[string]string{}}
	for _, t := range tools { // legal names go first, so that a rewritten name cannot take one
		if legalName(t.Name) == t.Name {
			ts.toWire[t.Name], ts.fromWire[t.Name] = t.Name, t.Name
		}
	}
	var offered []Tool
	for _, t := range tools {
		ts.declared = append(ts.declared, Tool{t.Name, t.Description, t.Schema})
		name := ts.Name(t.Name)
		ts.toWire[t.Name], ts.fromWire[name] = name, t.Name
		if schema, err := LegalSchema(t.Schema); err != nil {
			ts.Omitted = append(ts.Omitted, fmt.Errorf("tool %q: %w", t.Name, err))
		} else {
			offered = append(offered, Tool{name, t.Description, schema})
		}
	}
	w := new(rawjson.Writer).Raw("{")
	ts.Offered = len(offered)
	if ts.Offered > 0 {
		format.Tools(w, offered)
	}
	ts.opening = w.Buf
	return ts
}

// Matches reports whether ts, which may be nil, was made of such tools.
func (ts *Toolset) Matches(tools []*belay.Tool) bool {
	return ts != nil && slices.EqualFunc(ts.declared, tools, func(d Tool, t *belay.Tool) bool {
		return d.Name == t.Name && d.Description == t.Description && bytes.Equal(d.Schema, t.Schema)
	})
}

// Name returns the name on the wire of any tool, declared or not.
func (ts *Toolset) Name(name string) string {
	if known, ok := ts.toWire[name]; ok {
		return known
	}
	legal := legalName(name)
	for _, taken := ts.fromWire[legal]; taken && legal != name; _, taken = ts.fromWire[legal] {
		legal = suffixed(legal, name+legal)
	}
	return legal
}

// original undoes [Toolset.Name] for a declared tool.
func (ts *Toolset) original(name string) string {
	if known, ok := ts.fromWire[name]; ok {
		return known
	}
	return name
}

// legalName fits name to [A-Za-z_][A-Za-z0-9_-]{0,63}, which every wire takes.
func legalName(name string) string {
	legal := strings.Map(func(r rune) rune {
		if isWord(r) {
			return r
		}
		return '_'
	}, name)
	if legal == "" || legal[0] < 'A' { // a digit or a hyphen
		legal = "_" + legal
	}
	if len(legal) > maxName {
		return suffixed(legal, name)
	}
	return legal
}

func suffixed(legal, seed string) string {
	return legal[:min(len(legal), maxName-9)] + "_" + Digest(seed, 8)
}

func isWord(r rune) bool { return r == '_' || r == '-' || isAlphanumeric(r) }

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// Digest returns n letters and digits, at most 32, that stand for s.
func Digest(s string, n int) string {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	sum := sha256.Sum256([]byte(s))
	for i, b := range sum {
		sum[i] = alphabet[int(b)%len(alphabet)]
	}
	return string(sum[:n])
}
