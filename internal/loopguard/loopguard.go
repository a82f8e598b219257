// Package loopguard detects a model that makes the same calls again and again, and
// gets the same results.
package loopguard

import (
	"hash/maphash"
	"time"
)

const (
	// WarnAt is the value of [Detector.Repeats] at which a model is warned.
	WarnAt = 3
	// StopAt is the value at which its run is stopped.
	StopAt = 5

	// MaxWait is how long the same rounds may go on waiting before they count as a loop.
	MaxWait = 30 * time.Minute

	longestCycle = 4 // in rounds
)

// A Call is what makes two tool calls the same. The result is part of it, so
// polling that makes progress is no loop.
type Call struct {
	Tool, Args, Code, Result, Attachments string
}

// A Detector remembers the last rounds of a turn. The zero value has seen none.
type Detector struct {
	all     rounds
	counted rounds        // since the last that waited
	waited  time.Duration // by the rounds that are being repeated
}

// rounds holds a hash of each.
type rounds []uint64

var seed = maphash.MakeSeed()

// Add notes a round, and how long it waited on purpose. The order of its calls does not matter.
func (d *Detector) Add(round []Call, waited time.Duration) {
	var sum uint64
	for _, call := range round {
		sum += maphash.Comparable(seed, call)
	}
	d.all.add(sum)
	if d.all.repeats() == 1 {
		d.waited = 0
	}
	d.waited += waited
	if waited > 0 && d.waited <= MaxWait {
		d.counted = nil
	}
	d.counted.add(sum)
}

func (r *rounds) add(hash uint64) {
	*r = append(*r, hash)
	if len(*r) > longestCycle*StopAt {
		*r = (*r)[1:]
	}
}

// Repeats returns how many times in a row the last few rounds have happened.
func (d *Detector) Repeats() int { return d.counted.repeats() }

func (r rounds) repeats() int {
	most := 0
	for period := 1; period <= longestCycle; period++ {
		same := 0
		for i := len(r) - 1; i >= period && r[i] == r[i-period]; i-- {
			same++
		}
		most = max(most, 1+same/period)
	}
	return most
}
