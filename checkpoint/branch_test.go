//go:build linux

package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

const commitAll = "git add -A; git -c gc.auto=0 -c user.name=a -c user.email=a@b commit -qm a"

// branch returns the bench of a new session that works in a branch.
func (b *bench) branch(id string) *bench {
	b.Helper()
	made, err := b.archive.MakeBranch(b.Context(), belay.SessionKey{ID: id}, Workspace{Dir: b.dir, Hide: []string{"secret"}})
	must(b, err)
	in := b.process(id)
	in.dir = made.Dir
	return in
}

func (b *bench) merge(o Options) (Report, error) { return b.archive.Merge(b.Context(), b.session(), o) }

func TestABranchIsACopyThatMergesThreeWay(t *testing.T) {
	b := newBench(t, "seq 7 >both; echo 0 >gone; echo 0 >mine; mkdir secret; echo 0 >secret/key; printf '.env\\n*.log\\n' >.gitignore")
	in := b.branch("work")
	in.run(shell("sed -i s/1/one/ both; rm gone; mkdir d; echo 1 >d/new; echo 1 >build.log; test ! -e secret"), replay.Call("write", writing(".env", "1")))
	in.sh("chmod +x mine")
	b.sh("sed -i s/7/seven/ both; echo 1 >mine")
	if patch, _ := in.diff(); strings.Count(patch, "diff --git") != 4 || strings.Contains(patch, "seven") {
		t.Errorf("the patch is\n%s", patch)
	}
	report, err := in.merge(Options{})
	must(t, err)
	b.sh("test -x mine; rm .gitignore")
	b.holds("both=one,2,3,4,5,6,seven mine=1 d/new=1 .env=1 secret/key=0")
	if fmt.Sprint(report.Written, report.Removed) != "[.env both d/new mine] [gone]" {
		t.Error(report)
	}

	// What has been merged is not merged again, and an undo in the branch is a change like any other.
	b.sh("rm .env")
	in.turn("sed -i s/4/four/ both")
	_, err = in.merge(Options{})
	must(t, err)
	b.holds("both=one,2,3,four,5,6,seven mine=1 d/new=1 secret/key=0")
	in.mustUndo(Options{})
	_, err = in.merge(Options{})
	must(t, err)
	b.holds("both=one,2,3,4,5,6,seven mine=1 d/new=1 secret/key=0")

	must(t, in.session().Delete(t.Context()))
	if left, _ := filepath.Glob(b.archive.dir + "/*/*"); len(left) > 0 {
		t.Errorf("the archive holds %q", left)
	}
}

func TestAMergeNamesItsConflictsAndChangesNothing(t *testing.T) {
	b := newBench(t, "for f in text edited deleted kind; do echo 0 >$f; done; printf '\\0\\n1\\n2\\n3\\n' >binary; ln -s a link")
	in := b.branch("work")
	in.turn("echo 1 | tee text edited added fine; rm deleted kind; mkdir kind; sed -i s/1/x/ binary; ln -sf b link; truncate -s 17M big")
	b.sh("echo 2 | tee text deleted added kind; rm edited; sed -i s/3/x/ binary; ln -sf c link")
	before := b.now()
	_, err := in.merge(Options{})
	if conflict, ok := errors.AsType[*Conflict](err); !ok || fmt.Sprint(conflict.Paths) != "[added big binary deleted edited kind link text]" {
		t.Fatal(err)
	}
	b.is(before)
	if report, err := in.merge(Options{Skip: true}); err != nil || fmt.Sprint(report.Written) != "[fine]" {
		t.Error(report, err)
	}
	if _, err := in.merge(Options{}); !strings.Contains(fmt.Sprint(err), "Changed on both sides: added,") {
		t.Errorf("what was skipped then gives %v", err)
	}
}

func TestABranchHasGitOfItsOwn(t *testing.T) {
	for name, setup := range map[string]string{
		"a checkout":  "cp -a main/. work",
		"a worktree":  "git -C main worktree add -q ../work -b other",
		"a submodule": "git init -q top; git -C top -c protocol.file.allow=always submodule -q add ../main work; ln -s top/work work",
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "git init -qb main main; (cd main; echo 0 >a; head -c 9000000 /dev/urandom >big; "+commitAll+"); "+setup)
			top := b.dir
			b.dir, _ = filepath.EvalSymlinks(top + "/work")
			b.sh("echo 1 >staged; git add staged; echo 1 >a")
			before := picture(t, top, true)
			in := b.branch("work")
			in.turn(`test "$(git status --short)" = "$(printf ' M a\nA  staged')"; ` + commitAll + "; git gc -q; git fsck")
			b.dir = top
			b.is(before)
			if made, _ := b.archive.Branch(belay.SessionKey{ID: "work"}); len(made.Shared) != 1 {
				t.Errorf("it shares %q", made.Shared)
			}
		})
	}
}

