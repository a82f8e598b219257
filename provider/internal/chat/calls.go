package chat

import (
	"bytes"
	"slices"

	"github.com/go-faster/jx"

	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

const noIndex = -1

// A fragment is one element of a delta's tool_calls. Empty means absent.
type fragment struct {
	index                 int
	id, name, args, extra []byte
}

func readFragment(s *rawjson.Scanner) fragment {
	f := fragment{index: noIndex}
	for key := range s.Members {
		switch string(key) {
		case "index":
			if s.Peek() != jx.Null {
				f.index = s.Count()
			}
		case "id":
			f.id = s.Text()
		case "extra_content":
			f.extra = s.Raw()
		case "function":
			for key := range s.Members {
				switch string(key) {
				case "name":
					f.name = s.Text()
				case "arguments":
					f.args = s.TextOrRaw()
				}
			}
		}
	}
	return f
}

type call struct {
	index       int
	id          string
	name, extra []byte
	args        arguments
	// announced reports that the name came again after whole arguments. If more
	// arguments follow, that was the start of another call.
	announced bool
}

// calls puts fragments together. Servers omit, repeat and reuse indexes, ids and
// names, so none of the three can be trusted alone.
type calls []call

// add takes in f, which may follow another fragment in the same delta.
func (cs *calls) add(f fragment, follows bool, m *wire.Meter) {
	c := cs.owner(f)
	if follows && len(f.name) > 0 && len(f.id) == 0 && f.index == noIndex {
		c = nil // a second name in one delta is a second call
	}
	if c != nil && startsObject(f.args) && c.args.whole() {
		switch {
		case c.announced && len(f.name) == 0:
			f.name, c = c.name, nil
		case string(c.args.data) == "{}" && len(f.name) == 0: // a placeholder came first
			c.args = arguments{}
		case bytes.Equal(c.args.data, f.args) && c.id != "" && (len(f.name) == 0 || bytes.Equal(f.name, c.name)):
			f.args = nil // the last chunk repeats the call
		case len(f.name) > 0:
			c = nil
		}
	}
	if c == nil || len(f.name) > 0 && len(c.name) > 0 && !bytes.Equal(f.name, c.name) && c.args.whole() {
		if !m.CountCall() {
			return
		}
		*cs = append(*cs, call{index: f.index})
		c = &(*cs)[len(*cs)-1]
	}
	if !m.CheckArgs(len(c.args.data) + len(f.args)) {
		return
	}
	before := c.size()
	if c.id == "" {
		c.id = string(f.id)
	}
	if len(f.name) > 0 && !bytes.Equal(f.name, c.name) {
		c.name = append(c.name, f.name...)
	} else if len(f.name) > 0 && len(f.args) == 0 {
		c.announced = c.args.whole()
	}
	c.args.data = wire.Append(c.args.data, f.args)
	if f.extra != nil {
		c.extra = rawjson.Object{{Key: "extra_content", Value: f.extra}}.JSON()
	}
	m.Hold(c.size() - before)
}

func (c *call) size() int { return len(c.id) + len(c.name) + len(c.args.data) + len(c.extra) }

// owner returns the call that f's index and id point to, or nil for a new one.
func (cs calls) owner(f fragment) *call {
	var latest *call
	for i := range slices.Backward(cs) {
		c := &cs[i]
		if f.index != noIndex && c.index != noIndex && f.index != c.index {
			continue
		}
		if len(f.id) == 0 || string(f.id) == c.id {
			return c
		}
		if latest == nil {
			latest = c
		}
	}
	// A new id opens a new call, unless it only brings what the latest one lacks.
	switch {
	case latest == nil:
	case latest.id == "" && (len(latest.name) == 0 || len(f.name) == 0):
		return latest
	case len(f.name) == 0 && len(f.args) > 0 && !latest.args.whole():
		return latest
	}
	return nil
}

func startsObject(args []byte) bool { return len(args) > 0 && args[0] == '{' }
