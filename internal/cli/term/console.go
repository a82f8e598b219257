// Package term shows runs to people. Text from models, tools and files
// reaches the terminal only through it, and only as text.
package term

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	xterm "golang.org/x/term"
)

// A Console is one stream for people to read.
type Console struct {
	w        io.Writer
	terminal bool
	colour   bool
	width    int
	midLine  bool
	wrote    time.Time
	reading  chan read[[]byte]
}

// New returns the console of a stream. Only a terminal gets colours, and then
// not under NO_COLOR.
func New(w io.Writer) *Console {
	c := &Console{w: w, width: 120}
	if f, ok := w.(*os.File); ok && xterm.IsTerminal(int(f.Fd())) {
		c.terminal = true
		c.colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		if width, _, err := xterm.GetSize(int(f.Fd())); err == nil && width >= 40 {
			c.width = width
		}
	}
	return c
}

// IsTerminal reports whether a person is likely to be watching.
func (c *Console) IsTerminal() bool { return c.terminal }

// A Style is the parameter of an SGR sequence.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Write writes text, made safe, and returns c for the next piece.
func (c *Console) Write(style Style, text string) *Console {
	text = Safe(text)
	if text == "" {
		return c
	}
	c.midLine, c.wrote = !strings.HasSuffix(text, "\n"), time.Now()
	_, _ = io.WriteString(c.w, c.styled(style, text)) // a failure has nowhere to be reported
	return c
}

func (c *Console) styled(style Style, text string) string {
	if !c.colour || style == Plain {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Line writes a whole line.
func (c *Console) Line(style Style, format string, args ...any) {
	c.EndLine().Write(style, fmt.Sprintf(format, args...)).Write(Plain, "\n")
}

// EndLine ends the line, if one has begun.
func (c *Console) EndLine() *Console {
	if c.midLine {
		c.Write(Plain, "\n")
	}
	return c
}

// Safe spells out the characters that could move the cursor, set the title or
// reorder what is shown. They are not dropped, since whoever approves a command
// must see all of it.
func Safe(text string) string {
	text = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\r\n", "\n")
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		switch {
		case !unsafe(r):
			b.WriteRune(r)
		case r < 0x80:
			fmt.Fprintf(&b, `\x%02x`, r)
		default:
			fmt.Fprintf(&b, `\u%04x`, r)
		}
	}
	return b.String()
}

func unsafe(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) && r > 0x200f || r == '\u2028' || r == '\u2029'
}
