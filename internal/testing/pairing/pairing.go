// Package pairing checks, for tests, that a request is one that providers accept.
package pairing

import (
	"errors"
	"fmt"

	"github.com/belay/belay"
)

// Check requires that each call has an id of its own and is answered, in order,
// by the next message, and that the user speaks first and the assistant not last.
func Check(messages []*belay.Message) error {
	if len(messages) == 0 || messages[0].Role != belay.RoleUser || messages[len(messages)-1].Role == belay.RoleAssistant {
		return errors.New("a request must open with a user's message and not end with an assistant's")
	}
	seen := map[string]bool{}
	var open []belay.ToolCall
	for i, m := range messages {
		if len(m.ToolOutputs) != len(open) || (m.Role == belay.RoleTool) != (len(open) > 0) {
			return fmt.Errorf("message %d (%s) has %d results for %d calls", i, m.Role, len(m.ToolOutputs), len(open))
		}
		for k, out := range m.ToolOutputs {
			if out.CallID != open[k].ID || out.CallID == "" || seen[out.CallID] || out.Text == "" {
				return fmt.Errorf("message %d answers call %q with %+v", i, open[k].ID, out)
			}
			seen[out.CallID] = true
		}
		open = m.ToolCalls
	}
	return nil
}
