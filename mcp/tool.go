package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/text/clip"
)

const (
	maxToolName    = 128
	maxDescription = 16 << 10
)

// adapt returns the tools that an agent can take, and says why it cannot take the rest.
func (p *peer) adapt(ctx context.Context, listed []*sdk.Tool) (tools []*belay.Tool, leftOut []string, _ error) {
	// Names that need no change go first, so that a newcomer cannot take one over.
	listed = slices.Clone(listed)
	slices.SortStableFunc(listed, func(a, b *sdk.Tool) int {
		return cmp.Or(cmp.Compare(changes(a.Name), changes(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	taken := map[string]bool{}
	for i, t := range listed {
		if err := ctx.Err(); err != nil { // compiling large schemas takes a while
			return nil, nil, err
		}
		if p.Only != nil && !matches(p.Only, t.Name) || matches(p.Except, t.Name) {
			continue
		}
		name := ruleSafe(t.Name)
		if taken[name] || len(name) > maxToolName {
			name = fmt.Sprintf("%s_%.4x", clip.Head(name, maxToolName), sha256.Sum256([]byte(t.Name)))
		}
		inputs, err := usableSchema(t.InputSchema)
		switch {
		case t.Name == "":
			err = errors.New("it has no name")
		case taken[name] || i > 0 && t.Name == listed[i-1].Name:
			err = errors.New("it is listed twice")
		}
		if err != nil {
			leftOut = append(leftOut, clip.Line(p.hidden.Replace(fmt.Sprintf("the tool %q is left out: %v", clip.Chars(t.Name, 100), err)), 400))
			continue
		}
		taken[name] = true
		tools = append(tools, p.newTool(p.prefix()+name, t, inputs))
	}
	return tools, leftOut, nil
}

func changes(name string) int {
	if ruleSafe(name) == name {
		return 0
	}
	return 1
}

func (p *peer) newTool(name string, t *sdk.Tool, inputs json.RawMessage) *belay.Tool {
	masker := p.client.masker // a server may say what it is connected to
	tool := &belay.Tool{
		Name: name, Description: clip.Middle(masker.Mask(cmp.Or(t.Description, t.Title)), maxDescription), Schema: masker.MaskJSON(inputs),
		Timeout: p.Timeout, Secrets: p.client.secrets,
		Handler: func(ctx context.Context, args json.RawMessage) (belay.Result, error) {
			return p.call(ctx, t.Name, args)
		},
	}
	if hints := t.Annotations; p.Trusted && hints != nil {
		tool.ReadOnly, tool.Repeatable = hints.ReadOnlyHint, hints.IdempotentHint
	}
	if !tool.ReadOnly {
		tool.Handler = refuseMasks(tool.Handler)
	}
	// The tool itself asks, so that an agent with no policy is safe too.
	if !tool.ReadOnly && !matches(p.client.config.Allow, name) {
		ask := belay.Access{Ask: fmt.Sprintf("no rule allows this tool of the MCP server %q", p.Name)}
		tool.Access = func(context.Context, json.RawMessage) belay.Access { return ask }
	}
	return tool
}

type handler = func(context.Context, json.RawMessage) (belay.Result, error)

// refuseMasks keeps a server from storing a mask in the place of a secret.
func refuseMasks(next handler) handler {
	return func(ctx context.Context, args json.RawMessage) (belay.Result, error) {
		if mask := credential.FirstMask(string(args)); mask != "" {
			return belay.Result{}, belay.CodeArgumentError.Errorf("The call did not run: %s is a mask, which the server would take for the secret. Leave it out.", mask)
		}
		return next(ctx, args)
	}
}

// usableSchema takes a schema as the SDK has decoded it.
func usableSchema(decoded any) (json.RawMessage, error) {
	if decoded == nil {
		return nil, nil
	}
	data, err := jsonx.Marshal(loosened(decoded))
	var compiled *schema.Schema
	if err == nil {
		compiled, err = schema.Compile(data)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("its schema cannot be used: %w", err)
	case data[0] != '{' || !compiled.IsObject():
		return nil, errors.New("its schema is not that of an object")
	}
	return data, nil
}

// loosened returns a schema without the checks that are common and that cannot be
// made here: patterns, types and bounds that JSON Schema does not have, and keywords in
// their forms from before draft 6. The server still makes them.
func loosened(node any) any {
	switch node := node.(type) {
	case []any:
		items := make([]any, len(node))
		for i, item := range node {
			items[i] = loosened(item)
		}
		return items
	case map[string]any:
		members := make(map[string]any, len(node))
		for key, value := range node {
			named, _ := value.(map[string]any)
			switch {
			case key == "const" || key == "enum" || key == "default" || key == "examples":
				members[key] = value // data, not a schema
			case named != nil && (key == "properties" || key == "$defs" || key == "definitions"):
				schemas := make(map[string]any, len(named)) // under names that are no keywords
				for name, inner := range named {
					schemas[name] = loosened(inner)
				}
				members[key] = schemas
			case !uncheckable(key, value):
				members[key] = loosened(value)
			}
		}
		return members
	}
	return node
}

func uncheckable(key string, value any) bool {
	if _, isFlag := value.(bool); isFlag {
		return key == "required" || strings.HasPrefix(key, "exclusiveM")
	}
	if key != "pattern" && key != "type" && key != "multipleOf" && !strings.HasPrefix(key, "max") && !strings.HasPrefix(key, "min") {
		return false
	}
	alone, _ := jsonx.Marshal(map[string]any{key: value}) // what was decoded encodes
	_, err := schema.Compile(alone)
	return err != nil
}