func TestABranchGetsIgnoredFoldersWhenItNeedsThem(t *testing.T) {
	b := newBench(t, `printf 'deps/\nhuge/\n' >.gitignore; mkdir -p deps/bin deps/locked huge; echo 0 >deps/locked/a; chmod 555 deps/locked; truncate -s 3G huge/data
		echo "$PWD/deps $PWD ${PWD}2" | tee deps/bin/tool deps/other; ln -s $PWD/.gitignore deps/link`)
	t.Cleanup(func() { run(t, "/", nil, "chmod", "-R", "u+w", b.dir, b.archive.dir) })
	in := b.branch("work")
	in.call("write", writing("a", "1"))
	if _, err := os.Stat(in.dir + "/deps"); err == nil {
		t.Error("they were copied before any call needed them")
	}
	in.call("write", writing("deps/other", "1"))
	in.turn(fmt.Sprintf(`test "$(cat deps/bin/tool)" = "$PWD/deps $PWD %s2"; test $(readlink deps/link) = $PWD/.gitignore; test -f deps/locked/a -a ! -e huge; echo 1 >deps/new`, b.dir))
	report, err := in.merge(Options{})
	if must(t, err); fmt.Sprint(report.Written, report.Stays.Folders) != "[a deps/other] [deps]" {
		t.Error(report)
	}
}

func TestAForkAtACallHasTheFilesOfThatTime(t *testing.T) {
	b := newBench(t, "")
	b.run(shell("echo 1 >a"), shell("echo 2 >a; echo 1 >b"))
	fork := func(of *bench, id string, before int64) *bench {
		_, _, err := b.archive.ForkAt(t.Context(), of.session(), id, before, Workspace{Dir: b.dir}, Options{})
		must(t, err)
		made, err := b.archive.Branch(belay.SessionKey{ID: id})
		must(t, err)
		in := b.process(id)
		in.dir = made.Dir
		return in
	}
	early := fork(b, "early", b.events(belay.EventToolStarted)[1])
	early.holds("a=1")
	b.holds("a=2 b=1")
	if len(early.results()) != 1 || len(b.results()) != 2 {
		t.Error("the conversations have", len(early.results()), len(b.results()))
	}
	if _, _, err := b.archive.ForkAt(t.Context(), b.session(), "s", 1, Workspace{Dir: b.dir}, Options{}); err == nil {
		t.Error("a fork took an id that is in use")
	} else if _, err := b.archive.Branch(belay.SessionKey{ID: "s"}); !errors.Is(err, ErrNoBranch) {
		t.Errorf("that session was given a branch: %v", err)
	}

	// A fork of a branch merges into the workspace, also once its original has gone.
	early.turn("echo 1 >c")
	second := fork(early, "second", 0)
	must(t, early.session().Delete(t.Context()))
	_, err := second.merge(Options{})
	must(t, err)
	b.holds("a=1 c=1")
}

func TestABranchsPolicyIsTheWorkspaces(t *testing.T) {
	b := newBench(t, "")
	b.branch("work")
	made, _ := b.archive.Branch(belay.SessionKey{ID: "work"})
	policy := made.Policy(func(_ context.Context, c belay.Call) belay.Verdict { return belay.Ask(fmt.Sprint(c.Access)) })
	access := func(dir string) belay.Access {
		return belay.Access{Reads: []string{"/etc"}, Writes: []string{dir + "/a"}, Dir: dir, Command: "echo >" + dir + "/b"}
	}
	if got := policy(t.Context(), belay.Call{Access: access(made.Dir)}).Reason; got != fmt.Sprint(access(b.dir)) {
		t.Error(got)
	}
}

func TestAMergePassesOverWhatAPowerCutHasEmptied(t *testing.T) {
	b := newBench(t, "echo 0 | tee lost emptied; touch -d yesterday *")
	in := b.branch("work")
	in.turn(": >emptied; : >lost; touch -r " + b.dir + "/lost lost")
	_, err := in.merge(Options{})
	must(t, err)
	b.holds("lost=0 emptied=")
}

func TestAHalfMadeBranchIsRemoved(t *testing.T) {
	b := newBench(t, "")
	half := filepath.Join(b.archive.dir, branchesFolder, "0123456789abcde")
	must(t, os.MkdirAll(half+"/ws", 0o700))
	kept := b.branch("one")
	b.branch("two")
	if _, err := os.Stat(half); err == nil {
		t.Error("it is still there")
	}
	kept.turn("true")
}

