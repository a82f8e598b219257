package workspace_test

import (
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/workspace"
)

func needTier(t *testing.T, tier sandbox.Tier) {
	box, err := sandbox.New(sandbox.Config{Tier: tier, Workspace: t.TempDir()})
	must(t, err)
	defer box.Close()
	if _, err := box.Check(t.Context()); err != nil {
		testenv.Skip(t, "%v", err)
	}
}

func TestConfinedShell(t *testing.T) {
	for _, tier := range []sandbox.Tier{sandbox.Namespaces, sandbox.Landlock} {
		t.Run(string(tier), func(t *testing.T) {
			needTier(t, tier)
			t.Setenv("EXAMPLE_API_KEY", "SECRET")
			dir := folder(t, files{"f": "text\n", "../key": "SECRET", "../docs/f": "SECRET", "../ro/f": "shown"})
			r := start(t, workspace.Config{Dir: dir, AskRead: []string{"../docs"}, Sandbox: sandbox.Config{Tier: tier, Read: []string{"../ro"}}})

			if got := r.call("shell", makes("cp f g", "g")).ok(); got.Process.Sandbox != string(tier) || len(got.Artifacts) != 1 {
				t.Errorf("got %+v and %+v", got.Process, got.Artifacts)
			}
			r.sh("echo a; echo b >&2; echo c").says("a\nb\nc\n")
			r.sh("grep zzz f").is(belay.CodeNoMatch)
			r.sh("grep zzz <missing").is(belay.CodeNonZeroExit)
			r.sh("env").ok().without("SECRET")
			r.sh("cat "+dir+"/../key").is(belay.CodeNonZeroExit, "--allow-read").without("SECRET")
			r.sh("cat ../docs/f").is(belay.CodeNonZeroExit).without("SECRET")
			r.call("shell", args{"command": "cat f", "workdir": "../ro"}).says("shown")
			r.sh("touch ../ro/new").is(belay.CodeNonZeroExit)
			r.lacks("../ro/new")
			r.call("shell", args{"command": "echo so far; sleep 600", "timeout_sec": 0.5}).is(belay.CodeToolTimeout).says("so far\n")

			// A command cannot have the file tools do what it may not.
			r.sh("ln -s ../key soft; ln ../key hard; ln ../ro/f alias; true").ok()
			r.call("read", args{"path": "soft"}).is(belay.CodePathBlocked)
			r.call("grep", grep("SECRET")).is(belay.CodeNoMatch)
			r.call("write", write("alias")).ok()
			r.holds("../ro/f", "shown")

			released := holder(t, dir)
			r.call("shell", args{"command": "exec 3>held; mkfifo $TMPDIR/p; cat $TMPDIR/p; touch got; sleep 600", "background": true}).ok()
			r.sh("until [ -p $TMPDIR/p ]; do sleep 0.02; done; echo hello >$TMPDIR/p; until [ -e got ]; do sleep 0.02; done").ok()
			r.end()
			released()
		})
	}
}

func TestCommandCannotMoveWhatIsGuardedIntoReach(t *testing.T) {
	inBothTiers(t, testCommandCannotMoveWhatIsGuardedIntoReach)
}

func testCommandCannotMoveWhatIsGuardedIntoReach(t *testing.T, config sandbox.Config) {
	dir := folder(t, files{"a/b/key": "SECRET", ".git/config": "old", ".git/HEAD": "", "belay.toml": "old"})
	r := start(t, workspace.Config{Dir: dir, Sandbox: sandbox.Config{Tier: config.Tier, Hide: []string{"a/b/key"}}})
	r.sh("ln a/b/key copy; ln .git/config one; ln belay.toml two; mv a/b a/c; mv a z; true").ok()
	r.call("grep", grep("SECRET")).is(belay.CodeNoMatch)
	r.call("write", write("one"))
	r.call("write", write("two"))
	r.holds(".git/config", "old")
	r.holds("belay.toml", "old")
}

func TestSandboxThatCannotStartRunsNothing(t *testing.T) {
	r := start(t, workspace.Config{Dir: folder(t, nil), Sandbox: sandbox.Config{Tier: sandbox.Seatbelt}})
	for _, background := range []bool{false, true} {
		got := r.call("shell", args{"command": "touch ran", "background": background}).is(belay.CodeToolUnavailable, "Config.Tier")
		if got.Process == nil || got.Process.PreExecFailure == "" || got.Process.ExitCode != nil {
			t.Errorf("got %+v", got.Process)
		}
	}
	r.lacks("ran")
	r.call("write", write("f")).ok()
}
