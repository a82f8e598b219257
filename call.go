package belay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/scope"
)

// A Caller is whom a turn works for. It is stored with the turn, so tools and
// hooks see the same caller whoever resumes it.
type Caller struct {
	// Tenant is part of the key of every session and blob.
	Tenant   string            `json:"tenant,omitempty"`
	User     string            `json:"user,omitempty"`
	Role     string            `json:"role,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// A Call is a tool call as the gate knows it.
type Call struct {
	// Agent is the agent that is running, with only what the caller's role is
	// offered. Derive from it to delegate without widening anything.
	Agent   *Agent
	Session string
	Caller  Caller
	// Turn is the id of the turn, once there is one.
	Turn string

	// History reports that an Input or Text hook is shown no new prompt or reply, but other
	// text for the log. A hook that masks should treat it alike, and one that adds should not.
	History bool

	// The rest is zero in the Input and Text hooks, and partly so in Call hooks.

	ToolCall
	Tool *Tool
	// IdempotencyKey is unique to this call, and the same after every resume.
	// A model that tries again makes a new call, so money needs a key from its domain.
	IdempotencyKey string
	// Access is what the tool declared, and so what policy judged. A handler that
	// uses these very paths cannot be led elsewhere by a link made in between.
	Access Access
	// Timeout is the deadline that the call gets.
	Timeout time.Duration
	// ResultLimit is the size at which a result's text is cut, so that a tool can page its own. It is negative if there is none.
	ResultLimit int
	// Direct reports that the program asked for the call, as a [Check] or with
	// [Session.CallTool], and not a model.
	Direct bool

	active *activeCall
}

// An activeCall is the part of a run that a tool or a hook can reach through its
// context.
type activeCall struct {
	Call
	// run is nil in an Input hook. The rest is as it was when the call began, for
	// the sake of a handler that outlives its round.
	run     *run
	log     func() *journal
	changed bool // by a hook
	changes *Changes

	children sync.Map // the *sendCounter of each, by its id
	// keySuffix is the sendCounter suffix for the session's own children.
	keySuffix     string
	childFailures sync.Map // a set of *Error
	pauses        pauseGroup

	mu      sync.RWMutex
	running bool
}

type callKey struct{}

func activeCallOf(ctx context.Context) *activeCall {
	c, _ := ctx.Value(callKey{}).(*activeCall)
	return c
}

func (c *activeCall) context(ctx context.Context) context.Context {
	return context.WithValue(ctx, callKey{}, c)
}

// checkBudget holds a child to the budget of each run that is waiting for it.
func (c *activeCall) checkBudget() (failure *Error) {
	for ; c.isRunning() && failure == nil; c = c.run.parent {
		c.run.log.view(func(s *state) { failure = c.run.config.Budget.check(s.turn.usage) })
	}
	return failure
}

var errNoCall = errors.New("the context is not that of a running tool call")

// whileRunning calls f only between the call's intent and its result, so that a
// handler that was given up on cannot write into what came after.
func (c *activeCall) whileRunning(f func() error) error {
	if c == nil {
		return errNoCall
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if !c.running {
		return errNoCall
	}
	return f()
}

func (c *activeCall) isRunning() bool { return c.whileRunning(func() error { return nil }) == nil }

func (c *activeCall) setRunning(running bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = running
}

// CallFrom returns the call that ctx belongs to, in a tool or a hook. Elsewhere
// it returns the zero Call.
func CallFrom(ctx context.Context) Call {
	if c := activeCallOf(ctx); c != nil {
		return c.Call
	}
	return Call{}
}

// RunValue returns the value that the run of ctx has for key, and calls open to make
// it on first use. If the value is an [io.Closer], it is closed when the run ends. Tools
// share a connection or a warm process this way. As with [context.WithValue], the key
// should be of an unexported type.
//
// A child has its own values, and so have a resumed turn and each [Check], before which all
// are closed: see [Call.Emitted] for state that lasts.
func RunValue[T any](ctx context.Context, key any, open func() (T, error)) (T, error) {
	return scope.Value(ctx, key, open)
}

const (
	maxArtifactSize = 256 << 20
	maxEmitSize     = 1 << 20
)

// SaveArtifact keeps up to 256 MiB with the session, while the call runs. The tool
// lists what it returns in its [Result]. Secrets in text are masked, and binary data
// that holds one is refused: see [SecretSource].
func (call Call) SaveArtifact(ctx context.Context, path string, r io.Reader) (Artifact, error) {
	c := call.active
	if !c.isRunning() {
		return Artifact{}, errNoCall
	}
	s := c.run.session
	artifact, err := s.store.PutBlob(ctx, s.key, &artifactReader{s.masker(ctx).Reader(r), maxArtifactSize})
	artifact.Path = path
	return artifact, err
}

type artifactReader struct {
	r    io.Reader
	left int64
}

func (a *artifactReader) Read(p []byte) (int, error) {
	n, err := a.r.Read(p)
	a.left -= int64(n)
	if a.left < 0 {
		return 0, fmt.Errorf("an artifact can have at most %d MiB", maxArtifactSize>>20)
	}
	return n, err
}

// Emit stores an event of a tool's own, such as its progress, while the call
// runs. The type has a dot in it ("build.step"), which none of the loop's has.
// Body is sent as a JSON object of at most 1 MiB, to which Emit adds call_id. The
// model does not see it. If it refers to saved artifacts, list them in a member
// "blobs", so that a fork or an export takes them along.
func (call Call) Emit(t EventType, body any) error {
	data, err := jsonx.Marshal(body)
	switch {
	case err != nil:
		return err
	case !t.isEmitted() || !isName(string(t)):
		return fmt.Errorf("event type %q must be a name with a dot in it, such as \"build.step\"", t)
	case data[0] != '{' || len(data) > maxEmitSize || !jsonx.Valid(data):
		return fmt.Errorf("the body of a %s event must be a JSON object of at most %d bytes", t, maxEmitSize)
	}
	data = jsonx.Without(data, func(name string, _ []byte) bool { return isHeaderField(name) || name == "call_id" })
	c := call.active
	return c.whileRunning(func() error {
		id := fmt.Appendf(nil, `{"call_id":%s}`, jsonx.Quote(c.ID))
		return c.run.record(Event{Type: t, Data: jsonx.Merge(id, c.run.session.lastMasker().MaskJSON(data))})
	})
}

// Emitted returns the events of a type that tools have stored with [Call.Emit] in the
// call's session, since it was last reset. That gives a tool, a hook or a policy
// state that lasts through a crash, and that no text can forge.
func (call Call) Emitted(t EventType) (events []Event) {
	if c := call.active; c != nil {
		c.log().view(func(s *state) { events = slices.Clip(s.emitted[t]) })
	}
	return events
}

// Parent returns the call that runs this one's session as its child, or else the zero Call.
func (call Call) Parent() Call {
	if c := call.active; c != nil && c.run != nil && c.run.parent != nil {
		return c.run.parent.Call
	}
	return Call{}
}

// childSeparator joins the parts of the id of an approval that a child waits for:
// the parent's call, a tag for the child, and the child's call. No call's own id has it.
const childSeparator = "/"

// Child returns a session of a that belongs to the tool call of ctx, which tells
// its children apart by name. A child lives in the parent's store, runs for the
// parent's caller, counts against the parent's budget, and is deleted with it.
// Any other session that a tool runs is independent of the tool's own.
//
// The same call gets the same children after a crash. What it sends them again,
// in the same order, is repeated from their logs or goes on where it stopped, so
// such a tool should be Repeatable. If it is, and returns the [ErrWaiting] of a
// child, or those of several joined, the parent waits too, and lists their
// approvals as its own. If it returns a child's failure to [Session.CallTool], where no
// model can act on it, the parent's run fails too, and a resume goes on with the child.
//
// A name that starts with a slash is the session's rather than the call's, so a
// later call gets that child too.
func (a *Agent) Child(ctx context.Context, name string) *Session {
	c := activeCallOf(ctx)
	if c == nil || c.IdempotencyKey == "" {
		return &Session{agent: a, err: errNoCall}
	}
	owner, sends := c.IdempotencyKey, new(sendCounter)
	if strings.HasPrefix(name, "/") {
		owner, sends.suffix = c.Session, c.keySuffix
	}
	child := c.run.session.sibling("child-" + digest(owner, name)[:20]).As(c.Caller)
	counter, _ := c.children.LoadOrStore(child.key.ID, sends)
	child.agent, child.parent, child.call, child.sends = a, c.Session, c, counter.(*sendCounter)
	child.forced = c.run.session.forced || c.run.runner != nil && c.run.runner.Force
	return child
}

// A sendCounter gives a key to each thing that a call sends a child, so that the call
// repeats nothing when it is made again.
type sendCounter struct {
	sent atomic.Int64
	// suffix tells apart the calls that share a child.
	suffix string
}

// nextKey returns no key for a session that is not a child.
func (c *sendCounter) nextKey() string {
	if c == nil {
		return ""
	}
	return fmt.Sprint("send-", c.sent.Add(1), c.suffix)
}

// childFailure returns the failure of a child's run, if err wraps or quotes that.
func (c *activeCall) childFailure(err error) *Error {
	_, hasCode := errors.AsType[Code](err)
	if err == nil || hasCode {
		return nil
	}
	for key := range c.childFailures.Range {
		failure := key.(*Error)
		if errors.Is(err, failure) || strings.Contains(err.Error(), failure.Error()) {
			return failure
		}
	}
	return nil
}

// park returns the events that make a call wait, if err says that its children do.
func (c *activeCall) park(err error) []Event {
	var events []Event
	for _, child := range waitingIn(err) {
		if _, own := c.children.Load(child.session); !own {
			continue
		}
		tag := child.session[len(child.session)-8:]
		for _, a := range child.waiting {
			a.CallID, a.Child = strings.Join([]string{c.ID, tag, a.CallID}, childSeparator), child.session
			events = append(events, Event{Type: EventApprovalRequested, Approval: &a})
		}
	}
	if events == nil {
		return nil
	}
	return append([]Event{{Type: EventToolParked, Call: &ToolCall{ID: c.ID, Name: c.Name}}}, events...)
}

// childsCallID undoes what park did to an id.
func childsCallID(id string) string {
	parts := strings.SplitN(id, childSeparator, 3)
	return parts[len(parts)-1]
}

// waitingIn is errors.As for every match in an error's tree.
func waitingIn(err error) (all []*waitingError) {
	switch err := err.(type) { //nolint:errorlint // this is the walk
	case *waitingError:
		return []*waitingError{err}
	case interface{ Unwrap() error }:
		return waitingIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			all = append(all, waitingIn(inner)...)
		}
	}
	return all
}

// charge counts usage against every run that this one is a tool call of.
func (r *run) charge(usage Usage) {
	if parent := r.parent; parent != nil && usage != (Usage{}) {
		// A parent that has given up on the call, or cannot store, has stopped counting.
		_ = parent.whileRunning(func() error {
			parent.run.charge(usage)
			return parent.run.record(Event{Type: EventChildUsage, Usage: &usage})
		})
	}
}
