package belay

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/schema"
)

// A toolbox is a checked set of tools, which never changes.
type toolbox struct {
	// sorted is in a fixed order, so that providers' caches hit.
	sorted []*Tool
	byName map[string]*boundTool
	bytes  int
	// withheld has the answer to a call of a tool that the agent has, but not here.
	withheld map[string]Result
}

type boundTool struct {
	Tool
	schema func() (*schema.Schema, error)
}

func newToolbox(tools []*Tool, paged bool, schemas *schema.Cache) (*toolbox, error) {
	if len(tools) > 0 && paged {
		tools = append(slices.Clip(tools), pagingTool())
	}
	box := &toolbox{byName: map[string]*boundTool{}, withheld: map[string]Result{}}
	for i, t := range tools {
		if t == nil {
			return nil, fmt.Errorf("tool %d is nil", i)
		}
		bound, err := bind(*t, schemas)
		if err == nil && box.byName[t.Name] != nil {
			err = errors.New("another tool has that name")
		}
		if err != nil {
			return nil, fmt.Errorf("tool %q: %w", t.Name, err)
		}
		box.byName[t.Name] = bound
		box.bytes += len(bound.Name) + len(bound.Description) + len(bound.Schema)
		box.sorted = append(box.sorted, &bound.Tool)
	}
	slices.SortFunc(box.sorted, func(a, b *Tool) int { return strings.Compare(a.Name, b.Name) })
	return box, nil
}

func bind(t Tool, schemas *schema.Cache) (*boundTool, error) {
	switch {
	case t.err != nil:
		return nil, fmt.Errorf("no schema can be derived from its input type: %w", t.err)
	case t.Name == "" || len(t.Name) > maxLabelSize:
		return nil, fmt.Errorf("a name must have from 1 to %d bytes", maxLabelSize)
	case t.Handler == nil:
		return nil, errors.New("it has no Handler")
	case t.Timeout < 0:
		return nil, errors.New("its Timeout is negative")
	case t.Schema == nil:
		t.Schema = json.RawMessage(`{"type":"object"}`)
	}
	t.Schema = jsonx.Compact(t.Schema)
	t.Repeatable, t.Parallel = t.Repeatable || t.ReadOnly, t.Parallel || t.ReadOnly
	bound := &boundTool{Tool: t}
	bound.schema = sync.OnceValues(func() (*schema.Schema, error) { return schemas.Compile(bound.Schema) })
	// A schema that was derived from a struct is sound, so compiling it can wait for a call.
	if t.derived == string(t.Schema) && strings.HasPrefix(t.derived, `{"type":"object"`) && len(t.derived) <= schema.MaxSize {
		return bound, nil
	}
	compiled, err := bound.schema()
	if err != nil {
		return nil, fmt.Errorf("its schema cannot be used: %w", err)
	}
	if !compiled.IsObject() {
		return nil, errors.New("its arguments must be an object: use a struct as the input type")
	}
	return bound, nil
}

func (b *toolbox) withhold(tools []*Tool, answer Result) {
	for _, t := range tools {
		if t != nil && b.byName[t.Name] == nil {
			b.withheld[t.Name] = answer
		}
	}
}

func (b *toolbox) names() []string {
	names := make([]string, len(b.sorted))
	for i, t := range b.sorted {
		names[i] = t.Name
	}
	return names
}

func (b *toolbox) describe(model ModelInfo, instructions string) setup {
	parts := []string{instructions}
	for _, t := range b.sorted {
		parts = append(parts, t.Name, t.Description, string(t.Schema))
	}
	return setup{Model: model.Name, ContextWindow: model.ContextWindow, Instructions: instructions, Tools: b.names(), Digest: digest(parts...)}
}
