//go:build linux

package checkpoint

// These tests are about whose a change is, and what an undo may remove.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/scope"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/subagent"
)

func shell(command string) replay.Turn { return replay.Call("sh", arguments(command)) }

func writing(path, text string) string {
	args, _ := json.Marshal(fileArgs{path, text})
	return string(args)
}

// thinking is a reply before which the user runs a command, if the bench has [bench.userActs].
func thinking(command string, reply replay.Turn) replay.Turn {
	reply.Text = "user: " + command
	return reply
}

func (b *bench) userActs() {
	b.hooks = []belay.Hook{{Text: func(_ context.Context, text *string) belay.Verdict {
		if command, ok := strings.CutPrefix(*text, "user: "); ok {
			b.sh(command)
		}
		return belay.Verdict{}
	}}}
}

func (b *bench) run(turns ...replay.Turn) belay.Outcome {
	b.Helper()
	outcome, err := b.session(append(turns, replay.Say("done"))...).Run(b.Context(), belay.Text("Go"))
	must(b, err)
	return outcome
}

func (b *bench) holds(want string) {
	b.Helper()
	var got []string
	for path, state := range picture(b, b.dir, false) {
		_, content, _ := strings.Cut(state, " ")
		got = append(got, path+"="+strings.ReplaceAll(strings.TrimSpace(content), "\n", ","))
	}
	if diff := cmp.Diff(sorted(strings.Fields(want)), sorted(got)); diff != "" {
		b.Fatalf("the workspace (-want +got):\n%s", diff)
	}
}

func (b *bench) mustUndo(o Options) Report {
	b.Helper()
	report, err := b.archive.Undo(b.Context(), b.session(), o)
	must(b, err)
	return report
}

// crashing runs a call that does f and then leaves what a process does that is killed.
func (b *bench) crashing(f func()) {
	saved := filepath.Join(b.TempDir(), "changes")
	b.during = func(context.Context) {
		f()
		run(b, "/", nil, "cp", "-a", b.archive.dir, saved)
	}
	b.call("do", "{}")
	b.useArchive(saved)
}

// awaitTick returns once files get later times than all so far.
func (b *bench) awaitTick() { time.Sleep(15 * time.Millisecond) }

func TestTheUsersEditsWhileTheModelThinksStay(t *testing.T) {
	b := newBench(t, "echo 0 >edited; echo 0 >deleted; seq 7 >shared")
	b.userActs()
	b.run(shell("echo 1 >new; sed -i s/1/one/ shared"),
		thinking("echo 1 >edited; rm deleted; echo 1 >made; sed -i s/4/mine/ shared", shell("sed -i s/7/seven/ shared")),
		thinking("echo 2 >>edited", replay.Say("")))
	if patch, report := b.diff(); strings.Count(patch, "diff --git") != 2 || strings.Contains(patch, "mine") || len(report.Notes) > 0 {
		t.Errorf("%q\n%s", report, patch)
	}
	after := b.now()
	b.mustUndo(Options{})
	b.holds("edited=1,2 made=1 shared=1,2,3,mine,5,6,7")
	b.redoesTo(after)
}

func TestACallThatOnlyWaitsTakesNoCheckpoint(t *testing.T) {
	b := newBench(t, "echo 0 >mine")
	b.policy = func(context.Context, belay.Call) belay.Verdict { return belay.Ask("") }
	session := b.session(shell("echo 2 >>mine"), replay.Say("done"))
	outcome, _ := session.Run(t.Context(), belay.Text("Go"))
	if _, err := os.Stat(b.archive.dir); err == nil || len(outcome.Waiting) != 1 {
		t.Fatalf("the archive was made, or nothing waits: %+v", outcome)
	}
	b.sh("echo 1 >>mine")
	must(t, session.Settle(t.Context(), outcome.Waiting[0].Approve()))
	_, err := belay.Finish(session.Resume(t.Context()))
	must(t, err)
	b.mustUndo(Options{})
	b.holds("mine=0,1")
}

