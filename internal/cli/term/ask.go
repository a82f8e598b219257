package term

import (
	"context"
	"io"
	"os"
	"strings"

	xterm "golang.org/x/term"

	"github.com/belay/belay"
)

// Ask shows a waiting call and fills in the person's decision. It reports false
// if there is no terminal to ask on, or no answer came.
func (c *Console) Ask(ctx context.Context, stdin *os.File, a belay.Approval, d *belay.Decision) bool {
	if !c.terminal {
		return false
	}
	keyboard := stdin
	if !xterm.IsTerminal(int(keyboard.Fd())) { // the prompt was piped in
		var err error
		if keyboard, err = os.Open("/dev/tty"); err != nil {
			return false
		}
		defer keyboard.Close()
	}
	if !a.Expires.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, a.Expires)
		defer cancel()
	}
	discardTyped(keyboard) // keys typed before the call was shown must not answer it
	c.Approval(a)
	always := " · a: always allow " + a.Tool
	if a.Explicit {
		always = ""
	}
	for {
		c.Write(Bold, "  y: yes"+always+" · n [reason]: no · l: later > ")
		line, err := c.readLine(ctx, keyboard)
		if err != nil {
			c.EndLine()
			return false
		}
		c.midLine = false // the person's Enter ended it
		word, reason, _ := strings.Cut(strings.TrimSpace(line), " ")
		word = strings.ToLower(strings.TrimRight(word, ",:"))
		switch {
		case word == "n" || word == "no":
			d.Reason = strings.TrimSpace(reason)
			return true
		case reason != "": // "a bad idea" approves nothing
		case word == "y" || word == "yes" || word == "a" || word == "always":
			d.Approved, d.Always = true, word[0] == 'a'
			return true
		case word == "l" || word == "later":
			return false
		}
	}
}

// readLine reuses a read that an earlier question left pending, since that read would
// swallow this answer. If it has finished, its line is stale and is dropped.
func (c *Console) readLine(ctx context.Context, r io.Reader) (string, error) {
	if c.reading == nil || len(c.reading) > 0 {
		c.reading = inBackground(func() ([]byte, error) {
			buf := make([]byte, 4096) // a terminal gives one line a read
			n, err := r.Read(buf)
			return buf[:n], err
		})
	}
	select {
	case got := <-c.reading:
		c.reading = nil
		return string(got.data), got.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

type read[T any] struct {
	data T
	err  error
}

func inBackground[T any](f func() (T, error)) chan read[T] {
	done := make(chan read[T], 1)
	go func() {
		data, err := f()
		done <- read[T]{data, err}
	}()
	return done
}

// Interruptibly returns what f reads, or gives up on it when ctx ends. Nothing
// can cancel a read of standard input.
func Interruptibly[T any](ctx context.Context, f func() (T, error)) (none T, _ error) {
	select {
	case got := <-inBackground(f):
		return got.data, got.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
