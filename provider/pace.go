package provider

import "time"

const (
	// floodReads small reads within floodSpan are a flood: over 1,000 events a second.
	floodReads = 16
	floodSpan  = 16 * time.Millisecond
	floodPause = 4 * time.Millisecond
	smallRead  = 1 << 10

	maxEmptyPauses = 3
)

// A pacer reads a flood of events in batches. Waking up for each one costs many
// times what parsing it does, and nobody sees a delay of a few milliseconds. A
// slower stream is never held up.
type pacer struct {
	small int // reads since start
	start time.Time
	// before is the size of the read before a pause, until the next has been seen.
	before int
	// emptyPauses counts the pauses in a row that gathered nothing. Some bodies come in small
	// reads however long the pause.
	emptyPauses int
}

// pause waits, if that is worthwhile, before the read that follows one of n bytes.
func (p *pacer) pause(n int) {
	if p.before > 0 {
		p.emptyPauses++
		if n >= 2*p.before {
			p.emptyPauses = 0
		}
		p.before = 0
	}
	if p.emptyPauses == maxEmptyPauses || n == 0 || n >= smallRead {
		return
	}
	p.small++
	switch p.small {
	case 1:
		p.start = time.Now()
	case floodReads:
		p.small = 0
		if time.Since(p.start) < floodSpan {
			p.before = n
			time.Sleep(floodPause)
		}
	}
}
