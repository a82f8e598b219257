package diff3

import (
	"math/bits"
	"strings"
)

// Among repeated lines many diffs are equally short, and whether a merge is clean
// depends on which is chosen. So ties and thresholds here are set to agree with git.
const (
	maxRounds = 256     // a search that has not met by then settles for its best progress
	longText  = 1 << 16 // lines from which git would search on, and may settle elsewhere
	reach     = 100     // how far to look around a frequent line

	baseSteps, stepsPerLine = 1 << 24, 4 // the budget of one diff
)

// A text is one side of a diff.
type text struct {
	ids     []int32 // equal for equal lines; 0 for those found only in the margins
	changed []bool  // for each line, then a false that ends every run
}

// A diff pairs lines of a with lines of b, and marks the rest as changed.
type diff struct {
	a, b     text
	as, bs   []int32 // the ids of the lines worth pairing
	aAt, bAt []int32 // and their line numbers
	paired   int     // pairs found between the margins
	budget   int     // steps left
	unsure   bool    // git may have paired other lines
}

// compare diffs two texts that share head bytes at the start and tail at the end.
func compare(old, now string, head, tail int) *diff {
	newText := func(lines int) text { return text{make([]int32, lines), make([]bool, lines+1)} }
	a, b := newText(countLines(old)), newText(countLines(now))
	above, below := countLines(old[:head]), countLines(old[len(old)-tail:])
	known := map[string]int32{}
	number := func(ids []int32, s string, intern bool) {
		i, last, id := 0, "", int32(0)
		for line := range strings.Lines(s) {
			if line != last {
				if last, id = line, known[line]; id == 0 && intern {
					id = int32(len(known) + 1)
					known[line] = id
				}
			}
			ids[i] = id
			i++
		}
	}
	// Interning only the middle keeps the map tiny for a small edit.
	number(a.ids[above:], old[head:len(old)-tail], true)
	number(b.ids[above:], now[head:len(now)-tail], true)
	number(a.ids, old[:head], false)
	number(a.ids[len(a.ids)-below:], old[len(old)-tail:], false)
	copy(b.ids, a.ids[:above])
	copy(b.ids[len(b.ids)-below:], a.ids[len(a.ids)-below:])

	uses := func(t text) []int32 {
		n := make([]int32, len(known)+1)
		for _, id := range t.ids {
			n[id]++
		}
		return n
	}
	d := &diff{a: a, b: b, budget: baseSteps + stepsPerLine*(len(a.ids)+len(b.ids))}
	d.as, d.aAt = a.candidates(above, len(a.ids)-below, uses(b))
	d.bs, d.bAt = b.candidates(above, len(b.ids)-below, uses(a))
	d.align(0, len(d.as), 0, len(d.bs))
	return d
}

// candidates marks lines lo to hi as changed and returns those worth pairing. That
// leaves out lines the other text lacks, and frequent ones stranded among those,
// such as a blank line in a rewritten function.
func (t text) candidates(lo, hi int, inOther []int32) (ids, at []int32) {
	frequent := min(int32(1)<<((bits.Len(uint(len(t.ids)))+1)/2), 1024) // near the square root
	rare := func(i int) bool { return inOther[t.ids[i]] > 0 && inOther[t.ids[i]] < frequent }
	lacking := func(i int) int { return 1 - int(min(inOther[t.ids[i]], 1)) }
	ids, at = make([]int32, 0, hi-lo), make([]int32, 0, hi-lo)
	// A window around line i stops at rare lines, and counts the lacking ones each way.
	from, to, up, down := lo, lo, 0, 0
	for i := lo; i < hi; i++ {
		t.changed[i] = true
		if rare(i) {
			from, to, up, down = i+1, i+1, 0, 0
		}
		for ; from < i-reach; from++ {
			up -= lacking(from)
		}
		for ; to < hi && to <= i+reach && !rare(to); to++ {
			down += lacking(to)
		}
		if lacking(i) == 1 {
			up, down = up+1, down-1
		} else if stranded := up > 0 && down > 0 && 4*(up+down) > 3*(to-from+1); !stranded {
			ids, at = append(ids, t.ids[i]), append(at, int32(i))
		}
	}
	return ids, at
}

