package terminal

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

// clean passes text through both filters, in pieces of a size.
func clean(text string, size int) (string, int) {
	var out, stripped bytes.Buffer
	e, r := Escapes{}, Redraws{To: &out}
	for piece := range slices.Chunk([]byte(text), size) {
		e.Strip(&stripped, piece)
		_, _ = stripped.WriteTo(&r)
	}
	dropped := r.Flush(false)
	return out.String(), dropped
}

var cases = []struct {
	text, want string
	dropped    int
}{
	{"\x1b[1;38:5:9mréd\x1b(B\x1b[m \x1b[?25l\x1b7ok\x1b[2 q\n", "réd ok\n", 0},
	{"\x1b]0;títle\a\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\\x1bPq#0\x1b\\", "link", 0},
	{"a\x1b]never ended\nb\x1b[3\nc\x1bé\x1b[", "a\nb\ncé", 0},
	{"working\rstill working\rdone\nnext\n", "done\nnext\n", 2},
	{"1/2\x1b[2K\x1b[1G2/2\x1b[Gok\x1b[10G!\n", "ok!\n", 2},
	{"50%\r   \rdone\r\n", "done\n", 1},
	{"10%\r100%\r", "100%", 1},
	{"\rone\rtwo", "two", 1},
	{"a\r\n\r\nb\r\r\nc\r\x1b[0m\nd\r", "a\n\nb\nc\nd", 0},
	{"a\x00\r\x00\n\x00", "a\x00\x00\n\x00", 0},
	{"one\r\rtwo 5%\rthree\r", "one\n\ntwo 5%\nthree\n", 0},
	{"file:\none\rtwo\r", "file:\ntwo", 1},
}

func TestClean(t *testing.T) {
	for _, c := range cases {
		for size := 1; size <= len(c.text); size++ {
			if got, dropped := clean(c.text, size); got != c.want || dropped != c.dropped {
				t.Fatalf("%q in pieces of %d: got %q and %d dropped, want %q and %d", c.text, size, got, dropped, c.want, c.dropped)
			}
		}
	}
}

func TestLongLines(t *testing.T) {
	long := strings.Repeat("x", maxLine+1)
	for _, size := range []int{1, 1000} {
		if got, dropped := clean(strings.Repeat("step\r", maxLine)+"done\n", size); got != "done\n" || dropped != maxLine {
			t.Errorf("got %.20q and %d dropped", got, dropped)
		}
		if got, dropped := clean(long+long+"\ra\rb\n"+long+"\r\n", size); got != long+long+"\nb\n"+long+"\n" || dropped != 1 {
			t.Errorf("got %q and %d dropped", strings.ReplaceAll(got, long, "LONG"), dropped)
		}
	}
}

func FuzzClean(f *testing.F) {
	for _, c := range cases {
		f.Add(c.text, uint8(2))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		text = text[:min(len(text), maxLine)]
		got, dropped := clean(text, len(text)+1)
		if split, n := clean(text, int(size)+1); split != got || n != dropped {
			t.Errorf("whole it gives %q and %d, and split %q and %d", got, dropped, split, n)
		}
		if strings.ContainsAny(got, "\x1b\r") || strings.Count(got, "\n") < strings.Count(text, "\n") {
			t.Errorf("got %q", got)
		}
		words := func(s string) string { return strings.Join(strings.Fields(s), " ") }
		if !strings.Contains(text, "\x1b") && !strings.Contains(text, "\x00") && dropped == 0 && words(got) != words(text) {
			t.Errorf("%q lost text unsaid", got)
		}
	})
}
