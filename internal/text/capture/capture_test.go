package capture

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func drawOutput(t *rapid.T) string {
	return rapid.StringOfN(rapid.SampledFrom([]rune("ab\né€😀")), 0, 60, -1).Draw(t, "output")
}

// dribble writes text in pieces that split characters.
func dribble(t *rapid.T, c *Buffer, text string, between func()) {
	for text != "" {
		n := rapid.IntRange(1, len(text)).Draw(t, "piece")
		_, _ = c.Write([]byte(text[:n]))
		text = text[n:]
		between()
	}
}

func TestCaptureKeepsHeadAndTail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, c := drawOutput(t), &Buffer{half: rapid.IntRange(4, 40).Draw(t, "half")}
		dribble(t, c, text, func() {})
		got, notes := c.Take(false)
		if len(text) <= 2*c.half {
			if got != text || notes != nil {
				t.Fatalf("got %q, %q", got, notes)
			}
			return
		}
		head, rest, _ := strings.Cut(got, "\n[... ")
		dropped, tail, _ := strings.Cut(rest, " bytes dropped ...]\n")
		if !strings.HasPrefix(text, head) || !strings.HasSuffix(text, tail) || dropped != fmt.Sprint(len(text)-len(head)-len(tail)) ||
			max(len(head), len(tail)) > c.half || min(len(head), len(tail)) <= c.half-utf8.UTFMax {
			t.Fatalf("got %q", got)
		}
	})
}

func TestPollsSplitNoCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, c, got := drawOutput(t), &Buffer{half: 1024}, ""
		dribble(t, c, text, func() {
			part, _ := c.Take(true)
			got += part
		})
		if got != text {
			t.Fatalf("got %q", got)
		}
	})
}
