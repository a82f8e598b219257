package config

import "github.com/belay/belay"

// Approve says what becomes of the calls that policy asks about.
type Approve string

// The values of --approve.
const (
	ApproveAsk  Approve = "ask"
	ApproveAll  Approve = "all"
	ApproveNone Approve = "none"
)

// Decide returns the decision of --approve on a call, for every front end. It
// reports false where a person must be asked.
func (mode Approve) Decide(a belay.Approval) (belay.Decision, bool) {
	d := belay.Decision{CallID: a.CallID, Digest: a.Digest, By: "--approve " + string(mode)}
	switch mode {
	case ApproveAll:
		if a.Explicit {
			return belay.Decision{}, false
		}
		d.Approved = true
	case ApproveNone:
		d.Reason = "no call that needs approval is allowed"
	default:
		return belay.Decision{}, false
	}
	return d, true
}
