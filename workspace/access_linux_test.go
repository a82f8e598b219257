package workspace_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/workspace"
)

// asking starts a run whose approvals go to decide.
func asking(t *testing.T, config workspace.Config, decide func(belay.Approval) belay.Decision, more ...*belay.Tool) *run {
	config.RequestAccess = true
	return start(t, config, func(c *belay.Config) {
		c.Tools = append(c.Tools, more...)
		c.OnApproval = func(ctx context.Context, s *belay.Session, a belay.Approval) {
			if err := s.Settle(ctx, decide(a)); err != nil {
				t.Error(err)
			}
		}
	})
}

func (r *run) request(a args) result {
	r.t.Helper()
	a["reason"] = "The task needs it."
	return r.call("request_access", a)
}

func TestAPathIsOpenedOnRequest(t *testing.T) {
	inBothTiers(t, func(t *testing.T, config sandbox.Config) {
		dir := folder(t, files{"../docs/a": "DOCS", "../docs/private/key": "KEY", "../other/b": "OTHER"})
		docs, lib := filepath.Join(dir, "../docs"), filepath.Join(dir, "../lib/new")
		config.Hide = []string{docs + "/private"}
		var shown []string
		r := asking(t, workspace.Config{Dir: dir, Sandbox: config}, func(a belay.Approval) belay.Decision {
			shown = append(shown, a.Preview)
			if strings.Contains(a.Preview, "other") {
				return a.Deny("not that")
			}
			always := a.Approve()
			always.Always = true
			return always
		})
		r.sh("ln -s ../docs link; cat ../docs/a").is(belay.CodeNonZeroExit)
		r.request(args{"path": "link"}).ok("can now read " + docs)
		r.request(args{"path": "../docs/a"}).ok("already")
		r.sh("cat ../docs/a").ok("DOCS")
		r.call("read", args{"path": "../docs/a"}).ok("DOCS")
		r.sh("echo >../docs/a || cat ../docs/private/key").is(belay.CodeNonZeroExit).without("KEY")
		r.call("write", write("../docs/a")).is(belay.CodePathBlocked)

		r.request(args{"path": "../other"}).is(belay.CodeApprovalDenied)
		r.sh("cat ../other/b").without("OTHER")

		r.request(args{"path": lib, "write": true}).ok()
		r.sh("echo made >" + lib + "/c").ok()
		r.call("write", write(lib+"/d")).ok()
		r.holds("../lib/new/c", "made\n")
		if want := "read and write " + lib + ", a new folder\nThe reason given: The task needs it."; len(shown) != 3 || shown[2] != want {
			t.Errorf("the user was shown %q", shown)
		}

		must(t, os.RemoveAll(lib))
		must(t, os.Symlink(filepath.Join(dir, "../other"), lib))
		r.call("read", args{"path": lib + "/b"}).is(belay.CodePathBlocked)
		r.sh("cat " + lib + "/b").without("OTHER")

		r.request(args{"host": "A.test"}).ok()
		if last := shown[len(shown)-1]; !strings.HasPrefix(last, "reach a.test, on every port\n") {
			t.Errorf("the user was shown %q", last)
		}
	})
}

func TestAnotherProcessMasksAGrantedSecretInInput(t *testing.T) {
	config := workspace.Config{Dir: folder(t, files{"../api/.env": "DB_PASSWORD=hunter2hunter2"}), RequestAccess: true}
	store := belay.NewMemoryStore()
	anew := func(turns ...replay.Turn) *belay.Session {
		tools, err := workspace.Tools(config)
		must(t, err)
		agent, err := belay.New(belay.Config{Model: replay.New(turns...), Tools: tools, Store: store,
			OnApproval: func(ctx context.Context, s *belay.Session, a belay.Approval) { _ = s.Settle(ctx, a.Approve()) }})
		must(t, err)
		return agent.Session("s")
	}
	_, err := belay.Finish(anew().CallTool(t.Context(), "request_access", encode(args{"path": "../api", "reason": "To read it."})))
	must(t, err)
	_, err = anew(replay.Say("no")).Run(t.Context(), belay.Text("Is it hunter2hunter2?"))
	must(t, err)
	must(t, anew().Notify(t.Context(), "It is hunter2hunter2."))
	var said string
	for e, err := range anew().Events(t.Context(), 0) {
		must(t, err)
		if said += e.Text; e.Message != nil {
			said += e.Message.Text
		}
	}
	if strings.Count(said, "[masked:DB_PASSWORD]") != 2 {
		t.Errorf("the log says %q", said)
	}
}

