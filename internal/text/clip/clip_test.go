package clip

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestClippingKeepsCharactersWholeAndWithinTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, n := rapid.StringOf(rapid.RuneFrom([]rune("a\né行😀"))).Draw(t, "s"), rapid.IntRange(1, 40).Draw(t, "n")
		head, tail := Head(s, n), Tail(s, n)
		for _, part := range []string{head, tail} {
			if !utf8.ValidString(part) || len(part) > n || len(part) < min(len(s), n-3) {
				t.Fatalf("got %q", part)
			}
		}
		if len(s) > n {
			head, tail = Ends(s, n)
			if len(head)+len(tail) > n || !utf8.ValidString(head+"."+tail) {
				t.Fatalf("got the ends %q and %q", head, tail)
			}
		}
		if !strings.HasPrefix(s, head) || !strings.HasSuffix(s, tail) {
			t.Fatalf("%q and %q are not its ends", head, tail)
		}
		if got, count := Chars(s, n), utf8.RuneCountInString(s); utf8.RuneCountInString(got) != min(n, count) || (got == s) != (count <= n) {
			t.Fatalf("Chars gave %q", got)
		}
	})
}

func TestMiddleSaysWhatItLeftOut(t *testing.T) {
	if got, want := Middle("0123456789", 4), "01\n[6 bytes left out]\n89"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
