package api_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	_ "modernc.org/sqlite"
	"mvdan.cc/sh/v3/syntax"

	"github.com/belay/belay/internal/testing/manual"
)

// TestManualsExamples compiles those in Go, and parses the rest. The tests of
// internal/cli also try the commands, config files and scripts.
func TestManualsExamples(t *testing.T) {
	c := packages(t)
	for _, b := range manual.Blocks(t, "..") {
		var err error
		switch b.Language {
		case "go":
			err = c.check(b)
		case "sh":
			_, err = syntax.NewParser().Parse(strings.NewReader(b.Text), "")
		case "yaml":
			err = yaml.Unmarshal([]byte(b.Text), new(yaml.Node))
		case "json":
			for d := json.NewDecoder(strings.NewReader(b.Text)); err == nil; {
				err = d.Decode(new(json.RawMessage))
			}
		case "sql":
			err = query(b.Text)
		case "toml", "starlark", "text", "":
		default:
			err = fmt.Errorf("no test tries an example in %s", b.Language)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			t.Errorf("%s: %v", b, err)
		}
	}
}

// query runs a statement on a committed store, which it cannot change.
func query(statement string) error {
	db, err := sql.Open("sqlite", "file:stores/1/sqlite.db?immutable=1")
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(statement)
	return err
}

var usualImports = []string{
	"bytes", "context", "embed", "encoding/json", "errors", "fmt", "log", "log/slog", "net/http", "os", "os/signal", "slices", "strings", "syscall", "time",
	"github.com/jackc/pgx/v5/pgxpool", "go.opentelemetry.io/otel/propagation", "go.temporal.io/sdk/client",
}

// check type-checks a whole program, or else statements or declarations that may
// use any of the module's packages and the names in testdata/given.go.txt.
func (c *compiled) check(b manual.Block) error {
	files, text := token.NewFileSet(), fmt.Sprintf("\n//line %s:%d\n%s", b.Page, b.Line+1, b.Text)
	whole := strings.HasPrefix(b.Text, "package ")
	sources := []string{text}
	if !whole {
		given, err := os.ReadFile("testdata/given.go.txt")
		if err != nil {
			return err
		}
		head := "package manual\n"
		for _, path := range append(c.public, usualImports...) {
			head += fmt.Sprintf("import %q\n", path)
		}
		head += string(given)
		sources = []string{head + "func _() error {" + text + "\nreturn nil\n}", head + text}
	}
	var file *ast.File
	var problems error
	for _, source := range sources {
		parsed, err := parser.ParseFile(files, "", source, 0)
		problems = errors.Join(problems, err)
		if err == nil {
			file, problems = parsed, nil
			break
		}
	}
	if file != nil {
		config := types.Config{Importer: c, Error: func(err error) {
			if whole || !strings.Contains(err.Error(), " not used") {
				problems = errors.Join(problems, err)
			}
		}}
		_, _ = config.Check("manual", files, []*ast.File{file}, nil) // whose errors are gathered above
	}
	return problems
}

var (
	link    = regexp.MustCompile(`\]\(([^):\s]*?)(?:#([^)\s]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	code    = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	ignored = regexp.MustCompile(`[^\w\- ]`)
)

func TestManualsLinks(t *testing.T) {
	for page, text := range manual.Pages(t, "..") {
		for _, m := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := filepath.Join("..", filepath.Dir(page), m[1])
			if m[1] == "" {
				target = filepath.Join("..", page)
			}
			_, err := os.Stat(target)
			found := err == nil && m[2] == ""
			data, _ := os.ReadFile(target) // a folder has no headings
			for _, h := range heading.FindAllStringSubmatch(string(data), -1) {
				found = found || strings.ReplaceAll(ignored.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			}
			if !found {
				t.Errorf("%s: the link %s leads nowhere", page, m[0][1:])
			}
		}
	}
}
