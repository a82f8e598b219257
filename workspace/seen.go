package workspace

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/workspace/internal/textedit"
)

const eventSeen belay.EventType = "workspace.seen"

// A sight is what the model of a session knows of a file. It goes by contents, since a
// time can stay the same across a change, or change without one.
type sight struct {
	Path string `json:"path"`
	// Digest is of the masked text, so that no secret can be guessed from it.
	Digest string `json:"digest"`
	// Lines counts those read from the top, until the file has been seen Whole.
	Lines int  `json:"lines,omitempty"`
	Whole bool `json:"whole,omitempty"`
}

func digestOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func (v version) digest() string {
	if textedit.Decode(v.data).Binary() {
		return digestOf(string(v.data))
	}
	return digestOf(v.masked())
}

// after returns what is known once a page of a text has been read too.
func (s sight) after(digest string, p page) sight {
	if s.Digest != digest {
		s = sight{Digest: digest}
	}
	if p.first <= s.Lines+1 {
		s.Lines = max(s.Lines, p.last)
	}
	if s.Whole || s.Lines >= p.total {
		s.Whole, s.Lines = true, 0
	}
	return s
}

// lastSight is zero for a file that the session has neither read nor written.
func (w *workspace) lastSight(ctx context.Context, path string) sight {
	name := w.show(path)
	quoted := jsonx.Quote(name)
	for _, e := range slices.Backward(belay.CallFrom(ctx).Emitted(eventSeen)) {
		var s sight
		if bytes.Contains(e.Data, quoted) && json.Unmarshal(e.Data, &s) == nil && s.Path == name {
			return s
		}
	}
	return sight{}
}

// record logs a sight, unless it is no news. Its path starts at the workspace, so it holds in a branch too.
func (w *workspace) record(ctx context.Context, path string, s sight) error {
	call := belay.CallFrom(ctx)
	if s.Path = w.show(path); call.Session == "" || s == w.lastSight(ctx, path) {
		return nil
	}
	return call.Emit(eventSeen, s)
}

// checkSeen refuses to replace what the model does not know. A program that calls the tool
// is held only to what it has read.
func (w *workspace) checkSeen(ctx context.Context, name, path string, old version) error {
	call, s := belay.CallFrom(ctx), w.lastSight(ctx, path)
	refuse := belay.CodeToolError.Errorf
	switch {
	case len(old.data) == 0:
		return nil
	case s.Digest != "" && s.Digest != old.digest():
		return refuse("Nothing was written: %s has changed since you last read or wrote it, and that change would be lost. Read it again first.", name)
	case s.Whole || call.Direct || call.Session == "":
		return nil
	case textedit.Decode(old.data).Binary():
		return refuse("Nothing was written: %s exists, and is a binary file. If it is to go, delete it first.", name)
	case s.Digest == "":
		return refuse("Nothing was written: %s exists, and you have not read it. Read it first, or use edit.", name)
	}
	return refuse("Nothing was written: you have read only a part of %s. Read on with offset=%d, or use edit.", name, s.Lines+1)
}
