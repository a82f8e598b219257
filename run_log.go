package belay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"
)

// A journal is one writer's view of a log: the state so far, and the only way to
// add to it. Each append names the place that it expects, so whatever others have
// appended (an approval, an interrupt) is found then, at no extra cost.
type journal struct {
	session *Session
	// ctx is never cancelled: what has happened must be recorded.
	ctx   context.Context
	claim Claim // zero for a writer who is not the driver
	// seen, if set, is told of each new event, under mu.
	seen func(Event)
	// owner is the user to list a new session under, if its caller has none.
	owner string

	mu      sync.Mutex
	state   *state
	writer  string
	appends int
	closed  bool
}

var errNotStored = errors.New("could not be stored")

// read returns a journal without the claim.
func (s *Session) read(ctx context.Context) (*journal, error) {
	if s.err != nil {
		return nil, s.err
	}
	j := &journal{session: s, ctx: ctx, state: newState(), writer: newID(10)}
	_, err := j.catchUp("")
	j.ctx = context.WithoutCancel(ctx)
	return j, err
}

// readExisting is read for a session that must have events.
func (s *Session) readExisting(ctx context.Context) (*journal, error) {
	j, err := s.read(ctx)
	if err == nil && j.state.seq == 0 {
		return nil, s.wrap(ErrNotFound)
	}
	return j, err
}

// claim returns the driver's journal, which must be closed.
func (s *Session) claim(ctx context.Context, force bool) (*journal, error) {
	if s.err != nil {
		return nil, s.err
	}
	claim, err := s.takeClaim(ctx, force)
	if err != nil {
		return nil, s.wrap(err)
	}
	j, err := s.read(ctx)
	if err != nil {
		claim.Release()
		return nil, err
	}
	j.claim = claim
	return j, nil
}

func (s *Session) takeClaim(ctx context.Context, force bool) (Claim, error) {
	if s.held != nil {
		return *s.held, nil
	}
	return s.store.Claim(ctx, s.key, force)
}

func (j *journal) close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closed = true
	if j.claim.Release == nil {
		return
	}
	defer j.claim.Release()
	// The claim made a session that nothing came of. Read once more, in case an
	// append that seemed to fail did not.
	if j.state.seq == 0 {
		if _, err := j.catchUp(""); err == nil && j.state.seq == 0 {
			_ = j.session.store.Delete(j.ctx, j.session.key) // an empty session is never listed
		}
	}
}

// view calls f while no append can change the state.
func (j *journal) view(f func(*state)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f(j.state)
}

// append stores events as one, after whatever others have appended.
func (j *journal) append(events ...Event) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for {
		stored, err := j.write(events)
		if stored || err != nil {
			return err
		}
	}
}

// appendIfCurrent is append for events that others' might have made wrong. If
// there are any, it reads them and stores nothing.
func (j *journal) appendIfCurrent(events ...Event) (stored bool, _ error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.write(events)
}

func (j *journal) write(events []Event) (stored bool, _ error) {
	if len(events) == 0 {
		return true, nil
	}
	s := j.session
	if j.closed {
		return false, s.wrap(ErrFenced)
	}
	j.appends++
	id, last := j.writer+"."+strconv.Itoa(j.appends), j.state.seq
	events = slices.Clone(events)
	for i := range events {
		events[i].Seq = last + int64(i) + 1
	}
	records, err := s.encode(id, events)
	if err != nil {
		return false, err
	}
	_, err = s.store.Append(j.ctx, s.key, Batch{Epoch: j.claim.Epoch, Records: records, Summary: j.summarise(events)})
	if errors.Is(err, ErrFenced) || errors.Is(err, ErrNotFound) {
		return false, s.wrap(err)
	}
	if err != nil {
		// Someone else got in first, or the commit is in doubt. The log knows.
		landed, readErr := j.catchUp(id)
		switch {
		case landed:
			s.agent.publish(events...)
			return true, readErr
		case readErr == nil && errors.Is(err, ErrConflict) && j.state.seq > last:
			return false, nil
		}
		return false, fmt.Errorf("session %q %w: %w", s.key.ID, errNotStored, err)
	}
	s.agent.publish(events...)
	for _, e := range events {
		if err := j.accept(e); err != nil {
			return true, err
		}
	}
	return true, nil
}

// closeOpenCalls returns the events that close the last turn's open calls, unless that
// would throw away one that someone is being asked about.
func (j *journal) closeOpenCalls(why string) ([]Event, error) {
	if waiting := j.state.round.waiting(time.Now()); len(waiting) > 0 {
		return nil, &waitingError{j.session.key.ID, waiting}
	}
	return inTurn(j.state.turn.id, j.state.round.abandon(why)), nil
}

