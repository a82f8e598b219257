package linematch

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// maxMemory bounds the states of one DFA, roughly, in bytes. A DFA that outgrows
// it starts afresh, so the time stays linear in the input whatever the pattern.
const maxMemory = 4 << 20

// edge stands for the start or the end of the line, as in package syntax.
const edge = -1

// A state is a set of instructions that wait for the next character.
type state struct {
	ascii [utf8.RuneSelf]*state // transitions, nil until first taken
	other map[rune]*state
	atEnd *state
	// final marks the two states that decide a line: matched and failed.
	final bool
	pcs   []uint32
	// before is the kind of the last character, which ^ and \b need: edge, a
	// letter or a space.
	before rune
}

type dfa struct {
	prog            *syntax.Prog
	anchored        bool
	states          map[string]*state
	start           *state
	matched, failed *state
	memory          int

	seen  []bool
	stack []uint32
	key   []byte
}

func newDFA(prog *syntax.Prog) *dfa {
	d := &dfa{
		prog:     prog,
		anchored: prog.StartCond()&(syntax.EmptyBeginText|syntax.EmptyBeginLine) != 0,
		matched:  &state{final: true},
		failed:   &state{final: true},
		seen:     make([]bool, len(prog.Inst)),
	}
	d.reset()
	return d
}

func (d *dfa) reset() {
	d.states, d.memory = map[string]*state{}, 0
	d.start = &state{before: edge}
}

// match reports whether the expression matches anywhere in line.
func (d *dfa) match(line []byte) bool {
	s := d.start
	for i := 0; i < len(line); {
		var next *state
		if b := line[i]; b < utf8.RuneSelf {
			next = s.ascii[b]
			if next == nil {
				next = d.step(s, rune(b))
				s.ascii[b] = next
			}
			i++
		} else {
			r, size := utf8.DecodeRune(line[i:])
			next = d.stepOther(s, r)
			i += size
		}
		s = next
		if s.final {
			return s == d.matched
		}
	}
	if s.atEnd == nil {
		s.atEnd = d.step(s, edge)
	}
	return s.atEnd == d.matched
}

func (d *dfa) stepOther(s *state, r rune) *state {
	next := s.other[r]
	if next == nil {
		if s.other == nil {
			s.other = map[rune]*state{}
		}
		d.memory += 32
		next = d.step(s, r)
		s.other[r] = next
	}
	return next
}

// step works out the state that follows s on r.
func (d *dfa) step(s *state, r rune) *state {
	holds := syntax.EmptyOpContext(s.before, r)
	var pcs []uint32
	clear(d.seen)
	// A match may begin at any character, so the start is always among the threads.
	d.stack = append(append(d.stack[:0], s.pcs...), uint32(d.prog.Start))
	for len(d.stack) > 0 {
		pc := d.stack[len(d.stack)-1]
		d.stack = d.stack[:len(d.stack)-1]
		if d.seen[pc] {
			continue
		}
		d.seen[pc] = true
		switch inst := &d.prog.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return d.matched
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			d.stack = append(d.stack, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			d.stack = append(d.stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^holds == 0 {
				d.stack = append(d.stack, inst.Out)
			}
		default:
			if r != edge && inst.MatchRune(r) {
				pcs = append(pcs, inst.Out)
			}
		}
	}
	if r == edge || d.anchored && pcs == nil {
		return d.failed
	}
	slices.Sort(pcs)
	if syntax.IsWordChar(r) {
		return d.intern(slices.Compact(pcs), 'a')
	}
	return d.intern(slices.Compact(pcs), ' ')
}

func (d *dfa) intern(pcs []uint32, before rune) *state {
	if d.memory > maxMemory {
		d.reset()
	}
	d.key = append(d.key[:0], byte(before))
	for _, pc := range pcs {
		d.key = binary.AppendUvarint(d.key, uint64(pc))
	}
	s := d.states[string(d.key)]
	if s == nil {
		s = &state{pcs: pcs, before: before}
		d.states[string(d.key)] = s
		d.memory += 8 * (len(s.ascii) + len(pcs))
	}
	return s
}
