// Package timeline says which events of a log stand, given its rewinds.
package timeline

import "slices"

// A Rewind is the event At, after which the log goes on from the event To.
type Rewind struct {
	At int64 `json:"-"`
	To int64 `json:"to"`
}

// A Timeline is the events that stood at one point of a log.
type Timeline struct {
	end int64
	// gaps are the rewinds that stand, newest first.
	gaps []Rewind
}

// Until returns what stood just after the event end. The rewinds are in the log's order.
func Until(end int64, rewinds []Rewind) Timeline {
	t := Timeline{end: end}
	for _, r := range slices.Backward(rewinds) {
		if r.At <= end {
			t.gaps, end = append(t.gaps, r), r.To
		}
	}
	return t
}

// Has reports whether an event stands.
func (t Timeline) Has(seq int64) bool {
	return seq <= t.end && !slices.ContainsFunc(t.gaps, func(r Rewind) bool { return r.To < seq && seq < r.At })
}
