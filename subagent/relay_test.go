package subagent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/store/sqlite"
	"github.com/belay/belay/subagent"
)

// A post is an agent with a tool that shares two files, and a subagent to receive them.
type post struct {
	*testing.T
	agent *belay.Agent
	child *replay.Model
}

func newPost(t *testing.T, store belay.Store) *post {
	share := belay.NewTool("share", "", func(ctx context.Context, in struct{ Lifetime subagent.Lifetime }) (json.RawMessage, error) {
		return subagent.Share(ctx, in.Lifetime, subagent.File{Path: "a.txt", Data: []byte("alpha")}, subagent.File{Path: "sub/b.txt", Data: []byte("beta")})
	})
	p := &post{T: t, child: replay.New(replay.Say("received"))}
	p.agent = newAgent(t, belay.Config{Tools: []*belay.Tool{share}, Store: store}, helper(subagent.Agent{Model: p.child}))
	return p
}

func (p *post) share(s *belay.Session, lifetime subagent.Lifetime) string {
	_, err := belay.Finish(s.CallTool(p.Context(), "share", fmt.Appendf(nil, `{"Lifetime": %q}`, lifetime)))
	must(p, err)
	return lastResult(p, s).Text
}

// pass checks that an envelope's files reach the child, or that it ends with a code and no model call.
func (p *post) pass(s *belay.Session, envelope string, want belay.ErrorCode) {
	p.Helper()
	before := len(p.child.Requests())
	_, err := belay.Finish(s.CallTool(p.Context(), "helper", []byte(`{"task": "Read them", "envelope": `+envelope+`}`)))
	must(p, err)
	ends := stored(p, s, "subagent.finished")
	var end struct {
		Code belay.ErrorCode `json:"error_code"`
	}
	must(p, json.Unmarshal(ends[len(ends)-1].Data, &end))
	result, requests := lastResult(p, s), p.child.Requests()[before:]
	switch {
	case end.Code != want || !strings.Contains(result.Text, string(want)):
		p.Errorf("got %q, want %q: %s", end.Code, want, result.Text)
	case want != "" && (len(requests) > 0 || result.Code != belay.CodeToolError):
		p.Errorf("%s after %d model calls", result.Code, len(requests))
	case want == "" && attached(requests[0]) != "a.txt=alpha sub/b.txt=beta ":
		p.Errorf("the child got %q", attached(requests[0]))
	}
}

func attached(req *belay.Request) (text string) {
	for _, a := range req.Messages[0].Attachments {
		text += a.Name + "=" + string(a.Data) + " "
	}
	return text
}

func TestEveryPartOfAnEnvelopeIsEnforced(t *testing.T) {
	p := newPost(t, nil)
	session := p.agent.Session("any id, even / this")
	good := p.share(session, subagent.LifetimeSession)
	type object = map[string]any
	const bad, unsupported = belay.RelayInvalid, belay.RelayUnsupportedVersion
	for name, c := range map[string]struct {
		change func(e, m, first object)
		want   belay.ErrorCode
	}{
		"unchanged":          {func(_, _, _ object) {}, ""},
		"unknown keys":       {func(e, m, f object) { e["x"], m["x"], f["x"] = 1, 2, 3 }, ""},
		"version's spelling": {func(e, _, _ object) { e["schema_version"] = " V1 " }, ""},
		"hash's case":        {func(_, _, f object) { f["sha256"] = strings.ToUpper(f["sha256"].(string)) }, ""},
		"no version":         {func(e, _, _ object) { delete(e, "schema_version") }, unsupported},
		"version first":      {func(e, _, _ object) { e["schema_version"], e["attachments"] = "v2", 7 }, unsupported},
		"pointer's version":  {func(_, _, f object) { f["schema_version"] = "v2" }, unsupported},
		"no manifest":        {func(e, _, _ object) { e["attachments"] = nil }, bad},
		"wrong type":         {func(_, m, _ object) { m["count"] = "2" }, bad},
		"count":              {func(_, m, _ object) { m["count"] = 3 }, bad},
		"total":              {func(_, m, _ object) { m["total_bytes"] = 10 }, bad},
		"size":               {func(_, m, f object) { f["bytes"], m["total_bytes"] = 4, 8 }, bad},
		"hash":               {func(_, m, f object) { f["sha256"] = m["pointers"].([]any)[1].(object)["sha256"] }, bad},
		"scheme":             {func(_, _, f object) { f["pointer_uri"] = "file" + f["pointer_uri"].(string)[5:] }, bad},
		"unknown file":       {func(_, _, f object) { f["pointer_uri"] = f["pointer_uri"].(string) + "00" }, bad},
		"scope":              {func(_, m, _ object) { m["scope_id"] = "other" }, bad},
		"session":            {func(e, _, _ object) { e["trace_id"] = "other" }, bad},
		"climbing path":      {func(_, _, f object) { f["rel_path"] = "../a.txt" }, bad},
		"renamed":            {func(_, _, f object) { f["rel_path"] = "c.txt" }, bad},
		"longer life":        {func(_, _, f object) { f["ttl_policy"] = "keep" }, bad},
		"twice":              {func(_, m, f object) { m["pointers"], m["total_bytes"] = []any{f, f}, 10 }, bad},
	} {
		t.Run(name, func(t *testing.T) {
			var e object
			must(t, json.Unmarshal([]byte(good), &e))
			m := e["attachments"].(object)
			c.change(e, m, m["pointers"].([]any)[0].(object))
			changed, _ := json.Marshal(e)
			(&post{t, p.agent, p.child}).pass(session, string(changed), c.want)
		})
	}
}

