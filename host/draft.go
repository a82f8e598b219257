package host

import (
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay"
)

// drafts has a draft for each session that is being run or followed.
type drafts struct {
	mu  sync.Mutex
	all map[belay.SessionKey]*draft
}

// A draft is the text of a session's latest replies, as it arrives. All readers
// share it, each at its own place, so none needs a queue.
type draft struct {
	key   belay.SessionKey
	users int // under drafts.mu

	mu      sync.Mutex
	replies []*reply
	growth  chan struct{}
}

// keptReplies is how far behind a reader can fall and still get deltas.
const keptReplies = 4

type reply struct {
	after           int64 // the last stored event before it
	turn            string
	reasoning, text strings.Builder
}

func (d *drafts) open(key belay.SessionKey) *draft {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.all == nil {
		d.all = map[belay.SessionKey]*draft{}
	}
	if d.all[key] == nil {
		d.all[key] = &draft{key: key}
	}
	d.all[key].users++
	return d.all[key]
}

func (d *drafts) close(key belay.SessionKey) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.all[key].users--; d.all[key].users == 0 {
		delete(d.all, key)
	}
}

func (d *draft) add(after int64, delta belay.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := len(d.replies); n == 0 || d.replies[n-1].after != after {
		d.replies = append(slices.Delete(d.replies, 0, max(0, n+1-keptReplies)), &reply{after: after, turn: delta.Turn})
	}
	if last := d.replies[len(d.replies)-1]; delta.Type == belay.EventTextDelta {
		last.text.WriteString(delta.Text)
	} else {
		last.reasoning.WriteString(delta.Text)
	}
	if d.growth != nil {
		close(d.growth)
		d.growth = nil
	}
}

// forget drops the replies from a place in the log on, which are a deleted session's.
func (d *draft) forget(from int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replies = slices.DeleteFunc(d.replies, func(p *reply) bool { return p.after >= from })
}

// grown returns a channel that the next delta closes.
func (d *draft) grown() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.growth == nil {
		d.growth = make(chan struct{})
	}
	return d.growth
}

// A draftReader is one follower's place in a draft.
type draftReader struct {
	draft *draft
	// since is the last event that ended a reply: those that began before it are over.
	since           int64
	reply           *reply
	reasoning, text int // bytes read
}

// catchUp yields what is new of the reply in progress at a place in the log.
func (r *draftReader) catchUp(at int64, yield func(belay.Event, error) bool) bool {
	d := r.draft
	d.mu.Lock()
	i := slices.IndexFunc(d.replies, func(p *reply) bool { return r.since <= p.after && p.after <= at })
	if i < 0 {
		d.mu.Unlock()
		return true
	}
	if d.replies[i] != r.reply {
		r.reply, r.reasoning, r.text = d.replies[i], 0, 0
	}
	reasoning, text := r.reply.reasoning.String()[r.reasoning:], r.reply.text.String()[r.text:]
	d.mu.Unlock()

	r.reasoning, r.text = r.reasoning+len(reasoning), r.text+len(text)
	send := func(t belay.EventType, text string) bool {
		return text == "" || yield(belay.Event{Type: t, Tenant: d.key.Tenant, Session: d.key.ID, Turn: r.reply.turn, Text: text}, nil)
	}
	return send(belay.EventReasoningDelta, reasoning) && send(belay.EventTextDelta, text)
}
