// Package capture turns any amount of a command's output into bounded text.
package capture

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"
)

// A Buffer holds the start and the end of a command's output, in bounded memory.
type Buffer struct {
	half int // the most that it keeps of each

	mu    sync.Mutex
	head  []byte
	tail  []byte // a ring once it is full, with its oldest byte at next
	next  int
	total int64
}

// New returns a buffer that keeps at most limit bytes.
func New(limit int) *Buffer { return &Buffer{half: limit / 2} }

func (c *Buffer) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := len(p)
	c.total += int64(n)
	c.head, p = c.fill(c.head, p)
	c.tail, p = c.fill(c.tail, p)
	for len(p) > 0 {
		copied := copy(c.tail[c.next:], p)
		c.next, p = (c.next+copied)%c.half, p[copied:]
	}
	return n, nil
}

// fill moves to buf as much of p as fits.
func (c *Buffer) fill(buf, p []byte) (filled, rest []byte) {
	n := min(len(p), c.half-len(buf))
	if need := len(buf) + n; need > cap(buf) && need > c.half/16 {
		// Growing by steps would leave several times the limit for the collector.
		buf = append(make([]byte, 0, c.half), buf...)
	}
	return append(buf, p[:n]...), p[n:]
}

// Take returns the output since the last Take as text, and notes on what is not
// in it. While more may come, it holds back a character that is not yet whole.
func (c *Buffer) Take(more bool) (text string, notes []string) {
	c.mu.Lock()
	head, tail, next, total := c.head, c.tail, c.next, c.total
	c.head, c.tail, c.next, c.total = nil, nil, 0, 0
	if more && len(tail) == 0 {
		whole := wholeRunes(head)
		c.head = bytes.Clone(head[len(whole):])
		c.total = int64(len(c.head))
		head, total = whole, total-c.total
	}
	c.mu.Unlock()

	if Binary(head) {
		return fmt.Sprintf("[%d bytes of binary output, starting % x]", total, head[:min(len(head), 16)]),
			[]string{"Binary output is not shown. Pipe it through od, strings or base64, or send it to a file."}
	}
	older, newer, marker := tail[next:], tail[:next], ""
	if total > int64(len(head)+len(tail)) {
		head = wholeRunes(head)
		for range utf8.UTFMax - 1 {
			if len(older) == 0 {
				older, newer = newer, nil
			}
			if len(older) > 0 && !utf8.RuneStart(older[0]) {
				older = older[1:]
			}
		}
		dropped := total - int64(len(head)+len(older)+len(newer))
		marker = fmt.Sprintf("\n[... %d bytes dropped ...]\n", dropped)
		notes = []string{fmt.Sprintf("The command printed %d bytes, of which %d in the middle were dropped. To keep all, send them to a file.", total, dropped)}
	}
	var out strings.Builder
	out.Grow(len(head) + len(marker) + len(tail))
	out.Write(head)
	out.WriteString(marker)
	out.Write(older)
	out.Write(newer)
	// NUL separates names for find -print0 and git -z, and stores and providers refuse it.
	return strings.ReplaceAll(strings.ToValidUTF8(out.String(), "\uFFFD"), "\x00", "\n"), notes
}

// wholeRunes drops from the end of p the start of a character.
func wholeRunes(p []byte) []byte {
	for i := len(p) - 1; i >= 0 && i > len(p)-utf8.UTFMax; i-- {
		if utf8.RuneStart(p[i]) && !utf8.FullRune(p[i:]) {
			return p[:i]
		}
	}
	return p
}

// Binary reports whether output is of no use as text. One odd byte does not
// make it so: a test log may hold a few, and names may be separated by NUL.
func Binary(p []byte) bool {
	p = wholeRunes(p[:min(len(p), 64<<10)])
	odd, invalid := 0, 0
	for i := 0; i < len(p); {
		r, size := utf8.DecodeRune(p[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			invalid++
		case r == 0 && i > 0 && p[i-1] >= ' ':
		case r < ' ' && !strings.ContainsRune("\a\b\t\n\v\f\r\x1b", r):
			odd++
		}
		i += size
	}
	return odd+invalid > 2 && (odd > len(p)/16 || invalid > len(p)/3)
}
