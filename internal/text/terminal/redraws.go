package terminal

import (
	"bytes"
	"io"
)

const (
	// maxLine bounds what is held of a line that has not ended.
	maxLine = 256 << 10
	// NUL ends the names of find -print0, and follows each CR of UTF-16.
	lineEnds = "\n\x00"
)

var cr = []byte{'\r'}

// Redraws passes on only the last state of each line that is redrawn with CR, and CRLF as LF.
//
// Nothing tells for sure a redraw from a line that ends in CR. So what is dropped is
// counted, and a whole stream that reads as such a file keeps its lines.
type Redraws struct {
	To io.Writer // which never fails

	line    []byte // with all its states
	started bool   // the start of line has been passed on
	passed  bool   // line is not the whole stream
	dropped int
}

func (r *Redraws) Write(p []byte) (int, error) {
	n := len(p)
	for len(p) > 0 {
		if len(r.line) == 0 && !r.started {
			plain, _, _ := bytes.Cut(p, cr)
			whole := bytes.LastIndexAny(plain, lineEnds) + 1
			r.pass(p[:whole])
			p = p[whole:]
		}
		end := bytes.IndexAny(p, lineEnds)
		if end < 0 {
			r.line = append(r.line, p...)
			break
		}
		r.line = append(r.line, p[:end]...)
		r.finish()
		r.pass(p[end : end+1])
		p = p[end+1:]
	}
	if len(r.line) > maxLine {
		r.shrink()
	}
	return n, nil
}

// Flush passes on the line that has not ended, and returns how many states were dropped since the last Flush.
func (r *Redraws) Flush(more bool) (dropped int) {
	if !more && !r.passed && !progress(r.line) {
		r.line = bytes.ReplaceAll(r.line, cr, []byte{'\n'})
	}
	r.finish()
	dropped, r.dropped = r.dropped, 0
	return dropped
}

// progress reports whether line shows itself to be redrawn: it starts with CR, or each state has a percentage.
func progress(line []byte) bool {
	for state := range bytes.SplitSeq(line, cr) {
		if len(state) > 0 && !bytes.Contains(state, []byte{'%'}) {
			return bytes.HasPrefix(line, cr)
		}
	}
	return true
}

func (r *Redraws) pass(p []byte) {
	r.passed = r.passed || len(p) > 0
	_, _ = r.To.Write(p)
}

func (r *Redraws) finish() {
	r.pass(r.lastState())
	r.line, r.started = r.line[:0], false
}

// shrink drops the earlier states of the line, and passes on the last if that alone is long.
func (r *Redraws) shrink() {
	returned := bytes.HasSuffix(r.line, cr)
	state := r.lastState()
	if len(state) > maxLine/2 {
		r.pass(state)
		state, r.started = nil, true
	}
	r.line, r.passed = append(r.line[:0], state...), true
	if returned {
		r.line = append(r.line, '\r')
	}
}

// lastState returns what is left to show of the line, and counts the rest as dropped.
func (r *Redraws) lastState() (last []byte) {
	line := bytes.TrimRight(r.line, "\r")
	if r.started {
		// What was passed on cannot be taken back, and must not run into the next state.
		rest, after, redrawn := bytes.Cut(line, cr)
		r.pass(rest)
		if line = after; redrawn {
			r.pass([]byte{'\n'})
			r.started = false
		}
	}
	for state := range bytes.SplitSeq(line, cr) {
		if len(bytes.TrimSpace(last)) > 0 {
			r.dropped++
		}
		last = state
	}
	return last
}