// align pairs lines of as[x0:x1] and bs[y0:y1] for as long as the budget lasts.
func (d *diff) align(x0, x1, y0, y1 int) {
	for x0 < x1 && y0 < y1 {
		switch {
		case d.as[x0] == d.bs[y0]:
			d.pair(x0, y0)
			x0, y0 = x0+1, y0+1
		case d.as[x1-1] == d.bs[y1-1]:
			x1, y1 = x1-1, y1-1
			d.pair(x1, y1)
		case d.budget < 0:
			return
		default:
			x, y := d.middle(d.as[x0:x1], d.bs[y0:y1])
			d.align(x0, x0+x, y0, y0+y)
			x0, y0 = x0+x, y0+y
		}
	}
}

func (d *diff) pair(x, y int) {
	d.a.changed[d.aAt[x]], d.b.changed[d.bAt[y]] = false, false
	d.paired++
}

// middle returns a point on a short path of edits from a to b, by searching from
// both ends at once (Myers, "An O(ND) Difference Algorithm and Its Variations").
// Each search counts x and y from its own corner, and calls x-y the diagonal.
func (d *diff) middle(a, b []int32) (int, int) {
	const zero = maxRounds + 1
	var far [2][2*zero + 1]int32 // for each search and diagonal, the furthest x plus 1
	var best [2]struct{ x, y int }
	n, m := len(a), len(b)
	far[0][zero], far[1][zero] = 1, 1
	point := func(back, x, y int) (int, int) {
		if back == 1 {
			return n - x, m - y
		}
		return x, y
	}
	for round := 1; round <= maxRounds && d.budget >= 0; round++ {
		for back := range 2 {
			own, other, sign := &far[back], &far[1-back], 1-2*back
			best[back].x, best[back].y = 0, 0
			for i := round; i >= -round && d.budget >= 0; i -= 2 {
				k := i * sign // both searches try the path with the most removals first
				if k > n || k < -m {
					continue
				}
				from := int(max(own[zero+k-1], own[zero+k+1]-1)) // after a removal, or an addition
				x, y := from, from-k
				for x < n && y < m && a[back*(n-1)+sign*x] == b[back*(m-1)+sign*y] {
					x, y = x+1, y+1
				}
				own[zero+k] = int32(x + 1)
				d.budget -= 1 + x - from
				// The same diagonal, as the other search sees it, if it has been there.
				if o, rounds := n-m-k, round-1+back; max(o, -o) <= rounds && (o+rounds)%2 == 0 && x+int(other[zero+o]) > n {
					return point(back, x, y)
				}
				over := max(0, x-n, y-m) // a path can step off the edge
				if x, y = x-over, y-over; x+y > best[back].x+best[back].y {
					best[back].x, best[back].y = x, y
				}
			}
		}
	}
	d.unsure = d.unsure || len(d.as)+len(d.bs)+3 >= longText
	if best[0].x+best[0].y > best[1].x+best[1].y {
		return best[0].x, best[0].y
	}
	return point(1, best[1].x, best[1].y)
}

// slide settles each run of changed lines that repeated lines leave free to move.
// It joins the runs it can reach, then rests at the lowest place where it faces a
// change in the other text, or failing that at the lowest of all.
func (d *diff) slide(t, other text) {
	faces := make([]bool, 1, len(other.changed)) // by the number of paired lines above
	for _, changed := range other.changed[:len(other.ids)] {
		if changed {
			faces[len(faces)-1] = true
		} else {
			faces = append(faces, false)
		}
	}
	var lo, hi, above int // the run is lines lo to hi, below that many paired lines
	grow := func() {
		for lo > 0 && t.changed[lo-1] {
			lo--
		}
		for t.changed[hi] {
			hi++
		}
	}
	move := func(by, gained, lost int) {
		t.changed[gained], t.changed[lost] = true, false
		lo, hi, above = lo+by, hi+by, above+by
		d.budget--
		grow()
	}
	for ; hi < len(t.ids); lo, hi, above = hi+1, hi+1, above+1 {
		grow()
		rest := hi
		for size := 0; size != hi-lo && d.budget >= 0; {
			size = hi - lo
			for lo > 0 && t.ids[lo-1] == t.ids[hi-1] {
				move(-1, lo-1, hi-1)
			}
			rest = hi
			for faced := faces[above]; hi < len(t.ids) && t.ids[lo] == t.ids[hi]; {
				move(1, hi, lo)
				if faces[above] || !faced {
					rest, faced = hi, faces[above]
				}
			}
		}
		for hi > rest && d.budget >= 0 {
			move(-1, lo-1, hi-1)
		}
	}
}