func TestWhatChangesAfterACrashIsInDoubt(t *testing.T) {
	b := newBench(t, "mkdir d e; echo 0 >d/gone; echo 0 >e/deleted; echo 0 >edited")
	b.crashing(func() {
		b.sh("rm d/gone; echo 1 >d/new")
		for mark, done := b.archive.shelf(name("", b.dir)).mark(belay.SessionKey{ID: b.id}), time.Now(); !lastAlive(mark).After(done); {
			time.Sleep(time.Millisecond)
		}
	})
	b.awaitTick()
	b.sh("rm e/deleted; echo 1 >edited; echo 1 >made")
	// Another session is the first to look.
	b.process("other").turn("true")
	b.refuses("Perhaps changed by someone else: e/deleted, edited, made.")
	crashed := b.now()
	b.mustUndo(Options{Force: true})
	b.holds("d/gone=0 e/deleted=0 edited=0")
	b.redoesTo(crashed)
	b.mustUndo(Options{Skip: true})
	b.holds("d/gone=0 d/new=1 edited=1 made=1") // the new file could be what was deleted
}

func TestAnotherSessionsWritesDuringACommand(t *testing.T) {
	b := newBench(t, "")
	other := b.process("other")
	b.during = func(context.Context) {
		b.sh("echo 1 >ours")
		other.call("write", writing("d/theirs", "1"))
		b.sh("echo 1 >late")
	}
	b.call("do", "{}")
	b.mustUndo(Options{})
	b.holds("d/theirs=1")

	b.during = func(context.Context) { other.turn("echo 1 >either") }
	b.call("do", "{}")
	b.refuses("someone else: either.")
	other.refuses("someone else: either.")

	b.during = func(context.Context) { other.mustUndo(Options{Force: true}) }
	b.call("do", "{}")
	if patch, _ := b.diff(); strings.Count(patch, "diff --git") != 1 {
		t.Errorf("the other's undo is in the patch:\n%s", patch)
	}
}

func TestDeletingASessionTakesNoCopyThatAnotherNeeds(t *testing.T) {
	for _, during := range []bool{false, true} {
		b := newBench(t, "")
		other := b.process("other")
		other.turn("echo 1 >file")
		b.turn("true")
		remove := func() { must(t, other.session().Delete(t.Context())) }
		if !during {
			remove()
			remove = func() {}
		}
		b.during = func(context.Context) { remove(); b.sh("echo 2 >file") }
		b.call("do", "{}")
		b.mustUndo(Options{})
		b.holds("file=1")
	}
}

func TestAHiddenFileThatIsMadeAfterACrashIsNotRead(t *testing.T) {
	b := newBench(t, "")
	b.crashing(func() { b.sh("echo 1 >new") })
	b.diff()
	b.crashing(func() { b.sh("touch secret; rm secret"); b.process("other").turn("true") })
	b.sh("echo HIDDEN >secret")
	if patch, _ := b.diff(); strings.Contains(patch+contents(t, b.archive), "HIDDEN") {
		t.Errorf("it is in the archive, or in the patch:\n%s", patch)
	}
}

func TestAChangeToWhatAnotherSessionHidesIsNamed(t *testing.T) {
	b := newBench(t, "echo 0 >file")
	b.during = func(ctx context.Context) {
		other, err := b.process("other").archive.tracker(Workspace{Dir: b.dir, Hide: []string{"file"}})
		must(t, err)
		must(t, other.shelf("").use(ctx, func(db *database) error { _, err := db.look(ctx, "", other.place); return err }))
		b.sh("rm file")
	}
	b.call("do", "{}")
	b.refuses("no copy: file.")
}

func TestIgnoredFilesComeBack(t *testing.T) {
	b := newBench(t, "printf '.env\\nout/\\n*.big\\n*.o\\n' >.gitignore; mkdir out; echo 0 >.env; echo 0 >out/conf; truncate -s 2M a.big; touch $(seq -f %g.o 150)")
	before := b.now()
	outcome := b.run(replay.Call("write", writing(".env", "1")), replay.Call("write", writing("out/conf", "1")), replay.Call("write", writing("out/new", "1")),
		replay.Call("write", writing("a.big", "1")), shell("echo 2 >.env"))
	if patch, _ := b.diff(); patch != "" || len(outcome.Changes.Files) != 4 || !outcome.Changes.Files[0].Ignored {
		t.Errorf("%+v\n%s", outcome.Changes, patch)
	}
	b.undoesTo(before)

	b.turn("echo 1 >.env; echo 1 >>a.big; echo 1 >new")
	b.sh("echo mine >.env")
	if report := b.mustUndo(Options{}); fmt.Sprint(report.Left, report.Removed) != "[.env a.big] [new]" {
		t.Error(report)
	}
}

