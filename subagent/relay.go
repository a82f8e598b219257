package subagent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/scope"
)

// A Lifetime says who can receive a shared file, and for how long.
type Lifetime string

// The lifetimes. No file outlives the session that shared it.
const (
	// LifetimeTurn files can be received in the turn that shared them.
	LifetimeTurn Lifetime = "turn"
	// LifetimeSession files can be received in that session, until it is reset.
	LifetimeSession Lifetime = "session"
	// LifetimeKeep files can be received in any session of the same tenant and user.
	LifetimeKeep Lifetime = "keep"
)

// A File is something to [Share].
type File struct {
	// Path is its name: relative, with forward slashes.
	Path string
	Data []byte
}

const (
	eventShared    belay.EventType = "relay.shared"
	eventPresented belay.EventType = "relay.presented"
)

// shared is the record of a [Share]. An envelope passes through a model's hands, so
// it is believed only as far as this agrees with it.
type shared struct {
	User     string           `json:"user"`
	Manifest manifest         `json:"attachments"`
	Blobs    []belay.Artifact `json:"blobs,omitempty"`
}

// Share keeps files with the session whose tool call ctx belongs to, and returns a
// v1 relay envelope for them, which a model can pass to a subagent. It takes up to
// 32 files, of 8 MiB each and 64 MiB together.
func Share(ctx context.Context, lifetime Lifetime, files ...File) (json.RawMessage, error) {
	call := belay.CallFrom(ctx)
	m := manifest{Scope: scopeOf(call.Caller.Tenant, call.Session), Count: len(files), Pointers: []pointer{}}
	for i, f := range files {
		sum := hash(f.Data)
		id := hash(fmt.Appendf(nil, "%s %d %s %s %s", call.IdempotencyKey, i, sum, lifetime, f.Path))[:32]
		m.TotalBytes += int64(len(f.Data))
		m.Pointers = append(m.Pointers, pointer{
			Version: version, URI: uriPrefix + m.Scope + "/" + id, Path: f.Path, MediaType: http.DetectContentType(f.Data),
			Bytes: int64(len(f.Data)), SHA256: sum, Source: call.Name, Created: time.Now().UTC().Format(time.RFC3339), Lifetime: lifetime,
		})
	}
	if err := m.check(); err != nil {
		return nil, err
	}
	var blobs []belay.Artifact
	for i, f := range files {
		if err := save(ctx, f); err != nil {
			return nil, err
		}
		blobs = append(blobs, belay.Artifact{Path: f.Path, Size: m.Pointers[i].Bytes, SHA256: m.Pointers[i].SHA256})
	}
	turn, err := emit(ctx, eventShared, shared{call.Caller.User, m, blobs})
	if err != nil {
		return nil, err
	}
	return jsonx.Marshal(envelope{Version: version, Session: call.Session, Turn: turn, Manifest: m})
}

// Receive returns the files of an envelope, in a tool that is about to send them to a
// child. Its version, URIs, counts, sizes, hashes and lifetimes are all checked. A bad
// one gives a [*belay.Error] of [belay.RelayInvalid] or [belay.RelayUnsupportedVersion].
func Receive(ctx context.Context, envelope json.RawMessage) ([]belay.Attachment, error) {
	e, err := parseEnvelope(envelope)
	if err != nil {
		return nil, err
	}
	call := belay.CallFrom(ctx)
	if e.Manifest.Scope != scopeOf(call.Caller.Tenant, e.Session) {
		return nil, invalid("scope_id is not that of the session in trace_id, in this tenant")
	}
	turn, err := emit(ctx, eventPresented, struct {
		From  string `json:"from"`
		Count int    `json:"count"`
	}{e.Session, e.Manifest.Count})
	if err != nil {
		return nil, err
	}
	source := call.Agent.Session(e.Session).As(call.Caller)
	live, err := livePointers(ctx, source, turn, e.Manifest.Pointers)
	if err != nil {
		return nil, err
	}
	var attachments []belay.Attachment
	for _, p := range e.Manifest.Pointers {
		recorded, ok := live[p.URI]
		if !ok {
			return nil, invalid("%s was not shared with this caller, or its lifetime has ended: have it shared again", p.URI)
		}
		if p.Path != recorded.Path || p.Bytes != recorded.Bytes || p.SHA256 != recorded.SHA256 || p.Lifetime != recorded.Lifetime {
			return nil, invalid("the rel_path, bytes, sha256 or ttl_policy of %s is not what was shared: pass the envelope unchanged", p.URI)
		}
		data, err := load(ctx, source, p)
		if err != nil {
			return nil, err
		}
		attachments = append(attachments, belay.Attachment{Name: p.Path, Data: data})
	}
	return attachments, nil
}

