// Package loopguard detects a model that makes the same calls again and again, and
// gets the same results.
package loopguard

import "hash/maphash"

const (
	// WarnAt and StopAt are the values of [Detector.Repeats] at which a model is
	// warned, and at which its run is stopped.
	WarnAt = 3
	StopAt = 5

	longestCycle = 4 // in rounds
)

// A Call is what makes two tool calls the same. The result is part of it, so
// polling that makes progress is no loop.
type Call struct {
	Tool, Args, Code, Result, Attachments string
}

// A Detector remembers the last rounds of a turn. The zero value has seen none.
type Detector struct {
	recent []uint64 // a hash of each round
}

var seed = maphash.MakeSeed()

// Add notes a round. The order of its calls does not matter.
func (d *Detector) Add(round []Call) {
	var sum uint64
	for _, call := range round {
		sum += maphash.Comparable(seed, call)
	}
	d.recent = append(d.recent, sum)
	if len(d.recent) > longestCycle*StopAt {
		d.recent = d.recent[1:]
	}
}

// Repeats returns how many times in a row the last few rounds have happened.
func (d *Detector) Repeats() int {
	most := 0
	for period := 1; period <= longestCycle; period++ {
		same := 0
		for i := len(d.recent) - 1; i >= period && d.recent[i] == d.recent[i-period]; i-- {
			same++
		}
		most = max(most, 1+same/period)
	}
	return most
}