func TestUndoKeepsTheOnlyCopy(t *testing.T) {
	for _, commands := range []string{
		"mv results output", "mv results output; mkdir results", "mkdir output; mv results/data output",
		"cp -r results output # rm -r results", "mkdir output; head -c 2 big.log >output/data; rm big.log",
		"mv results first # mv first output", "mkdir output; mv results/data first # gzip first # zcat first.gz >output/data; rm first.gz",
		"mkdir output; mv results/data output; echo 1 >>output/data", "mkdir output; gzip <results/data >output/data # rm results/data",
	} {
		t.Run(commands, func(t *testing.T) {
			b := newBench(t, "printf 'results/\\n*.log\\n' >.gitignore; mkdir results; echo 0 | tee results/data >big.log; truncate -s 2M big.log")
			b.awaitTick()
			var turns []replay.Turn
			for command := range strings.SplitSeq(commands, "#") {
				turns = append(turns, shell(command))
			}
			b.run(append(turns, replay.Call("write", writing("new", "1")))...)
			b.refuses("the only copy of data that was moved or removed: output/data.")
			b.mustUndo(Options{Skip: true})
			b.sh("test -f output/data && test ! -e new")
		})
	}
	b := newBench(t, "echo node_modules >.gitignore; mkdir node_modules; echo 0 >a; tar cf t.tar a")
	b.awaitTick()
	b.turn("rmdir node_modules; mv a b; mkdir d; tar xf t.tar -C d; cp -p t.tar u.tar")
	if report := b.mustUndo(Options{}); fmt.Sprint(report.Left, report.Written, report.Removed) != "[node_modules] [a] [b d/a u.tar]" {
		t.Error(report)
	}
}

func TestUndoKeepsTheOnlyCopyThatReplacedAFile(t *testing.T) {
	b := newBench(t, "echo results >.gitignore; mkdir results; echo data >results/data; echo 0 >old")
	b.awaitTick()
	b.run(shell("mv results first"), shell("mv first/data old"))
	b.refuses("was moved or removed: old.")
}

func TestABuildInAnIgnoredFolderIsNoLoss(t *testing.T) {
	b := newBench(t, "echo out >.gitignore; mkdir out; echo 0 | tee out/a >out/b")
	b.awaitTick()
	b.turn("echo 1 >new; rm out/a; echo 1 >out/a; mkdir out/empty")
	if report := b.mustUndo(Options{}); fmt.Sprint(report.Removed, report.Stays.Folders) != "[new] [out]" {
		t.Error(report)
	}
}

func TestUndoNamesANestedRepository(t *testing.T) {
	b := newBench(t, "mkdir -p sub/.git; echo 0 | tee sub/.git/HEAD >sub/a")
	b.turn("mv sub moved")
	b.refuses("no copy: sub/.git.")
	b.turn("rm -r moved")
	if report := b.mustUndo(Options{}); fmt.Sprint(report.Written, report.Left) != "[moved/a] [moved/.git]" {
		t.Error(report)
	}
}

func TestUndoMakesNoHalfOfAMove(t *testing.T) {
	b := newBench(t, "echo .env >.gitignore; echo 0 >.env")
	b.run(shell("mv .env a; echo 1 >>a"), shell("mv a b"), shell("echo 1 >other"))
	b.sh("echo mine >.env")
	b.refuses("was moved or removed: b.")
	b.mustUndo(Options{Skip: true})
	b.holds(".gitignore=.env .env=mine b=0,1")
}

type job struct{ io.Closer }

func (job) Busy() bool   { return true }
func (job) Wanted() bool { return true }

func TestWhatChangesBesideAJobIsInDoubt(t *testing.T) {
	b := newBench(t, "")
	b.userActs()
	b.during = func(ctx context.Context) {
		_, err := scope.Value(ctx, b, func() (job, error) { return job{io.NopCloser(nil)}, nil })
		must(t, err)
	}
	b.run(replay.Call("do", "{}"), thinking("echo 1 >between", shell("echo 1 >ours")), thinking("echo 1 >last", replay.Say("")))
	b.sh("echo 1 >later")
	b.refuses("someone else: between, last.")
	b.mustUndo(Options{Force: true})
	b.holds("later=1")
}

