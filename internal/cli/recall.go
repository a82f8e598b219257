package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/user"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
)

// caller carries what a resume from another folder, days later, has to know.
func (o *options) caller(ctx context.Context, agent *belay.Agent, s *config.Settings) belay.Caller {
	stored, _ := config.Remember(o.Flags)
	for i, v := range stored {
		if v.Name == "instructions" {
			stored[i].Text = agent.Masker(ctx)(v.Text)
		}
	}
	// A turn that follows a resumed one keeps that one's flags too.
	earlier := slices.DeleteFunc(slices.Clone(o.Remembered), func(v config.Value) bool { return config.Overridden(v, o.Flags) })
	metadata := map[string]string{"workspace": s.Project()}
	if all := slices.Concat(earlier, stored); len(all) > 0 {
		flags, _ := json.Marshal(all)
		metadata["flags"] = string(flags)
	}
	if len(s.Servers) > 0 {
		servers, _ := json.Marshal(s.StoredServers())
		metadata["servers"] = string(servers)
	}
	if o.Config != "" {
		metadata["config"], metadata["config_sum"] = absolute(o.Config), s.ConfigSum
	}
	return belay.Caller{User: userName(), Metadata: metadata}
}

// viaKey in a caller's metadata names the server that took a call, such as viaMCP.
const viaKey, viaMCP = "via", "mcp"

// called reports whether a turn is the program's own call of a tool.
func called(t belay.Turn, tool string) bool { return t.Call != nil && t.Call.Name == tool }

// recall takes up the settings that the session's last turn ran with.
func (o *options) recall(ctx context.Context, session *belay.Session) (err error) {
	if o.lastTurn, err = session.LastTurn(ctx); err != nil {
		return err
	}
	metadata := o.lastTurn.Caller.Metadata
	o.Workspace = cmp.Or(o.Workspace, metadata["workspace"])
	if o.Config == "" {
		o.Config, o.ConfigSum = metadata["config"], metadata["config_sum"]
	}
	_ = json.Unmarshal([]byte(metadata["flags"]), &o.Remembered) // a turn may have none
	_ = json.Unmarshal([]byte(metadata["servers"]), &o.Servers)
	stored := checkOf(o.lastTurn)
	o.check = checkOptions{Command: cmp.Or(o.check.Command, stored.Command), Tries: cmp.Or(o.check.Tries, stored.Tries)}
	return nil
}

func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return os.Getenv("USER")
}
