//go:build linux

package api_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/belay/belay"
)

// TestStoredEventsLoadWhole reads an event of each stored type, with every field
// set. The events that adapters store are in samples/.
func TestStoredEventsLoadWhole(t *testing.T) {
	for line := range bytes.Lines(must(os.ReadFile("stores/1/events.jsonl"))) {
		var e belay.Event
		check(t, json.Unmarshal(line, &e))
		again := must(json.Marshal(e))
		if !contains(jsonValues(t, again), jsonValues(t, line)) {
			t.Errorf("the event\n%swas loaded as\n%s", line, again)
		}
	}
}
