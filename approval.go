package belay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/internal/text/clip"
)

// An Approval is a call that waits for someone to settle it. It is a record in
// the log: no process has to stay alive for it.
type Approval struct {
	// Tenant and Session are where to settle it. They are set by the methods named Waiting.
	Tenant  string `json:"tenant,omitempty"`
	Session string `json:"session,omitempty"`

	CallID string          `json:"call_id"`
	Tool   string          `json:"tool"`
	Args   json.RawMessage `json:"args"`
	Reason string          `json:"reason"`
	// Preview is the tool's own account of the call, such as a diff.
	Preview string `json:"preview,omitempty"`
	// Digest covers the tool, the arguments, the paths that they lead to and the
	// preview. If it has changed when the call is about to run, the call waits again.
	Digest string `json:"digest"`
	// Expires is when the call counts as denied.
	Expires time.Time `json:"expires,omitzero"`
	// Explicit asks for a person's own decision: a program that approves every call should pass it over.
	Explicit bool `json:"explicit,omitempty"`
	// Child is the child session that made the call, if one did.
	Child string `json:"child,omitempty"`
}

// Approve returns the decision that lets this very call run.
func (a Approval) Approve() Decision {
	return Decision{CallID: a.CallID, Digest: a.Digest, Approved: true}
}

// Deny returns the decision that refuses the call, with a reason for the model.
func (a Approval) Deny(reason string) Decision {
	return Decision{CallID: a.CallID, Digest: a.Digest, Reason: reason}
}

func (a Approval) expired(now time.Time) bool { return !a.Expires.IsZero() && !now.Before(a.Expires) }

// A Decision settles an [Approval]. It denies unless Approved is set.
type Decision struct {
	CallID string `json:"call_id"`
	// Digest, if set, must be that of the request. Copy it from the request that
	// was shown, in case the call has changed since.
	Digest   string `json:"digest"`
	Approved bool   `json:"approved"`
	// Always extends an approval to the tool, for the rest of the session, unless it is Explicit.
	Always bool `json:"always,omitempty"`
	// By says who decided. The default is the user of the session's [Caller]. It is
	// taken on trust, so do not fill it from a client's request.
	By string `json:"by"`
	// Reason, of at most 4,000 characters, goes to the model with a denial.
	Reason string `json:"reason,omitempty"`
}

func (d Decision) refusal() Result {
	text := "This call was denied and did not run."
	if d.Reason != "" {
		text += " The reason given: " + d.Reason
	}
	return Result{Code: CodeApprovalDenied, Text: text}
}

// Settle approves or denies a waiting call, once: a call that is not waiting
// gives [ErrSettled]. A run in progress takes the decision up by itself, also
// when it is made in the loop over that run's events. One that has ended as
// waiting needs [Session.Resume].
func (s *Session) Settle(ctx context.Context, d Decision) error {
	d.By = cmp.Or(d.By, s.caller.User)
	d.Reason = clip.Chars(validText(d.Reason), maxNoteChars)
	if err := checkLabel("the name of who decides", d.By); err != nil {
		return err
	}
	_, err := s.decide(ctx, d)
	return err
}

// decide stores a decision, and returns the one that stands. With ErrSettled that is an earlier one, if any.
func (s *Session) decide(ctx context.Context, d Decision) (*Decision, error) {
	j, err := s.readExisting(ctx)
	if err != nil {
		return nil, err
	}
	var overruled error
	for firstTry := true; ; firstTry = false {
		asked, err := j.state.round.settleable(d)
		if err != nil {
			earlier := j.state.round.approval(d.CallID)
			switch {
			case earlier == nil:
				return nil, s.wrap(err)
			case !firstTry && earlier.Child != "" && earlier.decision != nil:
				return earlier.decision, overruled // someone else has copied it from the child
			}
			return earlier.decision, s.wrap(err)
		}
		d.Digest, d.Always = asked.Digest, d.Always && !asked.Explicit
		if asked.Child != "" && firstTry {
			// The child's log decides. It may have a decision that never reached this one.
			forChild := d
			forChild.CallID = childsCallID(d.CallID)
			stands, err := s.sibling(asked.Child).decide(ctx, forChild)
			if stands == nil {
				return nil, err
			}
			if *stands != forChild {
				d.Approved, d.Always, d.By, d.Reason = stands.Approved, stands.Always, stands.By, stands.Reason
				overruled = err
			}
		}
		stored, err := j.appendIfCurrent(Event{Type: EventApprovalSettled, Turn: j.state.turn.id, Decision: &d})
		if err != nil {
			return nil, err
		}
		if stored {
			return &d, overruled
		}
	}
}

