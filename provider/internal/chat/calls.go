package chat

import (
	"bytes"
	"slices"

	"github.com/go-faster/jx"

	"github.com/belay/belay/provider/internal/rawjson"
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
	id, name    string
	args, extra []byte
	// announced reports that the name came again after whole arguments. If more
	// arguments follow, that was the start of another call.
	announced bool
}

// calls puts fragments together. Servers omit, repeat and reuse indexes, ids and
// names, so none of the three can be trusted alone.
type calls []call

// add takes in f, which may follow another fragment in the same delta.
func (cs *calls) add(f fragment, follows bool) {
	c := cs.owner(f)
	if follows && len(f.name) > 0 && len(f.id) == 0 && f.index == noIndex {
		c = nil // a second name in one delta is a second call
	}
	if c != nil && startsObject(f.args) && c.whole() {
		switch {
		case c.announced && len(f.name) == 0:
			f.name, c = []byte(c.name), nil
		case string(c.args) == "{}" && len(f.name) == 0: // a placeholder came first
			c.args = nil
		case bytes.Equal(c.args, f.args) && c.id != "" && (len(f.name) == 0 || string(f.name) == c.name):
			f.args = nil // the last chunk repeats the call
		case len(f.name) > 0:
			c = nil
		}
	}
	if c == nil || len(f.name) > 0 && c.name != "" && string(f.name) != c.name && c.whole() {
		*cs = append(*cs, call{index: f.index})
		c = &(*cs)[len(*cs)-1]
	}
	if c.id == "" {
		c.id = string(f.id)
	}
	if len(f.name) > 0 && string(f.name) != c.name {
		c.name += string(f.name)
	} else if len(f.name) > 0 && len(f.args) == 0 {
		c.announced = c.whole()
	}
	c.args = append(c.args, f.args...)
	if f.extra != nil {
		c.extra = rawjson.Object{{Key: "extra_content", Value: f.extra}}.JSON()
	}
}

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
	case latest.id == "" && (latest.name == "" || len(f.name) == 0):
		return latest
	case len(f.name) == 0 && len(f.args) > 0 && !latest.whole():
		return latest
	}
	return nil
}

// whole reports whether c's arguments need nothing more.
func (c *call) whole() bool {
	return bytes.HasSuffix(bytes.TrimSpace(c.args), []byte("}")) && rawjson.IsObject(c.args)
}

func startsObject(args []byte) bool { return len(args) > 0 && args[0] == '{' }