func TestSecretsInAGrantedPathAreMasked(t *testing.T) {
	dir := folder(t, files{
		"../api/deep/.env": "DB_PASSWORD=hunter2hunter2", "../api/log": "signed in with hunter2hunter2", "../prod.env": "API_KEY=opensesame99",
	})
	other := belay.NewTool("other", "", func(context.Context, struct{}) (string, error) { return "hunter2hunter2", nil })
	r := asking(t, workspace.Config{Dir: dir}, belay.Approval.Approve, other)
	r.request(args{"path": "../api"}).ok()
	r.call("other", args{}).ok("[masked:DB_PASSWORD]")
	r.call("read", args{"path": "../api/log"}).ok("[masked:DB_PASSWORD]")
	r.sh("cat ../api/deep/.env").ok("[masked:DB_PASSWORD]")
	r.request(args{"path": "../prod.env"}).ok()
	r.sh("cat ../prod.env").ok("[masked:API_KEY]")
	r.request(args{"path": "../out", "write": true}).ok()
	r.sh("echo NEW_SECRET=$((1234567 * 7654321))x >../out/.env; cat ../out/.env").ok("[masked:NEW_SECRET]")
}

func TestCommandsFollowAGrantedFileThatIsReplaced(t *testing.T) {
	inBothTiers(t, func(t *testing.T, config sandbox.Config) {
		dir := folder(t, files{"../lib/a": "old\n"})
		r := asking(t, workspace.Config{Dir: dir, Sandbox: config}, belay.Approval.Approve)
		r.request(args{"path": "../lib/a", "write": true}).ok()
		r.sh("cat ../lib/a").ok("old")
		r.call("read", args{"path": "../lib/a"}).ok()
		r.call("write", args{"path": "../lib/a", "content": "new\n"}).ok()
		r.sh("echo more >>../lib/a").ok()
		r.holds("../lib/a", "new\nmore\n")

		r.request(args{"path": "../lib", "write": true}).ok()
		r.sh("echo KEPT >$TMPDIR/a; sed -i s/new/newer/ ../lib/a").ok()
		r.sh("cat $TMPDIR/a").ok("KEPT")
	})
}

func TestAJobThatStartedApartIsPublishedOnceItIsAlone(t *testing.T) {
	testenv.Program(t, "python3")
	free := httptest.NewServer(nil)
	port := free.Listener.Addr().(*net.TCPAddr).Port
	free.Close()
	dir := folder(t, files{"../docs/a": "DOCS"})
	r := asking(t, workspace.Config{Dir: dir, Publish: []int{port}}, belay.Approval.Approve)
	r.call("shell", args{"command": "sleep 600", "background": true}).ok()
	r.request(args{"path": "../docs"}).ok()
	r.call("shell", args{"command": fmt.Sprint("python3 -m http.server -d ../docs ", port), "background": true}).ok("apart")
	r.call("job", args{"id": 1, "stop": true}).ok()
	r.sh(fmt.Sprintf("until (echo >/dev/tcp/127.0.0.1/%d) 2>/dev/null; do sleep 0.05; done", port)).ok()
	response, err := http.Head(free.URL + "/a")
	must(t, err)
	response.Body.Close()
}

