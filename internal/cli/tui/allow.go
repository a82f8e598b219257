package tui

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/tui/styled"
	"github.com/belay/belay/internal/safefs/fspath"
)

// An accessRequest has the arguments of the tool request_access.
type accessRequest struct {
	Host   string `json:"host,omitempty"`
	Path   string `json:"path,omitempty"`
	Write  bool   `json:"write,omitempty"`
	Reason string `json:"reason"`
}

// parseAllow reads what follows /allow. A path is told from a host by its first character.
func parseAllow(argument string) (accessRequest, bool) {
	request := accessRequest{Reason: "/allow"}
	if argument, request.Write = strings.CutSuffix(argument, " --write"); !request.Write {
		argument, request.Write = strings.CutPrefix(argument, "--write ")
	}
	argument = strings.Trim(strings.TrimSpace(argument), `"'`)
	switch {
	case argument == "" || argument[0] == '-':
		return request, false
	case filepath.IsAbs(argument) || argument[0] == '~' || argument[0] == '.':
		request.Path = argument
	default:
		request.Host = argument
	}
	return request, request.Path != "" || !request.Write
}

// allow makes the call that the model would, and approves it, since the user has typed it.
// A path that leads elsewhere is not what they typed, so they are asked.
func (c *chat) allow(argument string) {
	request, ok := parseAllow(argument)
	if !ok {
		c.note(styled.Yellow, "Name a host or a path, as in: /allow example.com, /allow ~/docs or /allow ../lib --write")
		return
	}
	r, granted := runner{c.Scene, c.send}, ""
	c.startLogged("Opening", func(ctx context.Context) (err error) {
		if err = r.denyWaiting(ctx, "the user typed /allow instead"); err != nil && !errors.Is(err, belay.ErrNotFound) {
			return err
		}
		if granted, err = r.requestAccess(ctx, request); err != nil {
			return err
		}
		return r.Session.Notify(ctx, "The user has opened more of the sandbox. "+granted)
	}, func([]belay.Event) string { return granted })
}

func (r runner) requestAccess(ctx context.Context, request accessRequest) (string, error) {
	args, err := json.Marshal(request)
	if err != nil {
		return "", err
	}
	var result belay.Result
	for e, err := range r.Session.CallTool(ctx, "request_access", args) {
		switch {
		case err != nil:
			return "", err
		case e.Approval != nil && r.leadsElsewhere(request.Path):
			r.awaitDecision(ctx, *e.Approval, e.Seq)
		case e.Approval != nil:
			if err := r.Session.Settle(ctx, e.Approval.Approve()); err != nil {
				return "", err
			}
		case e.Type == belay.EventToolResult:
			result = *e.Result
		}
	}
	if result.Code != belay.CodeOK {
		return "", errors.New(cmp.Or(result.Text, "Nothing was opened."))
	}
	return strings.Join(append([]string{result.Text}, result.Notes...), " "), nil
}

// leadsElsewhere reports whether a path goes through a link, which a command could have made.
func (r runner) leadsElsewhere(path string) bool {
	dir := r.Workspace
	if path == "~" || strings.HasPrefix(path, "~/") {
		dir, _ = os.UserHomeDir()
		path = "." + path[1:]
	}
	dir, _ = filepath.EvalSymlinks(dir)
	resolved, err := fspath.Resolve(dir, path)
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return err != nil || resolved != filepath.Clean(path)
}
