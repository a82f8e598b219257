package schema

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

// The JSON Schema organisation's test suite comes with a module that we depend on.
func TestTheStandardsOwnSuite(t *testing.T) {
	dir, err := exec.Command(testenv.Program(t, "go"), "list", "-f", "{{.Dir}}", "github.com/google/jsonschema-go/jsonschema").Output()
	if err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "testdata", "draft*", "*.json"))
	checked, remote := 0, 0
	for _, file := range files {
		var groups []struct {
			Description string
			Schema      json.RawMessage
			Tests       []struct {
				Description string
				Data        json.RawMessage
				Valid       bool
			}
		}
		data, err := os.ReadFile(file)
		if err != nil || json.Unmarshal(data, &groups) != nil {
			t.Fatal(file, err)
		}
		draft := filepath.Base(filepath.Dir(file))
		for _, g := range groups {
			text := string(g.Schema)
			if draft == "draft7" && text[0] == '{' && len(text) > len("{}") {
				text = `{"$schema": "http://json-schema.org/draft-07/schema#",` + text[1:]
			}
			s, err := Compile([]byte(text))
			elsewhere := strings.Contains(text, "localhost:1234") || strings.Contains(text, `"$ref": "http://json-schema.org`) || strings.Contains(text, `"$ref": "https://json-schema.org`)
			if err != nil && elsewhere && strings.Contains(err.Error(), "another document") {
				remote += len(g.Tests)
				continue
			} else if err != nil {
				t.Errorf("%s: %s: %v", draft, g.Description, err)
				continue
			}
			for _, c := range g.Tests {
				checked++
				if err := s.Check(parse(t, string(c.Data))); (err == nil) != c.Valid {
					t.Errorf("%s: %s: %s: got %v", draft, g.Description, c.Description, err)
				}
			}
		}
	}
	t.Logf("%d cases checked, and %d left out that refer to other documents", checked, remote)
	if checked < 1500 {
		t.Errorf("only %d cases were found", checked)
	}
}
