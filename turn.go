package belay

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/belay/belay/internal/jsonx"
)

// A turnOver is how a turn ended. As an error, it tells drive to repeat that.
type turnOver struct {
	digest string
	after  int64
	result *Event // of the host's own call
	end    *Event
}

func (*turnOver) Error() string { return "the turn is over" }

var errNoModel = invalidInput("the agent has no model: set Config.Model")

// repeatTurn reports whether start has the key of an earlier turn, and if so,
// takes that turn up.
func (r *run) repeatTurn(start runStart) (bool, error) {
	over, ended := r.state.keyed[start.Key]
	present := start.Key != "" && start.Key == r.state.turn.start.Key
	switch {
	case present && start.Digest == r.state.turn.start.Digest:
		return true, r.resumeTurn()
	case !present && ended && start.Digest == over.digest:
		return true, over
	case present || ended:
		return true, r.session.wrap(fmt.Errorf("key %q: %w", start.Key, ErrMismatch))
	}
	return false, nil
}

// beginTurn stores the prompt with all that must precede it, in one append.
func (r *run) beginTurn(ctx context.Context, start runStart, in Input) error {
	if repeated, err := r.repeatTurn(start); repeated {
		return err
	}
	if r.config.Model == nil {
		return errNoModel
	}
	closing, err := r.log.makeWay("a new message came first")
	if err != nil {
		return err
	}
	configured, err := r.adopt(r.session.caller.Role)
	if err != nil {
		return err
	}
	if err := r.session.screenInput(ctx, &in); err != nil {
		return err
	}
	attachments, err := r.keepAll(ctx, in.Attachments)
	if err != nil {
		return err
	}

	stored := in.storedText()
	start.Language, start.Schema, start.Redacted = validText(in.Language), in.Schema, stored != in.Text
	prompt := Event{Type: EventMessage, Message: &Message{Role: RoleUser, Text: stored, Attachments: attachments}}
	if err := r.openTurn(closing, start, append(configured, prompt)...); err != nil {
		return err
	}
	if start.Redacted {
		r.state.history.reveal(start.prompt(in.Text))
	}
	return nil
}

func (r *run) beginCall(key, tool string, args json.RawMessage) error {
	if len(args) == 0 {
		args = json.RawMessage("{}")
	}
	if !jsonx.Valid(args) || len(args) > maxArgsSize {
		return invalidInput("the arguments must be JSON, of at most %d MiB", maxArgsSize>>20)
	}
	start := runStart{Key: key}
	if key != "" {
		start.Digest = digest(tool, string(jsonx.Canonical(args)))
	}
	if repeated, err := r.repeatTurn(start); repeated {
		return err
	}
	closing, err := r.log.makeWay("another call came first")
	if err == nil {
		_, err = r.adopt(r.session.caller.Role) // which the model is told of in its own next turn
	}
	if err != nil {
		return err
	}
	call := ToolCall{ID: newCallID(), Name: validText(tool), Args: jsonx.Compact([]byte(validText(string(args))))}
	request := dataEvent(EventCallRequested, newCallBody(call))
	request.Call = &call
	return r.openTurn(closing, start, request)
}

func (r *run) openTurn(closing []Event, start runStart, rest ...Event) error {
	if parent := r.state.parent; parent != r.session.parent && parent != "" {
		return invalidInput("session %q is a child of %q: send to that one, or to a fork of this", r.session.key.ID, parent)
	}
	start.Caller, start.Parent = r.session.caller, r.session.parent
	events := append([]Event{dataEvent(EventRunStarted, r.marked(start))}, rest...)
	events[0].Caller = new(start.Caller)
	return r.log.append(append(closing, inTurn(newID(16), events)...)...)
}

func (r *run) resumeTurn() error {
	t := &r.state.turn
	switch {
	case r.state.seq == 0:
		return r.session.wrap(ErrNotFound)
	case t.id == "":
		return invalidInput("session %q has no turn to resume: send it a prompt", r.session.key.ID)
	case t.end != nil && t.end.Outcome.Status == RunSuccess:
		return t.over(t.end)
	case t.start.Parent != "" && r.session.parent == "": // only its parent's tool knows what it was narrowed to
		return invalidInput("session %q is a child of %q: resume that one", r.session.key.ID, t.start.Parent)
	case r.config.Model == nil && !t.direct:
		return errNoModel
	}
	configured, err := r.adopt(t.start.Caller.Role)
	if err != nil {
		return err
	}
	r.repeat(t.result)
	return r.record(append([]Event{dataEvent(EventRunStarted, r.marked(runStart{Resumed: true}))}, configured...)...)
}

func (t *turn) over(end *Event) *turnOver { return &turnOver{t.start.Digest, t.after, t.result, end} }

// record appends events to the present turn.
func (r *run) record(events ...Event) error { return r.log.append(inTurn(r.state.turn.id, events)...) }

func inTurn(id string, events []Event) []Event {
	for i := range events {
		events[i].Turn = id
	}
	return events
}

// adopt takes up what the agent now offers a role, and returns the event that
// says so, if a model would see a difference.
func (r *run) adopt(role string) ([]Event, error) {
	r.latest = r.session.agent.edition.Load()
	o, err := r.latest.offerFor(role)
	if err != nil {
		return nil, err
	}
	r.log.view(func(*state) { r.offer, r.route = o, route{} })
	if r.terms != nil && r.terms.Queue {
		return nil, nil // the process that runs the turn has the setup that counts
	}
	if before := r.state.setup; o.config.Model == nil || o.setup.sameModel(before) && o.setup.Digest == before.Digest {
		return nil, nil
	}
	return []Event{dataEvent(EventConfigured, o.setup)}, nil
}

// takeUpdate adopts a change that was made during the run.
func (r *run) takeUpdate() error {
	configured, err := r.adopt(r.state.turn.start.Caller.Role)
	switch {
	case err == nil && r.config.Model == nil:
		return errNoModel
	case len(configured) > 0:
		return r.record(configured...)
	}
	return err
}

// makeWay returns the events that close the last turn's open calls, unless that
// would throw away one that someone is being asked about.
func (j *journal) makeWay(why string) ([]Event, error) {
	if waiting := j.state.round.waiting(time.Now()); len(waiting) > 0 {
		return nil, &waitingError{j.session.key.ID, waiting}
	}
	return inTurn(j.state.turn.id, j.state.round.abandon(why)), nil
}

// closeTurn returns the events that end an unfinished turn and run nothing.
func (s *state) closeTurn(why string) []Event {
	events := s.round.abandon(why)
	if s.turn.unfinished() {
		events = append(events, s.abandoned(why))
	}
	return inTurn(s.turn.id, events)
}

func (t *turn) unfinished() bool {
	return t.id != "" && (t.end == nil || t.end.Outcome.Status == RunWaiting)
}

func (s *state) abandoned(why string) Event {
	return Event{Type: EventRunFinished, Turn: s.turn.id, Outcome: s.outcome(&Error{Code: ControlInterrupted, Reason: why})}
}
