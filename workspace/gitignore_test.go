//go:build unix

package workspace_test

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/workspace"
)

func TestSearchIgnoresWhatGitDoes(t *testing.T) {
	tree := files{}
	for _, dir := range []string{"", "d/", "d/d/", "d/e/", "e/", "e/d/d/"} {
		for _, name := range []string{"a", "ab", "b.o", "A1", "é", "a ", "#a", "!a", "[a]", "{a,b}", "*", "-"} {
			tree[dir+name] = ""
		}
	}
	tree["d/d/e"] = "" // a file that is named as folders are
	dir := folder(t, tree)
	git := func(stdin string, args ...string) []string {
		cmd := exec.Command(testenv.Program(t, "git"), args...)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
		cmd.Env = []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 { // 1: none is ignored
			must(t, err)
		}
		return strings.Split(string(out), "\x00")
	}
	git("", "init", "-q", "--template=")
	must(t, os.Mkdir(filepath.Join(dir, ".git/info"), 0o755))
	glob := tool(t, workspace.Config{Dir: dir}, "glob")

	one := func(of ...string) *rapid.Generator[string] { return rapid.SampledFrom(of) }
	name := one("d", "d", "e", "*", "**", "**", "a", "a*", "*.o", "?", "??", "*b*", "**b", "***", "[a-d]", "[!a]", "[^d]*", "[]a]", "[a-]", "[d-a]",
		"[[:upper:]][[:digit:]]", "[[:punct:]]*", "[[:nope:]]", "[[:a]*", "[a", `\[a]`, `\*`, `\#a`, "#a", `\!a`, `a\ `, `a\`, "{a,b}", "é", "")
	line := rapid.Custom(func(t *rapid.T) string {
		return one("", "", "!").Draw(t, "") + one("", "", "/").Draw(t, "") + strings.Join(rapid.SliceOfN(name, 1, 3).Draw(t, ""), "/") +
			one("", "", "/").Draw(t, "") + one("\n", "\n", "\r\n", "  \n", " \r\n").Draw(t, "")
	})
	rapid.Check(t, func(rt *rapid.T) {
		for _, file := range []string{".git/info/exclude", ".gitignore", "d/.gitignore", "e/d/.gitignore"} {
			text := one("", bom).Draw(rt, "mark") + strings.Join(rapid.SliceOfN(line, 0, 5).Draw(rt, file), "")
			files{file: strings.TrimSuffix(text, one("", "\n").Draw(rt, "end"))}.put(t, dir)
		}
		paths := slices.Sorted(maps.Keys(tree))
		ignored := git(strings.Join(paths, "\x00"), "check-ignore", "-z", "--stdin")
		got, err := glob.Handler(t.Context(), encode(args{"pattern": "**"}))
		must(t, err)
		listed := strings.Split(got.Text, "\n")
		for _, path := range paths {
			if byGit := slices.Contains(ignored, path); byGit == slices.Contains(listed, path) {
				rt.Fatalf("%q: ignored by git: %v, but not so by glob", path, byGit)
			}
		}
	})
}
