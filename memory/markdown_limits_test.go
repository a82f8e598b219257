package memory

import (
	"strings"
	"testing"
)

func TestWhatIsPastTheParsersLimitsIsText(t *testing.T) {
	for _, c := range []struct {
		marker string
		most   int
	}{{"- ", 32}, {"> ", 64}} {
		for n, want := range map[int]string{c.most: "Title", c.most + 1: "", 100_000: ""} {
			if got := title(strings.Repeat(c.marker, n) + "# Title"); got != want {
				t.Errorf("under %d of %q the title is %q, want %q", n, c.marker, got, want)
			}
		}
	}
	for unclosed, want := range map[int]int{1000: 2, 60_000: 1} {
		page := "[a](a.md)\n\n" + strings.Repeat("[a](", unclosed) + "\n\n[b](b.md)"
		if got := lintPage("page.md", page, nil); len(got) != want {
			t.Errorf("around %d unclosed links: got %q, want %d warnings", unclosed, got, want)
		}
	}
}
