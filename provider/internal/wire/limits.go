package wire

import (
	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
)

// The limits of one reply. The agent checks the first two for any model, but only
// once it has the whole reply, which an endless one never is.
const (
	MaxCalls = 1024
	maxArgs  = 16 << 20
	maxText  = 32 << 20 // with the reasoning
	maxHeld  = 64 << 20 // calls, and whatever else a decoder keeps until the end
	// partCost is charged for each part, so that empty ones reach the limit too.
	partCost = 1 << 10
)

// A Meter measures a reply as it arrives. A decoder reports what it is about to keep,
// and keeps nothing more once a method has returned false.
type Meter struct {
	text, held, calls       int
	earlierArgs, latestArgs int
	exceeded                *fault.Failure
}

// Exceeded returns the failure for the first limit that was passed, or nil.
func (m *Meter) Exceeded() *fault.Failure { return m.exceeded }

// Limit fails the reply if n of something is more than limit. The message takes the limit.
func (m *Meter) Limit(n, limit int, message string) bool {
	if n > limit && m.exceeded == nil {
		m.exceeded = fault.New(belay.ProviderTemporary, message+". If it does so again, set a lower output limit or use another model.", limit)
	}
	return m.exceeded == nil
}

func (m *Meter) limitMiB(size, limit int, message string) bool {
	return m.Limit((size+1<<20-1)>>20, limit>>20, message)
}

// Hold counts bytes that are kept until the reply ends.
func (m *Meter) Hold(size int) bool {
	m.held += size
	return m.limitMiB(m.held, maxHeld, "the model's calls and the provider's data are over the limit of %d MiB for one reply")
}

// HoldPart counts a new block, item or part of size bytes.
func (m *Meter) HoldPart(size int) bool { return m.Hold(partCost + size) }

// CountCall counts a new call.
func (m *Meter) CountCall() bool {
	m.calls++
	m.earlierArgs, m.latestArgs = m.earlierArgs+m.latestArgs, 0
	return m.Limit(m.calls, MaxCalls, "the model made more calls at once than the limit of %d")
}

// CheckArgs checks the size that one call's arguments have reached.
func (m *Meter) CheckArgs(size int) bool {
	m.latestArgs = max(m.latestArgs, size)
	return m.limitMiB(size, maxArgs, "the model wrote a call whose arguments are over the limit of %d MiB")
}

func (m *Meter) holdText(size int) bool {
	m.text += size
	return m.limitMiB(m.text, maxText, "the model's text and reasoning are over the limit of %d MiB for one reply")
}
