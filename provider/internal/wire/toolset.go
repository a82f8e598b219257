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
	// Eager asks for its arguments as they are written.
	Eager bool
}

// A Toolset is a list of tools, made legal and encoded. It never changes, so
// sessions share it.
type Toolset struct {
	// Offered counts the tools that the model sees.
	Offered int
	// Legal holds them.
	Legal []Tool
	// Omitted says why each of the others could not be offered.
	Omitted []string

	rules    ToolRules
	declared []Tool
	opening  []byte            // of a request body
	toWire   map[string]string // every declared name
	fromWire map[string]string
	// These are by declared name, for the tools that have renamed properties.
	argsToWire, argsFromWire map[string]renaming
}

// ToolRules are what a [Toolset] depends on, besides the tools and the wire.
type ToolRules struct {
	PlainProperties, Eager bool
	// Limit is how many tools the server takes, if it has a limit.
	Limit int
	// Search is as [Route.SearchTool], if the search is on.
	Search string
}

// FewToolsLimit is the lowest limit on the number of tools that vendors have.
const FewToolsLimit = 128

const maxName = 64

// NewToolset prepares tools for format.
func NewToolset(format Format, tools []*belay.Tool, rules ToolRules) *Toolset {
	ts := &Toolset{
		rules: rules, toWire: map[string]string{}, fromWire: map[string]string{},
		argsToWire: map[string]renaming{}, argsFromWire: map[string]renaming{},
	}
	for _, t := range tools { // legal names go first, so that a rewritten name cannot take one
		if ts.legalName(t.Name) == t.Name {
			ts.toWire[t.Name], ts.fromWire[t.Name] = t.Name, t.Name
		}
	}
	var usable []*belay.Tool
	legal := map[*belay.Tool]Tool{}
	for _, t := range tools {
		ts.declared = append(ts.declared, Tool{Name: t.Name, Description: t.Description, Schema: t.Schema})
		name := ts.Name(t.Name)
		ts.toWire[t.Name], ts.fromWire[name] = name, t.Name
		schema, err := LegalSchema(t.Schema)
		if err != nil {
			ts.Omitted = append(ts.Omitted, fmt.Sprintf("the tool %q is left out: %v", t.Name, err))
			continue
		}
		usable, legal[t] = append(usable, t), Tool{name, t.Description, ts.renameProperties(t.Name, schema), rules.Eager}
	}
	var offered []Tool
	for _, t := range ts.withinLimit(usable) {
		offered = append(offered, legal[t])
	}
	ts.Offered, ts.Legal = len(offered), offered

	w := new(rawjson.Writer).Raw("{")
	if ts.Offered > 0 {
		format.Tools(w, offered)
	}
	switch {
	case rules.Search == "":
	case ts.Offered > 0:
		w.Buf = bytes.TrimSuffix(w.Buf, []byte("]"))
		w.Next(rules.Search).Raw("]")
	default:
		w.Raw(`"tools":[`).Raw(rules.Search).Raw("]")
	}
	ts.opening = w.Buf
	return ts
}

func (ts *Toolset) renameProperties(tool string, schema []byte) []byte {
	if !ts.rules.PlainProperties {
		return schema
	}
	names := renaming{}
	schema = names.schema(schema, 0)
	if len(names) > 0 {
		ts.argsToWire[tool], ts.argsFromWire[tool] = names, names.inverse()
	}
	return schema
}

// withinLimit leaves out the last tools of the largest families, such as an MCP server's.
// Cutting the sorted list would lose shell and write to a server whose name comes earlier.
func (ts *Toolset) withinLimit(tools []*belay.Tool) []*belay.Tool {
	limit := ts.rules.Limit
	if ts.rules.Search != "" {
		limit--
	}
	if limit <= 0 || len(tools) <= limit {
		return tools
	}
	rank, sizes := map[*belay.Tool]int{}, map[string]int{}
	for _, t := range tools {
		if !t.Final { // a turn may be unable to end without it
			sizes[family(t.Name)]++
			rank[t] = sizes[family(t.Name)]
		}
	}
	surplus := slices.SortedStableFunc(slices.Values(tools), func(a, b *belay.Tool) int { return rank[a] - rank[b] })[limit:]
	var names []string
	for _, t := range surplus {
		names = append(names, t.Name)
	}
	ts.Omitted = append(ts.Omitted, fmt.Sprintf("the server takes %d tools, so %d are left out (to choose, offer fewer): %s",
		ts.rules.Limit, len(names), strings.Join(names, ", ")))
	return slices.DeleteFunc(tools, func(t *belay.Tool) bool { return slices.Contains(surplus, t) })
}

// family returns the prefix that related tools share.
func family(name string) string {
	if i := strings.LastIndex(name, "__"); i > 0 {
		return name[:i]
	}
	if i := strings.IndexAny(name, "_-.0123456789"); i > 0 {
		return name[:i]
	}
	return name
}

// Matches reports whether ts, which may be nil, was made of such tools.
func (ts *Toolset) Matches(tools []*belay.Tool, rules ToolRules) bool {
	return ts != nil && ts.rules == rules && slices.EqualFunc(ts.declared, tools, func(d Tool, t *belay.Tool) bool {
		return d.Name == t.Name && d.Description == t.Description && bytes.Equal(d.Schema, t.Schema)
	})
}

// Name returns the name on the wire of any tool, declared or not.
func (ts *Toolset) Name(name string) string {
	if known, ok := ts.toWire[name]; ok {
		return known
	}
	legal := ts.legalName(name)
	for _, taken := ts.fromWire[legal]; taken && legal != name; _, taken = ts.fromWire[legal] {
		legal = suffixed(legal, name+legal)
	}
	return legal
}

// legalName also keeps clear of the name that the vendor's search has.
func (ts *Toolset) legalName(name string) string {
	legal := legalName(name)
	if legal == "web_search" && ts.rules.Search != "" {
		return suffixed(legal, name)
	}
	return legal
}

// wireCalls returns calls with their arguments' keys as the model knows them.
func (ts *Toolset) wireCalls(calls []belay.ToolCall) []belay.ToolCall {
	if len(ts.argsToWire) == 0 {
		return calls
	}
	calls = slices.Clone(calls)
	for i, call := range calls {
		calls[i].Args = ts.argsToWire[call.Name].args(call.Args)
	}
	return calls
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
