package belay

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/internal/testing/pinned"
	"github.com/belay/belay/internal/timeline"
)

func TestEventFieldsArePinned(t *testing.T) {
	var lines []string
	for name, body := range map[EventType]any{
		"every event": eventHeader{}, EventTextDelta: textBody{}, EventRunStarted: runStart{}, EventConfigured: setup{},
		EventMessage: messageBody{}, EventNotice: notice{}, EventCompacted: compaction{}, EventRunFinished: Outcome{},
		EventToolStarted: intent{}, EventToolResult: resultBody{}, EventCallRequested: requestedCall{},
		EventApprovalRequested: Approval{}, EventApprovalSettled: Decision{}, EventAttemptFailed: attemptBody{},
		EventChildUsage: usageBody{}, EventForked: forkPoint{}, EventSteered: steering{}, EventLeftOut: omission{}, EventProbed: usageBody{},
		EventRewound: timeline.Rewind{},
	} {
		lines = append(lines, jsonFields(string(name)+": ", reflect.TypeOf(body))...)
	}
	pinned.Check(t, "api/events.txt", lines)
}

// jsonFields returns a line for each value in the JSON of a type, with its kind.
func jsonFields(path string, t reflect.Type) (lines []string) {
	switch {
	case t == reflect.TypeFor[time.Time](), t == reflect.TypeFor[json.RawMessage](), t == reflect.TypeFor[ToolCall]():
		return []string{path + " " + t.Name()}
	case t.Kind() == reflect.Pointer:
		return jsonFields(path, t.Elem())
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Map:
		return jsonFields(path+"[]", t.Elem())
	case t.Kind() != reflect.Struct:
		return []string{path + " " + strings.TrimSuffix(t.Kind().String(), "64")}
	}
	for f := range t.Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); f.Anonymous && name == "" {
			lines = append(lines, jsonFields(path, f.Type)...)
		} else if name != "-" {
			lines = append(lines, jsonFields(path+"."+name, f.Type)...)
		}
	}
	return lines
}
