package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/runbox"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/nofollow"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/sandbox"
)

type grant runbox.Grant

func (g grant) String() string {
	switch {
	case g.Host != "":
		return "reach " + g.Host
	case g.Write:
		return "read and write " + g.Path
	}
	return "read " + g.Path
}

func (g grant) use() use {
	if g.Write {
		return writing
	}
	return reading
}

// access declares the grant, so that a policy on paths judges it too.
func (g grant) access() belay.Access {
	access := belay.Access{Ask: "the tools could " + g.String() + " for the rest of the session"}
	if g.Path != "" {
		access.Reads = []string{g.Path}
	}
	if g.Write {
		access.Writes = access.Reads
	}
	return access
}

type accessArgs struct {
	Host   string `json:"host,omitempty" jsonschema:"such as example.com, *.example.com or localhost:5432"`
	Path   string `json:"path,omitempty"`
	Write  bool   `json:"write,omitempty" jsonschema:"for a path"`
	Reason string `json:"reason"`
}

func (w *workspace) accessTool() *belay.Tool {
	t := newTool("request_access", "Ask the user to open one host or path to you for this session, when the task needs what --allow-net, "+
		"--allow-read or --allow-write would open. Ask for as little as will do.", w.requestAccess)
	t.Repeatable, t.ExplicitApproval = true, true
	t.Access = withArgs(func(ctx context.Context, in accessArgs) belay.Access {
		g, needed, err := w.wanted(ctx, in)
		if err != nil || !needed {
			return belay.Access{} // the handler says why
		}
		return g.access()
	})
	t.Preview = withArgs(func(ctx context.Context, in accessArgs) string {
		g, _, _ := w.wanted(ctx, in)
		what := oneLine(g.String())
		if _, err := os.Lstat(g.Path); g.Write && err != nil {
			what += ", a new folder"
		}
		if _, _, err := net.SplitHostPort(g.Host); g.Host != "" && err != nil {
			what += ", on every port"
		}
		return what + "\nThe reason given: " + clip.Line(in.Reason, 500)
	})
	return t
}

// wanted returns the grant that a request comes to, and whether the session lacks it.
func (w *workspace) wanted(ctx context.Context, in accessArgs) (g grant, needed bool, err error) {
	switch {
	case (in.Host == "") == (in.Path == ""):
		return g, false, belay.CodeArgumentError.Errorf("Give either host or path. For several, make a call for each.")
	case in.Host != "":
		if g.Host, err = sandbox.ParseHost(in.Host); err != nil {
			return g, false, belay.CodeArgumentError.Errorf("That is no host: %v.", err)
		}
		configured := slices.ContainsFunc(w.sandbox.Net, func(text string) bool { host, _ := sandbox.ParseHost(text); return host == g.Host })
		return g, w.sandbox.Tier != sandbox.Off && !configured && !slices.Contains(runbox.Grants(ctx), runbox.Grant(g)), nil
	}
	g.Write = in.Write
	if g.Path, err = w.resolve(in.Path); err != nil {
		return g, false, err
	}
	if needed, err = w.withGrants(ctx).checkGrant(g); err != nil || !needed {
		return g, false, err
	}
	if !g.Write && w.commandsRead(ctx, g.Path) {
		return g, false, nil
	}
	if !g.Write && fspath.Within(g.Path, "/tmp") {
		return g, false, belay.CodeArgumentError.Errorf("That would leave commands no /tmp to write to. Ask for a file or folder within it.")
	}
	if _, err := os.Lstat(g.Path); err != nil && (!g.Write || !errors.Is(err, fs.ErrNotExist)) {
		return g, false, failed("open", in.Path, err)
	}
	return g, true, nil
}

