package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/jsonx"
)

// A scriptView shows the many sessions of a script as one run.
type scriptView struct {
	*driver
	stop context.CancelFunc

	mu sync.Mutex
	// always has the tools that the user has allowed for good, which each child
	// session would otherwise ask about anew.
	always map[string]bool
	// quiet has the calls that are running and have not been shown.
	quiet map[string]belay.ToolCall
	err   error
}

// fail stops the script if its output cannot be written.
func (v *scriptView) fail(err error) {
	if err != nil && v.err == nil {
		v.err = err
		v.stop()
	}
}

func (v *scriptView) observe(e belay.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	own := e.Session == v.session.ID()
	switch {
	case v.json:
		v.fail(printEvent(v.stdout, e))
	case own && e.Type == belay.EventRunStarted:
		v.view.Line(term.Dim, "session %s", e.Session)
	case own && e.Type == "script.progress":
		var p struct {
			Map                 string
			Done, Failed, Total int
		}
		_ = json.Unmarshal(e.Data, &p)
		line := fmt.Sprintf("%s: %d of %d done", p.Map, p.Done, p.Total)
		if p.Failed > 0 {
			line += fmt.Sprintf(", %d failed or waiting", p.Failed)
		}
		v.view.Line(term.Dim, "%s", line)
	case own, e.Type == belay.EventMessage:
	case e.Call != nil:
		v.showCall(e)
	default:
		v.view.Show(e)
	}
}

// showCall leaves out what goes well within a step, which would drown the rest.
func (v *scriptView) showCall(e belay.Event) {
	call := *e.Call
	call.ID, e.Call = e.Session+call.ID, &call // ids are unique only within a session
	started, quiet := v.quiet[call.ID]
	delete(v.quiet, call.ID)
	switch {
	case e.Type == belay.EventToolStarted && slices.Contains(stepTools, call.Name):
		v.quiet[call.ID] = call
		return
	case quiet && e.Result != nil && e.Result.Code == belay.CodeOK:
		return
	case quiet:
		v.view.Remember(started)
	case e.Type == belay.EventCallRequested: // for a refusal, which has no arguments of its own
		v.view.Remember(call)
	}
	v.view.Show(e)
}

// onApproval settles a call in the child that made it, so that the script need not
// stop. The script's own session only repeats what was left waiting there.
func (v *scriptView) onApproval(ctx context.Context, child *belay.Session, a belay.Approval) {
	if a.Child != "" {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.always[a.Tool] {
		// A call that cannot be settled stays waiting, and is reported so.
		_ = child.Settle(ctx, belay.Decision{CallID: a.CallID, Digest: a.Digest, Approved: true, Always: true})
		return
	}
	d := *v.driver
	d.session = child
	d.decide(ctx, a)
	for e, err := range child.Events(ctx, 0) {
		if d := e.Decision; err == nil && d != nil && d.CallID == a.CallID && d.Approved && d.Always {
			v.always[a.Tool] = true
		}
	}
}

func (v *scriptView) end(outcome belay.Outcome, err error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.err != nil:
		return &exitError{exitFailed, v.err}
	case errors.Is(err, belay.ErrMismatch):
		return &exitError{exitFailed, fmt.Errorf("%w\nSession %s has another script or input in it: undo the change, or use a new --session",
			err, term.Quote(v.session.ID()))}
	case outcome.Status == "":
		return sessionError(err)
	case outcome.Status == belay.RunFailed && !v.json:
		// The script's own line says more than the code of the turn around it.
		v.view.EndLine().Write(term.Red, err.Error()).EndLine()
		v.advise(&outcome)
		return &exitError{code: exitFailed}
	}
	return v.conclude(&outcome)
}

func (v *scriptView) print(line string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.json:
		body := fmt.Appendf(nil, `{"text":%s}`, jsonx.Quote(line))
		v.fail(printEvent(v.stdout, belay.Event{Type: "script.print", Session: v.session.ID(), Data: body}))
	case v.answers.IsTerminal():
		v.answers.Write(term.Plain, line+"\n")
	default:
		_, err := v.stdout.WriteString(line + "\n")
		v.fail(err)
	}
}
