// Package api_test holds the source to what users are promised: the lists, stores
// and samples in this folder, and the examples in the manual.
package api_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

const module = "github.com/belay/belay"

// compiled is the module's packages, and all that they import, as the compiler saw them.
type compiled struct {
	types.Importer
	// public are the import paths that users can name.
	public []string
}

var private = regexp.MustCompile(`/(internal|cmd|examples|api|packaging)(/|$)`)

var compile = sync.OnceValues(func() (*compiled, error) {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./...")
	list.Dir, list.Stderr = "..", os.Stderr
	out, err := list.Output()
	c, exports := new(compiled), map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
		if strings.HasPrefix(path, module) && !private.MatchString(path) {
			c.public = append(c.public, path)
		}
	}
	c.Importer = importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, fmt.Errorf("the module does not use %s", path)
		}
		return os.Open(exports[path])
	})
	return c, err
})

func packages(t *testing.T) *compiled {
	testenv.Program(t, "go")
	c, err := compile()
	if err != nil {
		t.Fatal(err)
	}
	return c
}
