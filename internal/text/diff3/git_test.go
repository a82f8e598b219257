package diff3

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

var seed = flag.Uint64("seed", 1, "seed of the texts that are compared with git")

// A generator makes text that looks like code or, if kinds is set, has only that
// many different lines.
type generator struct {
	*rand.Rand
	kinds int
}

func (g generator) lines(n int) (lines []string) {
	for len(lines) < n {
		switch kind := g.IntN(10); {
		case g.kinds > 0:
			lines = append(lines, fmt.Sprintln(g.IntN(g.kinds)))
		case kind == 0:
			lines = append(lines, "}\n", "\n", fmt.Sprintf("func f%d() error {\n", g.Uint32()))
		case kind == 1:
			lines = append(lines, "\tif err != nil {\n", "\t\treturn err\n", "\t}\n")
		case kind == 2:
			lines = append(lines, "\n")
		default:
			lines = append(lines, fmt.Sprintf("\tv = step(%d)\n", g.Uint32()))
		}
	}
	return lines[:n]
}

func (g generator) edit(lines []string, edits int) []string {
	lines = slices.Clone(lines)
	for range edits {
		size := 4
		if g.IntN(10) == 0 {
			size = 30
		}
		i := g.IntN(len(lines) + 1)
		j := min(len(lines), i+1+g.IntN(size))
		block, fresh := slices.Clone(lines[i:j]), g.lines(1+g.IntN(size))
		switch g.IntN(5) {
		case 0:
			lines = slices.Insert(lines, i, fresh...)
		case 1:
			lines = slices.Delete(lines, i, j)
		case 2:
			lines = slices.Replace(lines, i, j, fresh...)
		case 3:
			lines = slices.Insert(lines, j, block...)
		case 4:
			lines = slices.Delete(lines, i, j)
			lines = slices.Insert(lines, g.IntN(len(lines)+1), block...)
		}
	}
	return lines
}

type family struct {
	name                       string
	cases, lines, kinds, edits int
}

var families = []family{
	{"small", 400, 120, 0, 3},
	{"repeated", 150, 60, 3, 2},
	{"100 edits", 30, 2000, 0, 100},
	{"100 edits repeated", 10, 2000, 8, 100},
	{"500 edits", 10, 4000, 0, 500}, // enough to cut the search short
}

// generate returns a base and two edited versions of it.
func (f family) generate(n int) (base, ours, theirs string) {
	g := generator{rand.New(rand.NewPCG(*seed, uint64(n))), f.kinds}
	lines := g.lines(f.lines/2 + g.IntN(f.lines))
	shared := g.edit(lines, g.IntN(4)/3) // at times both sides make the same change
	unended := g.IntN(8) == 0
	join := func(lines []string) string {
		if unended {
			return strings.TrimSuffix(strings.Join(lines, ""), "\n")
		}
		return strings.Join(lines, "")
	}
	return join(lines), join(g.edit(shared, f.edits)), join(g.edit(shared, 1+g.IntN(2)))
}

// git writes files in dir and runs git there. Its status counts conflicts or differences.
func git(t *testing.T, dir string, files map[string]string, args ...string) (out string, status int) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "git"), args...)
	cmd.Dir = dir
	cmd.Env = []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}
	stdout, err := cmd.Output()
	if status = cmd.ProcessState.ExitCode(); status < 0 || status > 127 {
		t.Fatalf("git %s: %v", args[0], err)
	}
	return string(stdout), status
}

func TestMergeAgreesWithGit(t *testing.T) {
	for _, f := range families {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			dir, agreed, clean := t.TempDir(), 0, 0
			for n := range f.cases {
				base, ours, theirs := f.generate(n)
				b, o, th := fmt.Sprint("base", n), fmt.Sprint("ours", n), fmt.Sprint("theirs", n)
				want, conflicts := git(t, dir, map[string]string{b: base, o: ours, th: theirs}, "merge-file", "-p", o, b, th)
				switch got, ok := Merge(base, ours, theirs); {
				case ok && (conflicts > 0 || got != want):
					t.Errorf("case %d is clean, but git has other bytes and %d conflicts", n, conflicts)
				case ok:
					agreed, clean = agreed+1, clean+1
				case conflicts > 0:
					agreed++
				}
			}
			t.Logf("%d of %d agree, %d of them clean", agreed, f.cases, clean)
			if agreed*100 < f.cases*98 {
				t.Error("fewer than 98% agree")
			}
		})
	}
}

func TestCountAgreesWithGit(t *testing.T) {
	for _, f := range families {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			files := map[string]string{}
			for n := range f.cases {
				files[fmt.Sprint("a/", n)], files[fmt.Sprint("b/", n)], _ = f.generate(n)
			}
			out, _ := git(t, t.TempDir(), files, "diff", "--no-index", "--no-renames", "--numstat", "a", "b")
			want := map[string][2]int{}
			for line := range strings.Lines(out) {
				var added, removed int
				if _, err := fmt.Sscan(line, &added, &removed); err != nil {
					t.Fatalf("%q: %v", line, err)
				}
				want[strings.TrimSpace(line[strings.LastIndexByte(line, '/')+1:])] = [2]int{added, removed}
			}
			for n := range f.cases {
				name := strconv.Itoa(n)
				if added, removed := Count(files["a/"+name], files["b/"+name]); [2]int{added, removed} != want[name] {
					t.Errorf("case %d: Count = +%d -%d, git has %v", n, added, removed, want[name])
				}
			}
		})
	}
}
