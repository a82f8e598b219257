package wire

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"
)

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
	space      = " \t\r\n"
)

type thinkState int

const (
	undecided thinkState = iota // only white space or part of the opening tag has come
	thinking
	thought // the element has closed, and only white space has followed
	answering
)

// A thinkFilter takes a leading <think> element out of streamed text. Local
// models write their reasoning so when their server does not parse it.
type thinkFilter struct {
	state thinkState
	held  []byte // may turn out to be part of a tag
	blank int    // how much of held is known to be leading white space
}

// split returns the parts of the text that are now known to be reasoning and answer.
func (f *thinkFilter) split(chunk []byte) (reasoning, text []byte) {
	if len(f.held) > 0 {
		chunk = append(f.held, chunk...)
	}
	hold := func(rest []byte) {
		if len(f.held) > 0 {
			f.held = rest // chunk is already a copy
		} else {
			f.held = bytes.Clone(rest)
		}
	}
	if f.state == undecided {
		rest := bytes.TrimLeft(chunk[f.blank:], space)
		if len(rest) < len(thinkOpen) && string(rest) == thinkOpen[:len(rest)] {
			f.blank = len(chunk) - len(rest)
			hold(chunk)
			return nil, nil
		}
		f.state = answering
		if inner, ok := bytes.CutPrefix(rest, []byte(thinkOpen)); ok {
			f.state, chunk = thinking, inner
		}
	}
	if f.state == thinking {
		var closed bool
		reasoning, chunk, closed = bytes.Cut(chunk, []byte(thinkClose))
		if !closed {
			n := len(reasoning) - partialTag(reasoning)
			hold(reasoning[n:])
			return reasoning[:n], nil
		}
		f.state = thought
	}
	if f.state == thought {
		chunk = bytes.TrimLeft(chunk, space)
		if len(chunk) > 0 {
			f.state = answering
		}
	}
	f.held = nil
	return reasoning, chunk
}

// flush returns what is held when the text ends.
func (f *thinkFilter) flush() (reasoning, text []byte) {
	held, state := f.held, f.state
	*f = thinkFilter{state: answering}
	if state == thinking {
		return held, nil
	}
	return nil, held
}

// partialTag returns the length of the end of b that could start a closing tag.
func partialTag(b []byte) int {
	for n := min(len(b), len(thinkClose)-1); n > 0; n-- {
		if string(b[len(b)-n:]) == thinkClose[:n] {
			return n
		}
	}
	return 0
}

// cutLoneClose splits text at a closing tag that nothing opened, as when the chat template put
// the opening tag into the prompt. A tag that the text only speaks of is left: one in code,
// in JSON, in quotes or inside a sentence.
func cutLoneClose(text string) (reasoning, answer string, ok bool) {
	before, after, found := strings.Cut(text, thinkClose)
	if !found || strings.Contains(before, thinkOpen) || json.Valid([]byte(text)) {
		return "", "", false
	}
	line := before[strings.LastIndexByte(before, '\n')+1:]
	inCode := strings.Count(before, "```")%2 == 1 || strings.Count(line, "`")%2 == 1
	last, _ := utf8.DecodeLastRuneInString(strings.TrimRight(line, space))
	afterSentence := strings.TrimSpace(line) == "" || strings.ContainsRune(".?!。", last)
	answer = strings.TrimLeft(after, space)
	endsLine := answer != "" && strings.Contains(after[:len(after)-len(answer)], "\n")
	glued := !strings.HasSuffix(line, " ") && !strings.ContainsRune(`"'(“‘`, last)
	return before, answer, !inCode && (afterSentence || endsLine || glued)
}