func TestNobodyIsAskedForWhatCannotBeOpened(t *testing.T) {
	dir := folder(t, files{"../state/key": "KEY", "../repo/.git/config": "", "../frozen/a": "", "belay.toml": "", "a_test.go": ""})
	config := sandbox.Config{Hide: []string{"../state"}, ReadOnly: []string{"../frozen"}, Protect: []string{"*_test.go"}}
	r := asking(t, workspace.Config{Dir: dir, Sandbox: config}, func(a belay.Approval) belay.Decision {
		t.Errorf("asked about %s", a.Args)
		return a.Approve()
	})
	for _, path := range []string{"../state", "../state/key", "/proc/self/environ"} {
		r.request(args{"path": path}).is(belay.CodePathBlocked)
	}
	for _, path := range []string{".git/hooks", "../repo/.git/config", "../frozen/a", "belay.toml", "a_test.go"} {
		r.request(args{"path": path, "write": true}).is(belay.CodePathProtected)
	}
	r.request(args{"path": "/usr/bin"}).ok("already")
	for _, path := range []string{"/tmp", "/"} {
		r.request(args{"path": path}).is(belay.CodeArgumentError, "no /tmp")
	}
	r.request(args{"path": "../missing"}).is(belay.CodeToolError, "no such file")
	for _, a := range []args{{}, {"host": "a.test", "path": "/"}, {"host": "https://a.test/x"}, {"host": "*"}} {
		r.request(a).is(belay.CodeArgumentError)
	}

	guest := asking(t, workspace.Config{Dir: dir, Sandbox: sandbox.Config{Guest: true}}, belay.Approval.Approve)
	guest.request(args{"path": "../state"}).is(belay.CodeUnknownTool)
}

func TestAHostIsOpenedBesideAJob(t *testing.T) {
	testenv.Program(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "SERVED") }))
	defer server.Close()
	inBothTiers(t, func(t *testing.T, config sandbox.Config) {
		dir := folder(t, files{"../docs/a": "DOCS"})
		r := asking(t, workspace.Config{Dir: dir, Sandbox: config}, belay.Approval.Approve)
		r.call("shell", args{"command": "sleep 600", "background": true}).ok()
		r.sh("echo " + server.URL + " >$TMPDIR/url; curl -sS " + server.URL).is(belay.CodeNonZeroExit)
		r.request(args{"host": server.Listener.Addr().String()}).ok("can now reach")
		r.sh("curl -sS $(cat $TMPDIR/url)").ok("SERVED")

		r.request(args{"path": "../docs"}).ok("only a command that names the path")
		r.sh("cd ..; cat docs/a").is(belay.CodeNonZeroExit, "name it in the command or stop them")
		r.sh("cat ../docs/a; curl -sS " + server.URL).ok("DOCSSERVED")
		r.call("job", args{"id": 1, "stop": true}).ok("has ended")
		r.sh("cd ..; cat docs/a").ok("DOCS")
	})
}

func TestAGrantIsTheSessionsAndItsChildrens(t *testing.T) {
	dir := folder(t, files{"../docs/a": "DOCS"})
	readIn := func(ctx context.Context, s *belay.Session) (string, error) {
		outcome, err := belay.Finish(s.CallTool(ctx, "read", encode(args{"path": "../docs/a"})))
		return outcome.Text, err
	}
	probe := belay.NewTool("probe", "", func(ctx context.Context, in struct{ Child bool }) (string, error) {
		agent := belay.CallFrom(ctx).Agent
		if in.Child {
			return readIn(ctx, agent.Child(ctx, "reader"))
		}
		return readIn(ctx, agent.Session("another"))
	})
	r := asking(t, workspace.Config{Dir: dir}, belay.Approval.Approve, probe)
	r.request(args{"path": "../docs"}).ok()
	r.call("probe", args{"Child": true}).ok("DOCS")
	r.call("probe", args{"Child": false}).ok("outside the workspace")
}

func TestAScriptsGrantHoldsForItsLaterCalls(t *testing.T) {
	dir := folder(t, files{"../docs/a": "DOCS"})
	script := belay.NewTool("script", "", func(ctx context.Context, _ struct{}) (string, error) {
		agent := belay.CallFrom(ctx).Agent
		if _, err := belay.Finish(agent.Child(ctx, "1").CallTool(ctx, "request_access", encode(args{"path": "../docs", "reason": "To read."}))); err != nil {
			return "", err
		}
		outcome, err := belay.Finish(agent.Child(ctx, "2").CallTool(ctx, "read", encode(args{"path": "../docs/a"})))
		return outcome.Text, err
	})
	script.Repeatable = true
	asking(t, workspace.Config{Dir: dir}, belay.Approval.Approve, script).call("script", args{}).ok("DOCS")
}
