package gitignore

import (
	"strings"
	"testing"
)

// Package workspace compares whole walks with git itself.

func TestHostilePatternsEnd(t *testing.T) {
	rules := (*Rules)(nil).With("", strings.Repeat("*a", 100)+"b\n"+strings.Repeat("**/a*/", 50)+"b\n")
	if rules.Ignores(strings.Repeat("a/", 100)+strings.Repeat("a", 250), false) {
		t.Error("the path has no b")
	}
}

func TestSizeIsBoundedAtAWholeLine(t *testing.T) {
	rules := (*Rules)(nil).With("", "a\n#"+strings.Repeat(" ", MaxSize-6)).With("", "b\n*.o\n")
	if !rules.Ignores("b", false) || rules.Ignores("c.o", false) {
		t.Error("want b alone to be kept: half of the next line would ignore everything")
	}
}

func FuzzIgnores(f *testing.F) {
	f.Add("*.o\n!/a/**/[[:alpha:]x-z]\\ \r\n", "a/b/c ")
	f.Fuzz(func(t *testing.T, file, path string) {
		rules := (*Rules)(nil).With("", file)
		rules.Ignores(path, true)
		if path == "" || strings.ContainsAny(path, "\r\n") || strings.Contains("/"+path+"/", "//") {
			return
		}
		exact := "/"
		for _, b := range []byte(path) {
			exact += string([]byte{'\\', b})
		}
		if !rules.With("", exact).Ignores(path, false) || rules.With("", "!"+exact).Ignores(path, false) {
			t.Errorf("the last pattern does not decide %q", path)
		}
	})
}