func TestGitInABranchLeadsToTheCopy(t *testing.T) {
	const git = "git -c protocol.file.allow=always "
	b := newBench(t, "git init -q sub; (cd sub; echo 0 >a; "+commitAll+"); git init -q main; cd main; echo ignored >.gitignore; "+git+"submodule -q add ../sub sub; "+commitAll+`
		git worktree add -q ../work -b other; cd ../work; `+git+`submodule -q update --init; git worktree add -q ignored/nested -b nested; git config core.hooksPath $PWD/hooks`)
	top := b.dir
	b.dir += "/work"
	before := picture(t, top, true)
	in := b.branch("work")
	in.turn(`echo 1 >sub/a; git status --short >status; git config core.hooksPath >path; cd ignored/nested; git tag leaked || true`)
	in.sh(`grep -q "m sub" status; test "$(cat path)" = $PWD/hooks`)
	b.dir = top
	b.is(before)
}

func TestAVirtualEnvironmentThatIsNotIgnoredLeadsToTheCopy(t *testing.T) {
	b := newBench(t, `mkdir -p env/bin bin; touch env/pyvenv.cfg; echo "#!$PWD/env" | tee env/bin/tool >bin/own`)
	b.branch("work").sh(`test "$(cat env/bin/tool)" = "#!$PWD/env"; cmp bin/own ` + b.dir + "/bin/own")
}

func TestOnlyWholePathsAreRelocated(t *testing.T) {
	const others = " src/app/a ./app ~/app /usr/app https://app/a /apple /app.go "
	if got := relocator("/app", "/b")("/app:/app/a file:///app" + others + "/app."); got != "/b:/b/a file:///b"+others+"/b." {
		t.Error(got)
	}
}

func TestWhatIsMergedLeadsToTheWorkspace(t *testing.T) {
	b := newBench(t, "ln -s $PWD/a old; truncate -s 17M big")
	in := b.branch("work")
	in.turn("ln -s $PWD/a new; echo $PWD/a >text")
	_, _, err := b.archive.ForkAt(t.Context(), in.session(), "fork", 0, Workspace{}, Options{})
	must(t, err)
	for _, id := range []string{"fork", "work"} {
		report, err := b.process(id).merge(Options{})
		if err != nil || fmt.Sprint(report.Written) != "[new text]" {
			t.Fatal(id, report, err)
		}
		b.sh(`for path in $(readlink old new) $(cat text); do test $path = $PWD/a; done; rm new text`)
	}
}

func TestAMergeNamesWhatItLeavesBehind(t *testing.T) {
	b := newBench(t, "git init -q; echo '*.bin' >.gitignore; mkdir own other; touch own/gone.bin other/a other/b; truncate -s 17M own/same.bin; touch -d yesterday other/*")
	made, err := b.archive.MakeBranch(t.Context(), belay.SessionKey{ID: "work"}, Workspace{Dir: b.dir + "/own", Checkout: b.dir})
	must(t, err)
	in := b.process("work")
	in.dir = made.Dir
	in.turn("rm gone.bin; truncate -s 2M large.bin; echo 1 >../other/a")
	report, err := in.merge(Options{})
	must(t, err)
	for _, want := range []string{"Ignored files were not merged: gone.bin, large.bin.", "outside the workspace were not merged: ../other/a."} {
		if !strings.Contains(report.String(), want) {
			t.Errorf("want %q in: %s", want, report)
		}
	}
}

func TestIgnoredFilesThatAFileToolWroteMergeLikeAnyOther(t *testing.T) {
	b := newBench(t, `printf '.env\ndeps/\n' >.gitignore; mkdir deps; echo 0 >deps/a`)
	in := b.branch("work")
	in.run(replay.Call("write", writing(".env", "1")), replay.Call("write", writing("deps/a", "1")))
	if _, d := in.diff(); !strings.Contains(fmt.Sprint(d.Missing), "would bring: .env, deps/a") {
		t.Error(d)
	}
	b.sh("echo mine >.env")
	if _, err := in.merge(Options{}); !strings.Contains(fmt.Sprint(err), "Changed on both sides: .env.") {
		t.Fatal(err)
	}
	b.sh("rm .env")
	_, err := in.merge(Options{})
	must(t, err)
	b.sh("grep -q 1 deps/a; echo 0 >deps/a")
	if report, err := in.merge(Options{}); err != nil || report.Written != nil {
		t.Error("a second merge gives", report, err)
	}
	in.turn("rm -r deps .env")
	_, err = in.merge(Options{})
	must(t, err)
	b.sh("test -e deps/a -a -e .env")
}