// emit returns the turn that it has stored an event in.
func emit[Body any](ctx context.Context, t belay.EventType, body Body) (turn string, err error) {
	if err := belay.CallFrom(ctx).Emit(t, body); err != nil {
		return "", err
	}
	events := belay.CallFrom(ctx).Emitted(t)
	return events[len(events)-1].Turn, nil
}

// livePointers returns, by URI, what source has shared that this call can receive.
func livePointers(ctx context.Context, source *belay.Session, turn string, wanted []pointer) (map[string]pointer, error) {
	call, live := belay.CallFrom(ctx), map[string]pointer{}
	add := func(e belay.Event, sameSession bool) {
		var s shared
		if e.Type != eventShared || json.Unmarshal(e.Data, &s) != nil {
			return
		}
		for _, p := range s.Manifest.Pointers {
			if sameSession && (p.Lifetime != LifetimeTurn || e.Turn == turn) || p.Lifetime == LifetimeKeep && s.User == call.Caller.User {
				live[p.URI] = p
			}
		}
	}
	if source.ID() == call.Session {
		for _, e := range belay.CallFrom(ctx).Emitted(eventShared) {
			add(e, true)
		}
	}
	if !slices.ContainsFunc(wanted, func(p pointer) bool { return p.Lifetime == LifetimeKeep && live[p.URI].URI == "" }) {
		return live, nil
	}
	for e, err := range source.Events(ctx, 0) {
		if failure, ok := errors.AsType[*belay.Error](err); ok && failure.Code == belay.InputInvalid || errors.Is(err, belay.ErrNotFound) {
			break // trace_id names no session
		} else if err != nil {
			return nil, err
		}
		add(e, false)
	}
	return live, nil
}

type unstoredKey struct{}

// unstored has the files of a one-off session, whose blobs no other handle can open,
// by their hashes. They last as long as the run.
func unstored(ctx context.Context) *sync.Map {
	files, _ := scope.Value(ctx, unstoredKey{}, func() (*sync.Map, error) { return new(sync.Map), nil })
	return cmp.Or(files, new(sync.Map))
}

func save(ctx context.Context, f File) error {
	artifact, err := belay.CallFrom(ctx).SaveArtifact(ctx, f.Path, bytes.NewReader(f.Data))
	if err != nil {
		return err
	}
	call := belay.CallFrom(ctx)
	blob, err := call.Agent.Session(call.Session).As(call.Caller).Open(ctx, artifact.SHA256)
	if errors.Is(err, belay.ErrNotFound) {
		unstored(ctx).Store(artifact.SHA256, bytes.Clone(f.Data))
		return nil
	} else if err != nil {
		return err
	}
	return blob.Close()
}

func load(ctx context.Context, source *belay.Session, p pointer) ([]byte, error) {
	if data, ok := unstored(ctx).Load(p.SHA256); ok {
		return bytes.Clone(data.([]byte)), nil
	}
	blob, err := source.Open(ctx, p.SHA256)
	if errors.Is(err, belay.ErrNotFound) {
		return nil, invalid("the file of %s is gone: have it shared again", p.URI)
	} else if err != nil {
		return nil, err
	}
	defer blob.Close()
	data, err := io.ReadAll(io.LimitReader(blob, p.Bytes+1))
	if err == nil && hash(data) != p.SHA256 {
		return nil, invalid("the stored file of %s does not have its sha256: have it shared again", p.URI)
	}
	return data, err
}

// scopeOf fits any session's key to the alphabet of a scope.
func scopeOf(tenant, session string) string { return hash([]byte(tenant + "\x00" + session))[:24] }

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