func TestLifetimes(t *testing.T) {
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "belay.db"))
	must(t, err)
	defer store.Close()
	p, ada := newPost(t, store), belay.Caller{Tenant: "acme", User: "ada"}
	source, other := p.agent.Session("source").As(ada), p.agent.Session("other").As(ada)
	turn, session, keep := p.share(source, subagent.LifetimeTurn), p.share(source, subagent.LifetimeSession), p.share(source, subagent.LifetimeKeep)

	p.pass(source, turn, belay.RelayInvalid)
	p.pass(source, session, "")
	p.pass(other, session, belay.RelayInvalid)
	p.pass(other, strings.ReplaceAll(session, `"session"`, `"keep"`), belay.RelayInvalid)
	p.pass(other, keep, "")
	p.pass(other.As(belay.Caller{Tenant: "acme", User: "bob"}), keep, belay.RelayInvalid)
	p.pass(source.As(belay.Caller{Tenant: "rival", User: "ada"}), keep, belay.RelayInvalid)
	must(t, source.Reset(t.Context()))
	p.pass(source, session, belay.RelayInvalid)
	p.pass(source, keep, "")
	must(t, source.Delete(t.Context()))
	p.pass(other, keep, belay.RelayInvalid)
}

// A rotten store gives other bytes than it was given.
type rotten struct{ belay.Store }

type rot struct{ *strings.Reader }

func (rot) Close() error { return nil }

func (rotten) OpenBlob(context.Context, belay.SessionKey, string) (io.ReadSeekCloser, error) {
	return rot{strings.NewReader("alphX")}, nil
}

func TestStoredBytesAreHashedAgain(t *testing.T) {
	p := newPost(t, rotten{belay.NewMemoryStore()})
	session := p.agent.Session("s")
	p.pass(session, p.share(session, subagent.LifetimeSession), belay.RelayInvalid)
}

func TestShareHoldsItsLimits(t *testing.T) {
	big := subagent.File{Path: "big", Data: make([]byte, 8<<20)}
	for want, files := range map[string][]subagent.File{
		"32 files":        slices.Repeat([]subagent.File{{Path: "f"}}, 33),
		"from 0 to 8 MiB": {{Path: "f", Data: make([]byte, 8<<20+1)}},
		"64 MiB":          append(slices.Repeat([]subagent.File{big}, 8), subagent.File{Path: "f", Data: []byte{1}}),
		"relative path":   {{Path: "/f"}},
	} {
		_, err := subagent.Share(t.Context(), subagent.LifetimeTurn, files...)
		if failure, ok := errors.AsType[*belay.Error](err); !ok || failure.Code != belay.RelayInvalid || !strings.Contains(failure.Reason, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWorkspaceFiles(t *testing.T) {
	top := t.TempDir()
	dir := filepath.Join(top, "ws")
	for name, text := range map[string]string{
		"ws/sub/notes.txt": "notes", "ws/state/key": "SECRET", "ws/denied": "SECRET", "outside": "SECRET", "ws/big": strings.Repeat("x", 8<<20+1),
	} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(top, name), []byte(text), 0o600))
	}
	for link, target := range map[string]string{"out": "../outside", "peek": "state/key", "alias": "denied"} {
		must(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	policy := func(_ context.Context, call belay.Call) (v belay.Verdict) {
		if slices.ContainsFunc(call.Access.Reads, func(path string) bool { return filepath.Base(path) == "denied" }) {
			v.Code = belay.CodePolicyBlocked
		}
		return v
	}
	for name, want := range map[string]belay.Code{
		"sub/notes.txt": belay.CodeOK, "missing": belay.CodeToolError, "sub": belay.CodeToolError, ".": belay.CodeToolError, "big": belay.CodeToolError,
		"../outside": belay.CodePathBlocked, "out": belay.CodePathBlocked, "state/key": belay.CodePathBlocked, "peek": belay.CodePathBlocked,
		"alias": belay.CodePolicyBlocked,
	} {
		child := replay.New(replay.Say("received"))
		team := helper(subagent.Agent{Model: child})
		team.Workspace, team.Hide = dir, []string{"state"}
		session := newAgent(t, belay.Config{Policy: policy}, team).Scratch() // a one-off session has a store of its own
		_, err := belay.Finish(session.CallTool(t.Context(), "helper", fmt.Appendf(nil, `{"task": "Read it", "files": [%q]}`, name)))
		must(t, err)
		got, requests := lastResult(t, session), child.Requests()
		if got.Code != want || want == belay.CodeOK && attached(requests[0]) != "sub/notes.txt=notes " || want != belay.CodeOK && len(requests) > 0 {
			t.Errorf("%s: got %+v, want %s", name, got, want)
		}
	}
}

func TestChildGoesOnThoughItsFilesHaveGone(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "f"), []byte("first"), 0o600))
	ask := belay.NewTool("ask", "", func(context.Context, struct{}) (string, error) { return "", nil })
	ask.Access = func(context.Context, json.RawMessage) belay.Access { return belay.Access{Ask: "always"} }
	child := replay.New(replay.Call("ask", `{}`), replay.Say("over"))
	team := helper(subagent.Agent{Model: child})
	team.Workspace = dir
	session := newAgent(t, belay.Config{Tools: []*belay.Tool{ask}}, team).Session("s")
	outcome, _ := belay.Finish(session.CallTool(t.Context(), "helper", []byte(`{"task": "x", "files": ["f"]}`)))
	must(t, os.Remove(filepath.Join(dir, "f")))
	must(t, session.Settle(t.Context(), belay.Decision{CallID: outcome.Waiting[0].CallID, Approved: true}))
	_, err := belay.Finish(session.Resume(t.Context()))
	must(t, err)
	if got := lastResult(t, session); got.Text != "over" || attached(child.Requests()[1]) != "f=first " {
		t.Errorf("got %+v", got)
	}
}
