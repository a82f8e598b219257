package examples_test

import (
	"go/build"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestProgramsUseOnlyThePublicAPI holds that each can be copied into another module.
func TestProgramsUseOnlyThePublicAPI(t *testing.T) {
	mains, _ := filepath.Glob("*/main.go")
	if len(mains) == 0 {
		t.Fatal("found no programs")
	}
	for _, main := range mains {
		pkg, err := build.ImportDir(filepath.Dir(main), 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range pkg.Imports {
			if slices.Contains(strings.Split(path, "/"), "internal") {
				t.Errorf("%s imports %s", pkg.Dir, path)
			}
		}
	}
}