func TestAChildsWorkIsItsParentsCalls(t *testing.T) {
	b := newBench(t, "")
	b.userActs()
	var err error
	b.more, err = subagent.Tools(subagent.Config{Agents: []subagent.Agent{{Name: "helper", Description: "It helps."}}})
	must(t, err)
	outcome := b.run(replay.Call("helper", `{"task":"Go"}`), thinking("echo 1 >mine", shell("echo 1 >childs")), thinking("echo 2 >mine", replay.Say("")))
	want := &belay.Changes{Files: []belay.FileChange{{Path: "childs", Kind: belay.FileAdded}}}
	if diff := cmp.Diff(want, b.results()[0].Changes); diff != "" || outcome.Changes.Files[0].Added != 1 {
		t.Error(diff, outcome)
	}
	b.mustUndo(Options{})
	b.holds("mine=2")
}

func (b *bench) results() (results []*belay.Result) {
	for e, err := range b.session().History(b.Context()) {
		if must(b, err); e.Type == belay.EventToolResult {
			results = append(results, e.Result)
		}
	}
	return results
}

func TestResultsAndOutcomesSayWhatChanged(t *testing.T) {
	const commit = "git -c user.name=a -c user.email=a@b commit -qm a"
	b := newBench(t, "git init -qb main; seq 9 >a; seq 3 >gone; git add .; "+commit)
	outcome := b.run(shell("sed -i s/1/x/ a; echo 1 >brief; rm gone"), shell("sed -i s/x/y/ a; rm brief; printf '\\0' >binary; git add .; "+commit),
		shell("git pack-refs --all; git status"), shell("git switch -qc other"))
	var got []*belay.Changes
	for _, r := range b.results() {
		got = append(got, r.Changes)
	}
	want := []*belay.Changes{
		{Files: []belay.FileChange{{Path: "a", Kind: "modified"}, {Path: "brief", Kind: "added"}, {Path: "gone", Kind: "deleted"}}},
		{Files: []belay.FileChange{{Path: "a", Kind: "modified"}, {Path: "binary", Kind: "added"}, {Path: "brief", Kind: "deleted"}}, Refs: []string{"refs/heads/main"}},
		nil,
		{Refs: []string{"HEAD", "refs/heads/other"}},
		{
			Files: []belay.FileChange{{Path: "a", Kind: "modified", Added: 1, Removed: 1}, {Path: "binary", Kind: "added"}, {Path: "gone", Kind: "deleted", Removed: 3}},
			Refs:  []string{"HEAD", "refs/heads/main", "refs/heads/other"},
		},
	}
	if diff := cmp.Diff(want, append(got, outcome.Changes)); diff != "" {
		t.Error(diff)
	}
	if report := b.mustUndo(Options{}); !strings.Contains(report.String(), "refs stay: HEAD, refs/heads/main, refs/heads/other.") {
		t.Error(report)
	}
}

// Each of these raises no event for the file that it changes, or more than inotify keeps.
func TestWhatEventsMiss(t *testing.T) {
	for name, f := range map[string]func(*bench){
		"a new hard link":   func(b *bench) { b.sh("ln d/a second; echo 1 >second") },
		"a link outside":    func(b *bench) { b.sh("echo 1 >../outside") },
		"a folder replaced": func(b *bench) { b.sh("cp -r d e; echo 1 >e/a; mv d f; mv e d; echo 2 >f/a") },
		"an overflow":       func(b *bench) { b.sh("for i in $(seq 6000); do : >x; : >y; done; echo 1 >d/a") },
		"a mapping": func(b *bench) {
			f, err := os.OpenFile(b.dir+"/d/a", os.O_RDWR, 0)
			must(b, err)
			data, err := unix.Mmap(int(f.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
			must(b, errors.Join(err, f.Close()))
			data[0] = '1'
			must(b, unix.Munmap(data))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "mkdir d; echo 0 >d/a; echo 0 >linked; ln linked ../outside")
			before := b.now()
			b.during = func(context.Context) { f(b) }
			b.call("do", "{}")
			b.undoesTo(before)
		})
	}
}

func TestAKilledUndoLeavesNothing(t *testing.T) {
	b := newBench(t, "")
	b.turn("mkdir d; echo 1 >d/a; echo 1 >b")
	b.sh("rm b; touch d/.belay-AAAAAAAAAAAA.tmp")
	b.undoesTo(map[string]string{})
	b.sh("touch .belay-AAAAAAAAAAAA.tmp")
	b.turn("true")
	b.holds("")
}
