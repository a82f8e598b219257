package markdown

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/internal/cli/tui/styled"
)

// A piece is text of one style, or a run of marks that may yet become emphasis.
type piece struct {
	text          string
	style         styled.Style
	opens, closes bool
	marks         int // in the run as it was written
}

func (s *Stream) inline(text string, style styled.Style) (line styled.Line) {
	if s.Marks {
		return styled.Text(style, text)
	}
	for _, p := range emphasise(scan(text)) {
		line = append(line, styled.Text(style|p.style, p.text)...)
	}
	return line
}

func scan(text string) (pieces []piece) {
	for at := 0; at < len(text); {
		rest := text[at:]
		var found []piece
		n := 1
		switch rest[0] {
		case '\\':
			if len(rest) > 1 && rest[1] < utf8.RuneSelf && isPunctuation(rune(rest[1])) {
				found, n = []piece{{text: rest[1:2]}}, 2
			}
		case '`':
			found, n = codeSpan(rest)
		case '[', '!':
			found, n = link(rest)
		case '*', '_', '~':
			if n = dunder(rest); n == 0 {
				found = []piece{marks(text[:at], rest)}
				n = found[0].marks
			}
		default:
			if n = strings.IndexAny(rest, "\\`[!*_~"); n < 0 {
				n = len(rest)
			}
		}
		if found == nil {
			found = []piece{{text: rest[:n]}}
		}
		pieces, at = append(pieces, found...), at+n
	}
	return pieces
}

func codeSpan(text string) ([]piece, int) {
	n := len(run(text, "`"))
	for at := n; at < len(text); {
		ticks := len(run(text[at:], "`"))
		if ticks != n {
			at += max(1, ticks)
			continue
		}
		code := text[n:at]
		if strings.Trim(code, " ") != "" && code[0] == ' ' && code[len(code)-1] == ' ' {
			code = code[1 : len(code)-1]
		}
		return []piece{{text: code, style: styled.Cyan}}, at + n
	}
	return nil, n
}

// link shows the address too, since the label could say anything.
func link(text string) ([]piece, int) {
	rest, ok := strings.CutPrefix(strings.TrimPrefix(text, "!"), "[")
	end := strings.IndexAny(rest, "[]")
	if !ok || end < 0 || !strings.HasPrefix(rest[end:], "](") {
		return nil, 1
	}
	label, rest := rest[:end], rest[end+2:]
	address, rest, ok := strings.Cut(rest, ")")
	if !ok || !strings.ContainsAny(address, "/.#:") { // more likely code, as in handlers[i](request)
		return nil, 1
	}
	pieces := emphasise(scan(label))
	for i := range pieces {
		pieces[i] = piece{text: pieces[i].text, style: pieces[i].style | styled.Underline}
	}
	if strings.Trim(label, "`") != address {
		pieces = append(pieces, piece{text: " (" + address + ")", style: styled.Dim})
	}
	return pieces, len(text) - len(rest)
}

// marks judges the run at the start of text by its neighbours, as CommonMark does.
func marks(before, text string) piece {
	p := piece{text: run(text, "*_~")}
	p.marks = len(p.text)
	previous, _ := utf8.DecodeLastRuneInString(" " + before[max(0, len(before)-utf8.UTFMax):])
	next := ' '
	if len(text) > p.marks {
		next, _ = utf8.DecodeRuneInString(text[p.marks:])
	}
	faces := func(inner, outer rune) bool {
		return !unicode.IsSpace(inner) && (!isPunctuation(inner) || unicode.IsSpace(outer) || isPunctuation(outer))
	}
	left, right := faces(next, previous), faces(previous, next)
	switch {
	case text[0] == '*' && isOperand(previous, ')') && isOperand(next, '(') && (p.marks == 1 || unicode.IsDigit(next)): // 2*3*4 must not become 234
	case text[0] == '_': // which is a letter within a name
		p.opens, p.closes = left && (!right || isPunctuation(previous)), right && (!left || isPunctuation(next))
	case text[0] == '*' || p.marks == 2: // one tilde is a home folder
		p.opens, p.closes = left, right
	}
	return p
}

// isOperand reports whether a neighbour makes an asterisk a product, which CommonMark would not.
func isOperand(r, bracket rune) bool {
	return r == bracket || '0' <= r && r <= '9' || 'a' <= r && r <= 'z'
}

// dunder returns the length of a name such as __init__ at the start of text, or 0.
func dunder(text string) int {
	rest, ok := strings.CutPrefix(text, "__")
	word := rest[:len(rest)-len(strings.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyz"))]
	if !ok || word == "" || !strings.HasPrefix(rest[len(word):], "__") {
		return 0
	}
	return len("__") + len(word) + len("__")
}

func isPunctuation(r rune) bool { return unicode.IsPunct(r) || unicode.IsSymbol(r) }

// emphasise pairs each closing run with the nearest that it can, and styles what is between.
func emphasise(pieces []piece) []piece {
	var openers []int
	for i := range pieces {
		closer := &pieces[i]
		for k := len(openers) - 1; k >= 0 && closer.closes && closer.text != ""; k-- {
			opener := &pieces[openers[k]]
			if !pair(opener, closer) {
				continue
			}
			n, style := 1, styled.Italic
			if closer.text[0] == '~' {
				n, style = 2, styled.Strike
			} else if len(opener.text) > 1 && len(closer.text) > 1 {
				n, style = 2, styled.Bold
			}
			opener.text, closer.text = opener.text[n:], closer.text[n:]
			for j := openers[k] + 1; j < i; j++ {
				pieces[j].style |= style
			}
			if opener.text != "" {
				k++ // the rest of it can pair too
			}
			openers = openers[:k]
		}
		if closer.opens && closer.text != "" {
			openers = append(openers, i)
		}
	}
	return slices.DeleteFunc(pieces, func(p piece) bool { return p.text == "" })
}

// pair has CommonMark's rule of three, which reads *a**b**c* as bold within italics.
func pair(opener, closer *piece) bool {
	ambiguous := (opener.closes || closer.opens) && (opener.marks+closer.marks)%3 == 0 && closer.marks%3 != 0
	return opener.text[0] == closer.text[0] && !ambiguous
}
