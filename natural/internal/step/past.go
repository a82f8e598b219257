package step

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.starlark.net/starlark"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/natural/internal/value"
)

// The events that a durable step adds to its log.
const (
	eventApplied  belay.EventType = "natural.applied"
	eventFunction belay.EventType = "natural.function"
)

// applied records that a call took effect. The tool's result cannot show that, since
// hooks may change or withhold it.
type applied struct {
	CallID string `json:"call_id,omitempty"`
	// Digest is that of the call's [effect].
	Digest string `json:"digest"`
}

// A function records the state of one call of a Go function.
type function struct {
	Site  string `json:"site"`
	Name  string `json:"name"`
	State string `json:"state"`
	// Args is a digest.
	Args  string `json:"args"`
	Error string `json:"error,omitempty"`
	// A long value is kept as a blob.
	Value []byte           `json:"value,omitempty"`
	Blobs []belay.Artifact `json:"blobs,omitempty"`
}

// The states of a function.
const (
	started  = "started"
	waiting  = "waiting"
	returned = "returned"
	failed   = "failed"
)

const maxInlineValue = 64 << 10

// past is what the step's log says so far.
type past struct {
	session *belay.Session
	turns   int
	// spent is the usage of the last turn.
	spent     belay.Usage
	succeeded bool
	// legacyKey is the step's key, if the first release began the log.
	legacyKey string
	functions map[string]function
}

// Mismatch returns the error for a log that was made by another program or input.
func Mismatch(what string) error { return &mismatch{what} }

type mismatch struct{ what string }

func (m *mismatch) Error() string { return "the log does not match: " + m.what }

func (*mismatch) Unwrap() error { return belay.ErrMismatch }

// rebuild applies the calls that the log has an outcome for.
func (r *Run) rebuild(ctx context.Context, session *belay.Session, key string) error {
	r.past = past{session: session, functions: map[string]function{}}
	events, err := Stored(ctx, session, r.Lock)
	if err != nil {
		return err
	}
	calls, digests := map[string]*belay.ToolCall{}, map[string]string{}
	for _, e := range events {
		switch e.Type {
		case belay.EventRunStarted:
			if stored, opens := TurnKey(e); opens {
				err = r.checkKey(stored, key)
				r.past.turns, r.past.spent = r.past.turns+1, belay.Usage{}
			}
		case belay.EventToolStarted:
			calls[e.Call.ID] = e.Call
			delete(digests, e.Call.ID)
		case eventApplied:
			var a applied
			err = json.Unmarshal(e.Data, &a)
			digests[a.CallID] = a.Digest
		case eventFunction:
			var f function
			err = json.Unmarshal(e.Data, &f)
			r.past.functions[f.Site] = f
		case belay.EventToolResult:
			if want := digests[e.Call.ID]; want != "" && calls[e.Call.ID] != nil {
				err = r.reapply(ctx, calls[e.Call.ID], want)
			}
		case belay.EventRunFinished:
			r.past.succeeded = e.Outcome.Status == belay.RunSuccess
		}
		if err != nil {
			return err
		}
		if e.Usage != nil {
			r.past.spent.Add(*e.Usage)
		}
		r.follow(e, true)
	}
	return nil
}

// checkKey fails unless a stored turn belongs to the step that has key.
func (r *Run) checkKey(stored, key string) error {
	if strings.HasPrefix(stored, key) {
		return nil
	}
	if r.past.turns == 0 { // no call has changed a variable yet
		b, err := r.brief()
		if err != nil {
			return err
		}
		r.past.legacyKey = b.legacyKey()
	}
	if r.past.legacyKey != "" && strings.HasPrefix(stored, r.past.legacyKey) {
		return nil
	}
	return Mismatch("this step had another text or other values, or something else ran in its place")
}

// TurnKey returns the key of the turn that an event opens, if it opens one.
func TurnKey(e belay.Event) (key string, opens bool) {
	var start struct {
		Key     string
		Resumed bool
	}
	opens = e.Type == belay.EventRunStarted && json.Unmarshal(e.Data, &start) == nil && !start.Resumed
	return start.Key, opens
}

func (r *Run) reapply(ctx context.Context, stored *belay.ToolCall, want string) error {
	c := &call{Run: r, ctx: ctx, id: stored.ID, replaying: true}
	done, err := c.apply(stored.Name, stored.Args)
	switch {
	case r.halted != nil:
		return r.halted
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return Mismatch(fmt.Sprintf("%s %s now fails: %v", stored.Name, clip.Line(string(stored.Args), 200), err))
	case want != done.digest() && want != done.legacyDigest():
		return Mismatch(fmt.Sprintf("%s %s now gives another result", stored.Name, clip.Line(string(stored.Args), 200)))
	}
	return nil
}

// callOnce calls a Go function, unless the log says that it has been called.
func (c *call) callOnce(site Site, fn starlark.Callable, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	if !c.Durable {
		return c.Call(c.ctx, site, fn, args, kwargs)
	}
	f := function{Site: site.ID, Name: fn.Name(), State: started, Args: Digest(value.Encode(args))}
	before, known := c.past.functions[site.ID]
	switch {
	case known && (before.Name != f.Name || before.Args != f.Args), !known && c.replaying:
		return nil, Mismatch(f.Name + " is not called as it was")
	case known && before.State != waiting:
		return c.loggedResult(before)
	}
	if err := c.record(f); err != nil {
		return nil, err
	}
	v, err := c.Call(c.ctx, site, fn, args, kwargs)
	switch {
	case errors.Is(err, belay.ErrWaiting):
		f.State = waiting
	case err != nil && c.ctx.Err() != nil:
		return nil, err
	case err != nil:
		f.State, f.Error = failed, clip.Chars(err.Error(), maxMessage)
	default:
		f.State, f.Value = returned, value.Encode(v)
	}
	return v, errors.Join(err, c.record(f))
}

func (c *call) record(f function) (err error) {
	c.past.functions[f.Site] = f // a call that parks can be taken up within this run
	c.unlocked(func() {
		if len(f.Value) > maxInlineValue {
			var blob belay.Artifact
			blob, err = belay.CallFrom(c.ctx).SaveArtifact(context.WithoutCancel(c.ctx), "", bytes.NewReader(f.Value))
			f.Value, f.Blobs = nil, []belay.Artifact{blob}
		}
		if err == nil {
			err = belay.CallFrom(c.ctx).Emit(eventFunction, f)
		}
	})
	return err
}

func (c *call) loggedResult(f function) (starlark.Value, error) {
	switch {
	case f.State == started:
		return nil, fmt.Errorf("%s was interrupted, and may have done some or all of its work: check its effects before you call it again", f.Name)
	case f.State == failed:
		return nil, errors.New(f.Error)
	case len(f.Blobs) > 0:
		var err error
		if f.Value, err = ReadBlob(c.ctx, c.past.session, f.Blobs[0].SHA256); err != nil {
			return nil, err
		}
	}
	return value.Decode(f.Value)
}

// ReadBlob returns one of a session's blobs.
func ReadBlob(ctx context.Context, session *belay.Session, sha256 string) ([]byte, error) {
	blob, err := session.Open(ctx, sha256)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(blob)
}