// summarise returns what events change in a list of sessions.
func (j *journal) summarise(events []Event) Summary {
	var sum Summary
	var ofCall string // the title until there is a prompt
	if j.state.seq == 0 {
		sum.User, sum.Parent = cmp.Or(j.session.caller.User, j.owner), j.session.parent
	}
	for _, e := range events {
		switch e.Type {
		case EventRunStarted:
			sum.Status = RunUnfinished
		case EventApprovalSettled:
			if len(j.state.round.waiting(e.Time)) <= 1 {
				sum.Status = RunUnfinished
			}
		case EventRunFinished:
			sum.Status = e.Outcome.Status
		case EventRewound:
			sum.Status = j.state.lastStatus()
		case EventMessage:
			if e.Message.Role == RoleUser && !j.state.titled && sum.Title == "" {
				sum.Title = title(e.Message.Text)
			}
		case EventCallRequested:
			if j.state.seq == 0 && ofCall == "" {
				ofCall = callTitle(*e.Call)
			}
		}
	}
	sum.Title = cmp.Or(sum.Title, ofCall)
	return sum
}

// callTitle is the tool and its first argument, which tends to say what it works on.
func callTitle(call ToolCall) string {
	decoder := json.NewDecoder(bytes.NewReader(call.Args))
	var token json.Token
	for range 3 { // the brace, the name and the value
		token, _ = decoder.Token()
	}
	subject, _ := token.(string)
	return title(call.Name + " " + subject)
}

// catchUp folds the records that the state lacks, and reports whether the named
// append is among them.
func (j *journal) catchUp(id string) (landed bool, err error) {
	s, rewound := j.session, false
	for record, err := range s.store.Read(j.ctx, s.key, j.state.seq) {
		if err != nil {
			return landed, s.wrap(err)
		}
		landed, rewound = landed || record.Append == id, rewound || record.Type == EventRewound
		if rewound {
			continue
		}
		e, err := decodeRecord(s.key, record)
		if err == nil {
			err = j.accept(e)
		}
		if err != nil {
			return false, err
		}
	}
	if !rewound {
		return landed, nil
	}
	// A fold cannot go back, so it starts again.
	state, err := s.stateAt(j.ctx, math.MaxInt64)
	if err == nil {
		*j.state = *state
	}
	return landed, err
}

func (j *journal) accept(e Event) error {
	err := j.state.apply(e)
	if err == nil && j.seen != nil {
		j.seen(e)
	}
	return err
}

// encode stamps events with their session and time, and returns their records.
func (s *Session) encode(id string, events []Event) ([]Record, error) {
	now := time.Now().UTC().Truncate(time.Microsecond)
	records := make([]Record, len(events))
	for i := range events {
		e := &events[i]
		e.Tenant, e.Session = s.key.Tenant, s.key.ID
		if e.Time.IsZero() {
			e.Time = now
		}
		data, err := e.encodeBody()
		if err != nil {
			return nil, fmt.Errorf("a %s event cannot be stored: %w", e.Type, err)
		}
		records[i] = Record{Seq: e.Seq, Time: e.Time, Type: e.Type, Turn: e.Turn, Append: id, Data: data}
	}
	return records, nil
}

// post appends an event that depends on nothing in the log, without the claim.
func (s *Session) post(ctx context.Context, e Event) error {
	if s.err != nil {
		return s.err
	}
	events := []Event{e}
	records, err := s.encode(newID(10), events)
	if err != nil {
		return err
	}
	events[0].Seq, err = s.store.Append(ctx, s.key, Batch{Records: records})
	if err != nil {
		return s.wrap(err)
	}
	s.agent.publish(events...)
	return nil
}

// newID returns n random lower-case letters and digits, each worth five bits.
func newID(n int) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyz234567"
	id := make([]byte, n)
	_, _ = rand.Read(id) // never fails
	for i, b := range id {
		id[i] = alphabet[b%32]
	}
	return string(id)
}

// quietPeriod is how long a run appends nothing before its watcher looks.
const quietPeriod = 500 * time.Millisecond

// A watcher looks out for an interrupt while a run appends nothing, which is how
// the run would otherwise find one. A busy run has no goroutine for it.
type watcher struct {
	session   *Session
	interrupt func()
	cancel    context.CancelFunc
	looking   sync.WaitGroup

	mu    sync.Mutex
	timer *time.Timer
	seq   int64 // the last that was seen
}

func (s *Session) watch(ctx context.Context, seq int64, interrupt func()) *watcher {
	w := &watcher{session: s, interrupt: interrupt, seq: seq}
	ctx, w.cancel = context.WithCancel(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(quietPeriod, func() { w.look(ctx) })
	return w
}

// heard starts the quiet period anew.
func (w *watcher) heard(seq int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.seq = max(w.seq, seq)
		w.timer.Reset(quietPeriod)
	}
}

// look waits for the log to grow, and reads what is new.
func (w *watcher) look(ctx context.Context) {
	w.mu.Lock()
	seq, closed := w.seq, w.timer == nil
	if !closed {
		w.looking.Add(1)
		defer w.looking.Done()
	}
	w.mu.Unlock()
	if closed {
		return
	}
	store, key := w.session.store, w.session.key
	if _, err := store.Follow(ctx, key, seq); err == nil {
		for record, err := range store.Read(ctx, key, seq) {
			if err != nil {
				break // and look again after the next period
			}
			seq = max(seq, record.Seq)
			if record.Type == EventInterruptRequested {
				w.interrupt()
			}
		}
	}
	w.heard(seq)
}

func (w *watcher) close() {
	w.mu.Lock()
	w.timer.Stop()
	w.timer = nil
	w.mu.Unlock()
	w.cancel()
	w.looking.Wait()
}
