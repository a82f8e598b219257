// Package terminal takes out of a stream what is meant only for a terminal: escape
// sequences, and the earlier states of a line that is redrawn.
package terminal

import "bytes"

const esc = 0x1b

// Escapes removes the escape sequences of ECMA-48 from a stream, wherever it is split.
// No sequence goes on past the end of a line, so a stray one hides little.
//
// The root package links this, and charmbracelet/x/ansi would bring its Unicode tables along.
type Escapes struct {
	state  state
	column int // the control sequence's parameter, or 2 for any but 0 and 1
}

type state uint8

const (
	inText         state = iota
	afterEscape          // ESC
	inIntermediate       // as in ESC ( B
	inControl            // ESC [
	inString             // a title, a link or an image, up to BEL or ESC \
)

// Strip writes the text of p to out. A move to the first column becomes the CR that it stands for.
func (e *Escapes) Strip(out *bytes.Buffer, p []byte) {
	for len(p) > 0 {
		if e.state == inText {
			text, rest, found := bytes.Cut(p, []byte{esc})
			out.Write(text)
			if p = rest; found {
				e.state = afterEscape
			}
			continue
		}
		e.step(out, p[0])
		p = p[1:]
	}
}

// step takes a byte inside a sequence.
func (e *Escapes) step(out *bytes.Buffer, b byte) {
	switch {
	case b == esc:
		e.state = afterEscape
	case e.state == inString && b == '\a':
		e.state = inText
	case e.state == inString && b != '\n' && b != '\r':
	case b < ' ' || b > '~': // the sequence is broken, and this is text
		e.state = inText
		out.WriteByte(b)
	case e.state == inControl && b < '@':
		e.column = min(10*e.column+int(b-'0'), 2)
	case e.state == inControl:
		e.state = inText
		if b == 'G' && e.column <= 1 {
			out.WriteByte('\r')
		}
	case b < '0':
		e.state = inIntermediate
	case e.state == afterEscape && b == '[':
		*e = Escapes{state: inControl}
	case e.state == afterEscape && bytes.IndexByte([]byte("]PX^_"), b) >= 0:
		e.state = inString
	default:
		e.state = inText
	}
}
