// Crosscheck type-checks the module, with its tests, for other systems:
//
//	go run ./internal/testing/crosscheck darwin/arm64 windows/amd64
//
// It reads only the declarations of dependencies, where go build and go vet would
// take minutes to compile them for each system.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	log.SetFlags(0)
	for _, target := range os.Args[1:] {
		if err := check(target); err != nil {
			log.Fatalf("%s:\n%v", target, err)
		}
	}
}

// A listed package is what go list says of one.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	Module          struct{ Main bool }
}

type importer func(path string) *types.Package

func (f importer) Import(path string) (*types.Package, error) { return f(path), nil }

func check(target string) error {
	system, arch, _ := strings.Cut(target, "/")
	list := exec.Command("go", "list", "-deps", "-test", "-json=ImportPath,Dir,GoFiles,ImportMap,Module", "./...")
	list.Env, list.Stderr = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0"), os.Stderr
	out, err := list.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	var problems error
	files, checked := token.NewFileSet(), map[string]*types.Package{}
	for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); { // each after its imports
		var p listed
		if err := packages.Decode(&p); err != nil {
			return err
		} else if strings.HasSuffix(p.ImportPath, ".test") { // generated
			continue
		}
		var syntax []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			syntax = append(syntax, file)
		}
		config := types.Config{IgnoreFuncBodies: !p.Module.Main, Sizes: types.SizesFor("gc", arch)}
		config.Importer = importer(func(path string) *types.Package { return checked[cmp.Or(p.ImportMap[path], path)] })
		config.Error = func(err error) {
			if p.Module.Main {
				problems = errors.Join(problems, err)
			}
		}
		path, _, _ := strings.Cut(p.ImportPath, " ")
		checked[p.ImportPath], _ = config.Check(path, files, syntax, nil) // whose errors are gathered above
		checked["unsafe"] = types.Unsafe
	}
	return problems
}
