package api_test

import (
	"os"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/belay/belay/internal/testing/pinned"
)

// TestRoutesArePinned pins the OpenAPI document, which package server holds against its routes.
func TestRoutesArePinned(t *testing.T) {
	data, err := os.ReadFile("../server/openapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		t.Fatal(err)
	}
	pinned.Check(t, "http.txt", flatten("", document.Content[0]))
}

// flatten returns a line for each value under n that is not prose.
func flatten(path string, n *yaml.Node) (lines []string) {
	switch n.Kind {
	case yaml.AliasNode:
		return flatten(path, n.Alias)
	case yaml.ScalarNode:
		return []string{path + "= " + n.Value}
	case yaml.SequenceNode:
		for _, item := range n.Content {
			var parameter struct{ Name string }
			if item.Decode(&parameter) == nil && parameter.Name != "" {
				parameter.Name += " "
			}
			lines = append(lines, flatten(path+parameter.Name, item)...)
		}
	default:
		for pair := range slices.Chunk(n.Content, 2) {
			if key := pair[0].Value; pair[1].Kind != yaml.ScalarNode || key != "description" && key != "summary" {
				lines = append(lines, flatten(path+key+" ", pair[1])...)
			}
		}
	}
	if lines == nil {
		return []string{path + "exists"}
	}
	return lines
}