// commandsRead reports whether a path is readable with no grant, as the system's are.
// It spares the run's own sandbox, which a grant would replace at once.
func (w *workspace) commandsRead(ctx context.Context, path string) bool {
	trial, err := sandbox.New(w.sandbox)
	if err != nil {
		return false
	}
	defer trial.Close()
	view, _ := trial.View(ctx)
	return fspath.WithinAny(view.Read, path) && !fspath.WithinAny(view.Hide, path)
}

// checkGrant refuses a path that no approval opens, such as a hidden one, and reports
// whether it takes one.
func (z zones) checkGrant(g grant) (needed bool, err error) {
	z.askRead, z.askWrite = []string{g.Path}, []string{g.Path}
	return z.checkPath(g.Path, g.use())
}

func (w *workspace) requestAccess(ctx context.Context, in accessArgs) (belay.Result, error) {
	g, needed, err := w.wanted(ctx, in)
	call := belay.CallFrom(ctx)
	switch {
	case err != nil:
		return belay.Result{}, err
	case needed && call.Access.Ask != g.access().Ask: // the gate runs no call that asks until it is approved
		return belay.Result{}, belay.CodePathBlocked.Errorf("%s now leads elsewhere than when the call was checked. Try again.", in.Path)
	}
	// A grant that the sandbox cannot honour would fail every later command, so it is tried first.
	var notes []string
	if g.Host != "" {
		err = w.tryHost(ctx, g.Host)
	} else if needed {
		notes, err = w.tryPath(ctx, g)
	}
	if err != nil {
		return belay.Result{}, belay.CodeToolError.Errorf("Nothing was opened: %v", err)
	}
	if !needed {
		return belay.Result{Text: fmt.Sprintf("The tools can already %s.", g)}, nil
	}
	if parent := call.Parent(); call.Direct && parent.Session != "" {
		call = parent // a script makes each call in a child session, which ends with it
	}
	return belay.Result{Text: fmt.Sprintf("The tools can now %s, for the rest of the session.", g), Notes: notes}, call.Emit(runbox.EventGranted, g)
}

func (w *workspace) tryHost(ctx context.Context, host string) error {
	b, err := w.currentBox(ctx)
	if err != nil {
		return err
	}
	return b.Allow(ctx, host)
}

func (w *workspace) tryPath(ctx context.Context, g grant) (notes []string, _ error) {
	if _, err := os.Lstat(g.Path); err != nil {
		dir, err := nofollow.Open(existingParent(g.Path), g.Path, true)
		if err != nil {
			return nil, err
		}
		dir.Close()
	}
	trial, err := sandbox.New(widened(w.sandbox, append(w.openedTo(ctx), g)))
	if err != nil {
		return nil, err
	}
	defer trial.Close()
	if r, err := w.runner(ctx); err == nil && r.Busy() {
		notes = []string{"While jobs are running, only a command that names the path gets it."}
	}
	_, err = trial.Check(ctx)
	return notes, err
}

func existingParent(path string) string {
	for {
		if _, err := os.Lstat(path); err == nil || path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}

// grantedPaths returns the session's, but for one that is gone, leads elsewhere or has been closed since.
func (w *workspace) grantedPaths(ctx context.Context) (grants []grant) {
	for _, g := range runbox.Grants(ctx) {
		if !w.mayRequest || !isReal(g.Path) {
			continue
		}
		if _, err := w.checkGrant(grant(g)); err == nil {
			// Drop those that it takes in, so that replacing their files needs no new sandbox.
			grants = slices.DeleteFunc(grants, func(old grant) bool { return fspath.Within(g.Path, old.Path) && (g.Write || !old.Write) })
			grants = append(grants, grant(g))
		}
	}
	return grants
}

// withGrants returns the workspace with the paths that the call's session has been granted.
func (w *workspace) withGrants(ctx context.Context) *workspace {
	wider := *w
	for _, g := range w.grantedPaths(ctx) {
		wider.readable = append(slices.Clip(wider.readable), g.Path)
		if g.Write {
			wider.writable = append(slices.Clip(wider.writable), g.Path)
		}
	}
	return &wider
}
