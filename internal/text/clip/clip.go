// Package clip shortens text without splitting a character.
package clip

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Head returns the longest prefix of s that has at most n bytes.
func Head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	n = max(n, 0)
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

// Tail returns the longest suffix of s that has at most n bytes.
func Tail(s string, n int) string {
	i := max(0, len(s)-max(n, 0))
	for i > 0 && i < len(s) && !utf8.RuneStart(s[i]) {
		i++
	}
	return s[i:]
}

// Ends returns a head and a tail of s that have at most n bytes together, cut
// between lines where that loses little. s is longer than n.
func Ends(s string, n int) (head, tail string) {
	head, tail = Head(s, n/2), Tail(s, n/2)
	if i := strings.LastIndexByte(head, '\n'); i >= len(head)*3/4 {
		head = head[:i+1]
	}
	if i := strings.IndexByte(tail, '\n'); i >= 0 && i < len(tail)/4 {
		tail = tail[i+1:]
	}
	return head, tail
}

// Middle cuts s down to about n bytes of its ends, and says so in between.
func Middle(s string, n int) string {
	if len(s) <= n {
		return s
	}
	head, tail := Ends(s, n)
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", head, len(s)-len(head)-len(tail), tail)
}

// Chars returns s if it has at most n characters, or else n of them that end in "…".
func Chars(s string, n int) string {
	count, cut := 0, 0
	for i := range s {
		count++
		if count == n {
			cut = i
		} else if count > n {
			return s[:cut] + "…"
		}
	}
	return s
}

// Line returns s as one line of at most n characters.
func Line(s string, n int) string {
	return Chars(strings.Join(strings.Fields(Head(s, 16*n)), " "), n)
}
