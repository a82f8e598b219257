package belay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/internal/jsonx"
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

	scope *callScope
}

// A callScope is the part of a run that a tool or a hook can reach through its
// context.
type callScope struct {
	Call
	// run is nil in an Input hook. The rest is as it was when the call began, for
	// the sake of a handler that outlives its round.
	run         *run
	resultLimit int
	turn        string
	direct      bool

	children sync.Map // their ids
	lull     lull

	mu      sync.RWMutex
	running bool
}

type callKey struct{}

func scopeOf(ctx context.Context) *callScope {
	c, _ := ctx.Value(callKey{}).(*callScope)
	return c
}

var errNoCall = errors.New("the context is not that of a running tool call")

// whileRunning calls f only between the call's intent and its result, so that a
// handler that was given up on cannot write into what came after.
func (c *callScope) whileRunning(f func() error) error {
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

func (c *callScope) isRunning() bool { return c.whileRunning(func() error { return nil }) == nil }

func (c *callScope) setRunning(running bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = running
}

// CallFrom returns the call that ctx belongs to, in a tool or a hook. Elsewhere
// it returns the zero Call.
func CallFrom(ctx context.Context) Call {
	if c := scopeOf(ctx); c != nil {
		return c.Call
	}
	return Call{}
}

const (
	maxArtifactSize = 256 << 20
	maxEmitSize     = 1 << 20
)

// SaveArtifact keeps up to 256 MiB with the session, while the call runs. The tool
// lists what it returns in its [Result].
func (call Call) SaveArtifact(ctx context.Context, path string, r io.Reader) (Artifact, error) {
	c := call.scope
	if !c.isRunning() {
		return Artifact{}, errNoCall
	}
	s := c.run.session
	artifact, err := s.store.PutBlob(ctx, s.key, &artifactReader{r, maxArtifactSize})
	artifact.Path = path
	return artifact, err
}

type artifactReader struct {
	r    io.Reader
	left int64
}

func (a *artifactReader) Read(p []byte) (int, error) {
	n, err := a.r.Read(p)
	if a.left -= int64(n); a.left < 0 {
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
	case !t.isTools() || !isName(string(t)):
		return fmt.Errorf("event type %q must be a name with a dot in it, such as \"build.step\"", t)
	case data[0] != '{' || len(data) > maxEmitSize || !jsonx.Valid(data):
		return fmt.Errorf("the body of a %s event must be a JSON object of at most %d bytes", t, maxEmitSize)
	}
	data = jsonx.Without(data, func(name string, _ []byte) bool { return isHeaderField(name) || name == "call_id" })
	c := call.scope
	return c.whileRunning(func() error {
		id := fmt.Appendf(nil, `{"call_id":%s}`, jsonx.Quote(c.ID))
		return c.run.record(Event{Type: t, Data: jsonx.Merge(id, data)})
	})
}

// Emitted returns the events of a type that tools have stored with [Call.Emit] in the
// call's session, since it was last reset. That gives a tool, a hook or a policy
// state that lasts through a crash, and that no text can forge.
func (call Call) Emitted(t EventType) (events []Event) {
	if c := call.scope; c != nil && c.run != nil {
		c.run.log.view(func(s *state) { events = slices.Clip(s.emitted[t]) })
	}
	return events
}
