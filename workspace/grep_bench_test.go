package workspace_test

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/workspace"
)

var goSourcePatterns = []struct{ name, pattern string }{
	{"rare literal", "ErrShortBuffer"},
	{"common literal", "return"},
	{"ignoring case", "(?i)deadline exceeded"},
	{"alternatives", "TODO|FIXME|XXX"},
	{"with a literal", `func \([a-z]+ \*[A-Za-z]+\) Close\(`},
	{"no literal", "[A-Z]{6}[0-9]{3}"},
}

func goSource(t testing.TB) string {
	root, err := exec.Command(testenv.Program(t, "go"), "env", "GOROOT").Output()
	must(t, err)
	return filepath.Join(strings.TrimSpace(string(root)), "src")
}

// ripgrep returns how many lines rg prints. Like the tool, it searches hidden files.
func ripgrep(t testing.TB, dir, pattern string) int {
	out, err := exec.Command(testenv.Program(t, "rg"), "--no-config", "--hidden", "--no-ignore-parent", "--no-require-git", "-n", "-e", pattern, dir).Output()
	must(t, err)
	return bytes.Count(out, []byte("\n"))
}

func linesFound(r result) (n int) {
	if _, err := fmt.Sscanf(strings.Join(r.Notes, ""), "The first %d of %d", new(int), &n); err == nil {
		return n
	}
	for line := range strings.Lines(r.Text) {
		if number, _, ok := strings.Cut(line, ":"); ok && strings.Trim(number, "0123456789") == "" {
			n++
		}
	}
	return n
}

func TestGrepFindsWhatRipgrepDoes(t *testing.T) {
	dir := filepath.Join(goSource(t), "net")
	grepTool := tool(t, workspace.Config{Dir: dir}, "grep")
	for _, pattern := range []string{"return", "(?i)deadline exceeded", "TODO|FIXME|XXX", `^func \([a-z]+ \*[A-Za-z]+\) Close\(`, "[A-Z]{3}[0-9]{3}"} {
		found, err := grepTool.Handler(t.Context(), encode(grep(pattern)))
		must(t, err)
		if got, want := linesFound(result{t, found}), ripgrep(t, dir, pattern); got != want {
			t.Errorf("%s: found %d lines, and rg %d", pattern, got, want)
		}
	}
}

// BenchmarkGrep runs the tool and ripgrep in turn over Go's source tree, and
// reports their median times.
func BenchmarkGrep(b *testing.B) {
	dir := goSource(b)
	grepTool := tool(b, workspace.Config{Dir: dir}, "grep")
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	for _, c := range goSourcePatterns {
		b.Run(c.name, func(b *testing.B) {
			var ours, theirs []time.Duration
			for b.Loop() {
				start := time.Now()
				found, err := grepTool.Handler(b.Context(), encode(grep(c.pattern)))
				must(b, err)
				middle := time.Now()
				want := ripgrep(b, dir, c.pattern)
				ours, theirs = append(ours, middle.Sub(start)), append(theirs, time.Since(middle))
				// The two look for NUL in different lengths of a file.
				if got := linesFound(result{b, found}); max(got-want, want-got) > want/100 {
					b.Fatalf("found %d lines, and rg %d", got, want)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(ours), "ms")
			b.ReportMetric(median(theirs), "rg-ms")
			b.ReportMetric(median(ours)/median(theirs), "x-rg")
		})
	}
}
