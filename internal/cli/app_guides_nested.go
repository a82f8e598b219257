package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/text/clip"
)

const (
	eventGuideGiven belay.EventType = "guide.given"

	// A result keeps 32 notes, of 4,000 characters each.
	guideNoteSize = 3500
	maxGuideNotes = 24
	maxNestedText = 16 << 10
)

type guideGiven struct {
	CallID string `json:"call_id,omitempty"`
	// Path starts at the workspace, so that it holds in a branch too.
	Path string `json:"path"`
}

// giveGuides has a tool's results bring the guides of the folders below the workspace that
// its calls touch. It wraps the handler, since only a running call can emit, and since an
// isolated subagent gets its branch's tools but its parent's hooks.
func giveGuides(tool *belay.Tool, workspace projectDir) {
	handler := tool.Handler
	tool.Handler = func(ctx context.Context, args json.RawMessage) (belay.Result, error) {
		result, err := handler(ctx, args)
		if call := belay.CallFrom(ctx); !call.Direct && ctx.Err() == nil {
			result.Notes = append(result.Notes, guideNotes(ctx, call, workspace)...)
		}
		return result, err
	}
}

func guideNotes(ctx context.Context, call belay.Call, workspace projectDir) (notes []string) {
	memo, err := belay.RunValue(ctx, guideMemoKey{}, func() (*guideMemo, error) { return &guideMemo{bare: map[string]bool{}}, nil })
	if err != nil {
		return nil
	}
	memo.Lock()
	defer memo.Unlock()
	for _, rel := range touched(workspace.path, call.Access) {
		if memo.bare[rel] || memo.knows(ctx, call, rel) {
			continue
		}
		g, _ := projectDir{filepath.Join(workspace.path, rel), workspace.bounds}.guide() // the model can try to read a bad one
		memo.bare[rel] = g.text == ""
		if g.text == "" || !mayRead(ctx, call, g.target) {
			continue
		}
		name := rel + "/" + filepath.Base(g.path)
		more := asNotes(name, call.Agent.Masker(ctx)(g.text)) // before a cut can halve a secret
		if len(notes)+len(more) > maxGuideNotes {
			break // a later call brings the rest
		}
		if call.Emit(eventGuideGiven, guideGiven{Path: name}) == nil {
			notes = append(notes, more...)
		}
	}
	return notes
}

// touched returns the paths from a workspace down to what a call touches, each after its parent.
func touched(workspace string, access belay.Access) (rels []string) {
	for _, path := range slices.Concat(access.Reads, access.Writes, []string{access.Dir}) {
		for ; path != workspace && fspath.Within(workspace, path); path = filepath.Dir(path) {
			rel, _ := filepath.Rel(workspace, path)
			rels = append(rels, filepath.ToSlash(rel))
		}
	}
	slices.Sort(rels)
	return slices.Compact(rels)
}

// mayRead reports whether policy has nothing against a path, whatever it thinks of the call's tool.
func mayRead(ctx context.Context, call belay.Call, path string) bool {
	policy := call.Agent.Config().Policy
	if policy == nil {
		return true
	}
	call.Access = belay.Access{}
	without := policy(ctx, call)
	call.Access.Reads = []string{path}
	return without.Code == "" && policy(ctx, call) == without
}

func asNotes(name, text string) (notes []string) {
	if len(text) > maxNestedText {
		text = clip.Head(text, maxNestedText) + restOfGuide
	}
	name = clip.Line(name, 300)
	for head := "The project's %s says how to work in its folder:\n%s"; text != ""; head = "%s goes on:\n%s" {
		part := clip.Head(text, guideNoteSize)
		if end := strings.LastIndexByte(part, '\n'); part != text && end > guideNoteSize/2 {
			part = part[:end+1]
		}
		notes, text = append(notes, fmt.Sprintf(head, name, part)), text[len(part):]
	}
	return notes
}

type guideMemoKey struct{}

// A guideMemo makes a run's parallel calls take turns, and keeps them from reading a folder or the log twice.
type guideMemo struct {
	sync.Mutex
	bare map[string]bool // the paths that have no guide
	// read is the last event that was looked at, and compacted the last compaction among those.
	read, compacted int64
}

// knows reports whether the model has been given a folder's guide since the last compaction.
func (m *guideMemo) knows(ctx context.Context, call belay.Call, rel string) bool {
	all := call.Emitted(eventGuideGiven)
	for _, e := range slices.Backward(all) {
		var given guideGiven
		// The call's own event is from before a crash, which lost its result.
		if json.Unmarshal(e.Data, &given) != nil || given.CallID == call.ID || filepath.ToSlash(filepath.Dir(given.Path)) != rel {
			continue
		}
		for later, err := range call.Agent.Session(call.Session).As(call.Caller).Events(ctx, max(m.read, all[0].Seq)) {
			if err != nil {
				break
			}
			if m.read = later.Seq; later.Type == belay.EventCompacted {
				m.compacted = later.Seq
			}
		}
		return e.Seq > m.compacted
	}
	return false
}