func (r *round) settleable(d Decision) (Approval, error) {
	var ids []string
	for _, a := range r.waiting(time.Now()) {
		switch {
		case a.CallID != d.CallID:
			ids = append(ids, a.CallID)
		case d.Digest != "" && d.Digest != a.Digest:
			return a, fmt.Errorf("%q: %w with those arguments: look at it again", d.CallID, ErrSettled)
		default:
			return a, nil
		}
	}
	return Approval{}, fmt.Errorf("%q: %w (waiting: %s)", d.CallID, ErrSettled, cmp.Or(strings.Join(ids, ", "), "none"))
}

// Waiting returns the calls that wait for approval.
func (s *Session) Waiting(ctx context.Context) ([]Approval, error) {
	j, err := s.readExisting(ctx)
	if err != nil {
		return nil, err
	}
	waiting := j.state.round.waiting(time.Now())
	for i := range waiting {
		waiting[i].Tenant, waiting[i].Session = s.key.Tenant, s.key.ID
	}
	return waiting, nil
}

// Waiting returns the calls that wait for approval in the sessions that f
// selects. A child's are listed under the session at the top.
func (a *Agent) Waiting(ctx context.Context, f Filter) ([]Approval, error) {
	var all []Approval
	f.TopLevel = f.Parent == ""
	// A run can be going on, or have been stopped, while someone is being asked. Every
	// change of status is to or from unfinished, so that is listed on both sides.
	seen := map[SessionKey]bool{}
	for _, f.Status = range []RunStatus{RunUnfinished, RunWaiting, RunInterrupted, RunFailed, RunUnfinished} {
		list, err := a.Sessions(ctx, f)
		if err != nil {
			return nil, err
		}
		for _, info := range list {
			if seen[info.SessionKey] {
				continue
			}
			seen[info.SessionKey] = true
			waiting, err := a.session(info).Waiting(ctx)
			if err != nil && !errors.Is(err, ErrNotFound) {
				return nil, err
			}
			all = append(all, waiting...)
		}
	}
	return all, nil
}

// Wait returns once no call waits for approval, each having been settled, by any
// process, or having expired.
func (s *Session) Wait(ctx context.Context) error {
	j, err := s.readExisting(ctx)
	for err == nil {
		waiting := j.state.round.waiting(time.Now())
		if len(waiting) == 0 {
			return nil
		}
		if err = s.awaitChange(ctx, j.state.seq, waiting[0].Expires); err == nil {
			_, err = j.catchUp("")
		}
	}
	return err
}

// awaitChange returns when the log has grown or, if it is set, at a time.
func (s *Session) awaitChange(ctx context.Context, after int64, until time.Time) error {
	bounded := ctx
	if !until.IsZero() {
		var cancel context.CancelFunc
		bounded, cancel = context.WithDeadline(ctx, until)
		defer cancel()
	}
	if _, err := s.store.Follow(bounded, s.key, after); err != nil && bounded.Err() == nil {
		return s.wrap(err)
	}
	return ctx.Err()
}

// A waitingError is [ErrWaiting] with what is waited for.
type waitingError struct {
	session string
	waiting []Approval
}

func (e *waitingError) Error() string {
	calls := make([]string, len(e.waiting))
	for i, a := range e.waiting {
		calls[i] = a.CallID + " (" + a.Tool + ")"
	}
	return fmt.Sprintf("session %q: %v: approve or deny %s, then resume", e.session, ErrWaiting, strings.Join(calls, ", "))
}

func (e *waitingError) Unwrap() error { return ErrWaiting }
