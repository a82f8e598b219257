package api_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/pinned"
)

var (
	// Their JSON is a vendor's, a test's, or pinned with its types by another list.
	notOurs     = regexp.MustCompile(`^(\.|api|bench|examples|packaging|server|provider/internal|internal/(mockllm|llamatest|textcall))(/|$)|testdata`)
	dottedEvent = regexp.MustCompile(`^"(skill|sandbox|subagent|relay|natural|script|review|cluster|changes|check)\.[a-z_.]{3,}"$`)
)

// TestAdaptersNames pins the names in what the adapters and the binary store, print
// and read: their events' types and fields, tools' arguments and config tables.
func TestAdaptersNames(t *testing.T) {
	var lines []string
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, _ fs.DirEntry, err error) error {
		dir := path.Dir(name)
		if err != nil || notOurs.MatchString(dir) || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, 0)
		if err != nil {
			return err
		}
		dir, _, _ = strings.Cut(dir, "/internal/")
		for node := range ast.Preorder(file) {
			if field, ok := node.(*ast.Field); ok && field.Tag != nil {
				tag, _ := strconv.Unquote(field.Tag.Value) // it has been parsed
				for _, format := range []string{"json", "toml"} {
					if key, _, _ := strings.Cut(reflect.StructTag(tag).Get(format), ","); key != "" && key != "-" {
						lines = append(lines, dir+": "+format+" "+key)
					}
				}
			} else if text, ok := node.(*ast.BasicLit); ok && dottedEvent.MatchString(text.Value) {
				lines = append(lines, "name "+text.Value)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	pinned.Check(t, "names.txt", lines)
}
