package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
)

// caller carries what a resume from another folder, days later, has to know.
func (o *options) caller(s *config.Settings) belay.Caller {
	stored, _ := config.Remember(o.Flags)
	// A turn that follows a resumed one keeps that one's flags too.
	earlier := slices.DeleteFunc(slices.Clone(o.Remembered), func(v config.Value) bool { return config.Overridden(v, o.Flags) })
	metadata := map[string]string{"workspace": s.Workspace}
	if all := slices.Concat(earlier, stored); len(all) > 0 {
		flags, _ := json.Marshal(all)
		metadata["flags"] = string(flags)
	}
	if o.Config != "" {
		metadata["config"], metadata["config_sum"] = absolute(o.Config), s.ConfigSum
	}
	if o.check.Command != "" {
		check, _ := json.Marshal(o.check)
		metadata["check"] = string(check)
	}
	return belay.Caller{User: userName(), Metadata: metadata}
}

// A start is the body of the run_started that opens a turn.
type start struct {
	Resumed, Detached bool
	Caller            belay.Caller
	Parent, Language  string
	Schema            json.RawMessage
}

func turnStart(e belay.Event) (s start, ok bool) {
	ok = e.Type == belay.EventRunStarted && json.Unmarshal(e.Data, &s) == nil && !s.Resumed
	return s, ok
}

func (s start) check() (c checkOptions) {
	_ = json.Unmarshal([]byte(s.Caller.Metadata["check"]), &c) // most turns have none
	return c
}

// A recollection is what the log says of a session's last turn.
type recollection struct {
	start
	// calls are the last that were made, and direct is set if the host made that one.
	calls  []belay.ToolCall
	direct bool
	// asked is set if one of them has needed approval.
	asked bool
	chain chain
}

func recollect(ctx context.Context, session *belay.Session) (r recollection, _ error) {
	for e, err := range session.Events(ctx, 0) {
		if err != nil {
			return r, err
		}
		r.chain.fold(e)
		switch start, opens := turnStart(e); {
		case opens:
			r.start = start
		case e.Message != nil:
			r.calls, r.direct, r.asked = e.Message.ToolCalls, false, false
		case e.Type == belay.EventCallRequested:
			r.calls, r.direct, r.asked = []belay.ToolCall{*e.Call}, true, false
		case e.Approval != nil:
			r.asked = true
		}
	}
	return r, nil
}

// called reports whether the turn is the host's own call of a tool.
func (r *recollection) called(tool string) bool { return r.direct && r.calls[0].Name == tool }

// byMCPClient reports whether the turn is a call that belay mcp serve took.
func (r *recollection) byMCPClient(id string) bool { return r.direct && strings.HasPrefix(id, "mcp-") }

// recall takes up what caller stored with the last turn, and returns the last calls.
func (o *options) recall(ctx context.Context, session *belay.Session) (calls []belay.ToolCall, err error) {
	if o.recalled, err = recollect(ctx, session); err != nil {
		return nil, err
	}
	metadata := o.recalled.Caller.Metadata
	if o.Workspace = cmp.Or(o.Workspace, metadata["workspace"]); o.Config == "" {
		o.Config, o.ConfigSum = metadata["config"], metadata["config_sum"]
	}
	_ = json.Unmarshal([]byte(metadata["flags"]), &o.Remembered) // a turn may have none
	return o.recalled.calls, nil
}

func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return os.Getenv("USER")
}
