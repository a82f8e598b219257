//go:build linux

package checkpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/provider/replay"
)

// A bench is a workspace, and a session whose tool runs a command there.
type bench struct {
	testing.TB
	dir     string
	archive *Archive
	store   belay.Store
	tenant  string
	id      string
	hooks   []belay.Hook
	policy  belay.Policy
	more    []*belay.Tool
	during  func(context.Context)
}

func newBench(t testing.TB, setup string) *bench {
	b := &bench{TB: t, dir: t.TempDir(), id: "s", store: belay.NewMemoryStore()}
	b.useArchive(filepath.Join(t.TempDir(), "changes"))
	b.sh(setup)
	return b
}

func (b *bench) useArchive(dir string) {
	archive := Open(dir)
	b.Cleanup(func() { must(b, archive.Close()) })
	b.archive = archive
}

// process returns the bench as another process has it, for a session.
func (b *bench) process(id string) *bench {
	other := *b
	other.id = id
	other.useArchive(b.archive.dir)
	return &other
}

func sorted(list []string) []string { return slices.Sorted(slices.Values(list)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *bench) sh(command string) { b.Helper(); run(b, b.dir, nil, "sh", "-ec", command) }

func run(t testing.TB, dir string, stdin []byte, args ...string) {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, args[0]), args[1:]...)
	cmd.Dir, cmd.Stdin = dir, bytes.NewReader(stdin)
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CEILING_DIRECTORIES="+filepath.Dir(dir))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s\n%s", args, err, out, stdin)
	}
}

type fileArgs struct{ Path, Text string }

// tools are sh, write, look, and "do", which calls b.during.
func (b *bench) tools() []*belay.Tool {
	sh := belay.NewTool("sh", "", func(_ context.Context, in struct{ Command string }) (belay.Result, error) {
		b.sh(in.Command)
		return belay.Result{Process: &belay.Process{ExitCode: new(0)}}, nil
	})
	do := belay.NewTool("do", "", func(ctx context.Context, _ struct{}) (string, error) { b.during(ctx); return "", nil })
	sh.Access = func(context.Context, json.RawMessage) belay.Access { return belay.Access{Command: "sh"} }
	do.Access = sh.Access
	write := belay.NewTool("write", "", func(_ context.Context, in fileArgs) (string, error) {
		path := filepath.Join(b.dir, in.Path)
		return "", errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(in.Text), 0o644))
	})
	write.Access = func(_ context.Context, args json.RawMessage) belay.Access {
		var in fileArgs
		_ = json.Unmarshal(args, &in)
		return belay.Access{Writes: []string{filepath.Join(b.dir, in.Path)}}
	}
	look := belay.NewTool("look", "", func(context.Context, struct{}) (string, error) { return "", nil })
	look.ReadOnly = true
	return append([]*belay.Tool{sh, do, write, look}, b.more...)
}

func (b *bench) session(turns ...replay.Turn) *belay.Session {
	model := &replay.Model{Respond: func(*belay.Request) (next replay.Turn) { next, turns = turns[0], turns[1:]; return next }}
	c := belay.Config{Model: model, Store: b.archive.Wrap(b.store), Tools: b.tools(), Hooks: b.hooks, Policy: b.policy}
	offer, err := b.archive.Track(Workspace{Dir: b.dir, Hide: []string{"secret"}, Confined: func(context.Context) bool { return true }})
	must(b, err)
	c.Add(offer)
	agent, err := belay.New(c)
	if err != nil {
		b.Fatal(err)
	}
	return agent.Session(b.id).As(belay.Caller{Tenant: b.tenant})
}

func (b *bench) call(tool, args string) {
	b.Helper()
	if _, err := belay.Finish(b.session().CallTool(b.Context(), tool, json.RawMessage(args))); err != nil {
		b.Fatal(err)
	}
}

func arguments(command string) string {
	args, _ := json.Marshal(struct{ Command string }{command})
	return string(args)
}

func (b *bench) turn(command string) { b.Helper(); b.call("sh", arguments(command)) }

func (b *bench) diff() (patch string, rest Diff) {
	b.Helper()
	d, err := b.archive.Diff(b.Context(), b.session())
	if err != nil {
		b.Fatal(err)
	}
	return d.Patch, Diff{Missing: d.Missing, Notes: d.Notes}
}

func (b *bench) undo(skip bool) (string, error) {
	report, err := b.archive.Undo(b.Context(), b.session(), Options{Skip: skip})
	return report.String(), err
}

func (b *bench) redo(skip bool) (string, error) {
	report, err := b.archive.Redo(b.Context(), b.session(), Options{Skip: skip})
	return report.String(), err
}

func (b *bench) redoesTo(want map[string]string) {
	b.Helper()
	if _, err := b.redo(false); err != nil {
		b.Fatal(err)
	}
	b.is(want)
}

func (b *bench) undoesTo(want map[string]string) {
	b.Helper()
	if _, err := b.undo(false); err != nil {
		b.Fatal(err)
	}
	b.is(want)
}

func (b *bench) refuses(naming string) {
	b.Helper()
	before := picture(b, b.dir, true)
	_, err := b.undo(false)
	if _, ok := errors.AsType[*Conflict](err); !ok || !strings.Contains(err.Error(), naming) {
		b.Fatalf("got %v, want a conflict that says %q", err, naming)
	}
	b.is(before)
}

func (b *bench) now() map[string]string { return picture(b, b.dir, true) }

func (b *bench) is(want map[string]string) {
	b.Helper()
	if diff := cmp.Diff(want, b.now()); diff != "" {
		b.Fatalf("the workspace (-want +got):\n%s", diff)
	}
}

// picture describes a tree: exactly, or as far as git cares.
func picture(t testing.TB, dir string, exact bool) map[string]string {
	all := map[string]string{}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir || info.IsDir() && !exact {
			return err
		}
		mode := info.Mode()
		if !exact {
			mode &= fs.ModeType | 0o100
		}
		content, _ := os.Readlink(path)
		if mode.IsRegular() {
			data, _ := os.ReadFile(path)
			if content = string(data); len(data) > 1<<10 {
				content = hash(data)
			}
		}
		all[path[len(dir)+1:]] = mode.String() + " " + content
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// roundTrip checks a turn against git, forward and in reverse, and then undoes and redoes it.
func roundTrip(t *testing.T, setup, command string) {
	t.Helper()
	b, clone := newBench(t, setup), t.TempDir()
	run(t, b.dir, nil, "cp", "-a", ".", clone)
	before := b.now()
	b.turn(command)
	patch, report := b.diff()
	if len(report.Missing)+len(report.Notes) > 0 {
		t.Errorf("the report is %q", report)
	}
	run(t, clone, []byte(patch), "git", "apply", "--allow-empty")
	if diff := cmp.Diff(picture(t, b.dir, false), picture(t, clone, false)); diff != "" {
		t.Fatalf("after git apply (-want +got):\n%s\n%s", diff, patch)
	}
	after := b.now()
	if cmp.Equal(before, after) {
		return
	}
	b.undoesTo(before)
	if patch, _ := b.diff(); patch != "" {
		t.Errorf("after the undo, the patch is %s", patch)
	}
	b.redoesTo(after)
	if again, _ := b.diff(); again != patch {
		t.Errorf("after the redo, the patch is %s", again)
	}
}

func TestEveryKindOfChange(t *testing.T) {
	roundTrip(t, `seq 100 >text; printf 'a\r\nb\r\n' >crlf; printf 'no end' >open; printf 'caf\351\n' >latin; : >empty; : >gone-empty
		printf 'a\0b' >binary; printf '\0' >gone-binary; echo x >program; echo x >private; chmod 600 private; echo x >readonly; chmod 444 readonly
		ln -s text link; ln -s /etc/hostname gone-link; ln -s text was-link; echo x >was-file; echo x >becomes-folder
		mkdir -p gone/deep hollow becomes-file; echo x >gone/deep/file; echo x >becomes-file/file; chmod 700 gone`,
		`sed -i '3d;50s/$/!/;99d' text; printf 'a\r\nc\r\n' >crlf; echo ' yet' >>open; printf 'th\351\n' >>latin; echo x >empty; : >new-empty
		head -c 3000 /dev/urandom >>binary; printf '\0\0' >new-binary; chmod +x program; echo y >private; chmod 644 private; rm -f readonly; echo y >readonly
		ln -sf ../outside link; ln -s /nowhere new-link; rm was-link was-file becomes-folder; echo x >was-link; ln -s text was-file
		rm -r gone gone-* hollow becomes-file; echo x >becomes-file; mkdir -p becomes-folder new/deep; echo x >becomes-folder/file; echo x >new/deep/file
		echo x >'a b'; echo x >'"q\'; echo x >"$(printf 'line\nbreak\ttab')"; echo x >ünï; echo x >"$(printf '\377')"; : >'empty one'; echo '-- x' >./-dash`)
}

// Only a user other than root is stopped by these modes.
func TestReadOnlyFolders(t *testing.T) {
	b := newBench(t, "mkdir -p gone/deep locked; echo 0 >gone/deep/file; echo 0 >locked/file; chmod -R a-w gone")
	t.Cleanup(func() { b.sh("chmod -R u+w .") })
	before := b.now()
	b.turn("chmod -R u+w gone; rm -r gone; mkdir -p new/deep; echo 1 >new/deep/file; echo 1 >locked/file; chmod -R a-w new locked")
	after := b.now()
	b.sh("chmod u+w new") // as an undo that was cut short leaves it
	b.undoesTo(before)
	b.redoesTo(after)
}

func TestRandomTrees(t *testing.T) {
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		script := func() (commands string) {
			for range 8 {
				path := pick("a", "b", "c", "a/a", "a/b", "a.b", "b/a/a")
				var text string
				for range random.IntN(40) {
					text += pick(`x\n`, `y\n`, `z\n`, `\n`, `w`, `v\r\n`)
				}
				write := fmt.Sprintf("printf '%s' >%s", text, path)
				commands += fmt.Sprintf("(mkdir -p %s && %s) 2>/dev/null || true\n", filepath.Dir(path),
					pick(write, write, write, "rm -r "+path, "chmod +x "+path, "ln -sT /nowhere/x "+path, `printf '\0' >>`+path))
			}
			return commands
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) { roundTrip(t, script(), script()) })
	}
}

// FuzzPatch has git apply what writePatch writes, and then take it back.
func FuzzPatch(f *testing.F) {
	f.Add("a\nb\n", "a\nc")
	f.Add("", "\n")
	f.Add("a\x00", "")
	f.Add("1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n", "0\n1\n2\n3\n4\n6\n7\n8\n9\n10\n11\n")
	// Edits at every distance from each other, since that decides where hunks begin.
	random := rand.New(rand.NewPCG(1, 0))
	for range 30 {
		var old, now string
		for i, odds := 0, 4+random.IntN(20); i < 80; i++ {
			line := fmt.Sprintln(i % (1 + odds))
			old += line
			now += []string{"", "new\n", line + "new\n", line}[min(random.IntN(odds), 3)]
		}
		f.Add(old[:len(old)-random.IntN(2)], now[:len(now)-random.IntN(2)])
	}
	f.Fuzz(func(t *testing.T, old, now string) {
		var patch bytes.Buffer
		dir := t.TempDir()
		if err := errors.Join(os.WriteFile(filepath.Join(dir, "f"), []byte(old), 0o644), writePatch(&patch, "f", side{modeFile, old}, side{modeFile, now})); err != nil {
			t.Fatal(err)
		}
		for i, want := range []string{now, old} {
			run(t, dir, patch.Bytes(), []string{"git", "apply", "--allow-empty", "--reverse"}[:3+i]...)
			if got, _ := os.ReadFile(filepath.Join(dir, "f")); string(got) != want {
				t.Fatalf("got %q, want %q, from\n%s", got, want, &patch)
			}
		}
	})
}

func TestATurnWithoutEffectsTouchesNothing(t *testing.T) {
	b := newBench(t, "echo x >file")
	b.call("look", "{}")
	if _, err := os.Stat(b.archive.dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the archive was made: %v", err)
	}
	if _, err := b.undo(false); !errors.Is(err, errNothingToUndo) {
		t.Error(err)
	}
}

func TestEditsBetweenTurnsAreNotTheSessions(t *testing.T) {
	b := newBench(t, "seq 30 >file; seq 3 >tangled")
	b.turn("sed -i 2s/$/session/ file tangled")
	b.sh("sed -i 15s/$/user/ file; echo user >own; sed -i 2s/$/mine/ tangled")
	b.turn("sed -i 29s/$/session/ file; sed -i 2s/$/again/ tangled")
	patch, report := b.diff()
	if strings.Contains(patch, "user") || !strings.Contains(patch, "+2session\n") || !strings.Contains(patch, "+29session\n") {
		t.Errorf("the patch is\n%s", patch)
	}
	if len(report.Notes) != 1 || !strings.HasSuffix(report.Notes[0], ": tangled") {
		t.Errorf("the report is %q", report)
	}
}

func TestUndoGoesBackTurnByTurnAndTellsTheModel(t *testing.T) {
	b := newBench(t, "echo 0 >file")
	first := b.now()
	if _, err := b.session(replay.Call("sh", arguments("echo 1 >file")), replay.Call("sh", arguments("echo 1 >new")), replay.Say("done")).Run(b.Context(), belay.Text("Count")); err != nil {
		t.Fatal(err)
	}
	second := b.now()
	b.turn("echo 2 >file")
	b.turn("true")
	b.undoesTo(second)
	b.undoesTo(first)
	if _, err := b.undo(false); !errors.Is(err, errNothingToUndo) {
		t.Error(err)
	}
	var last string
	for e, err := range b.session().Events(b.Context(), 0) {
		if err == nil && e.Type == belay.EventNotice {
			last = e.Text
		}
	}
	if !strings.Contains(last, `the turn "Count" made to the workspace. Restored: file. Removed: new.`) {
		t.Errorf("the model is told %q", last)
	}
}

func TestUndoDestroysNothingThatChangedSince(t *testing.T) {
	for name, c := range map[string]struct{ turn, user, named string }{
		"edited":        {"echo 1 >d/file", "echo mine >>d/file", "d/file"},
		"new, edited":   {"echo 1 >new", "echo mine >>new", "new"},
		"made again":    {"rm d/file", "echo mine >d/file", "d/file"},
		"deleted":       {"echo 1 >d/file", "rm d/file", "d/file"},
		"mode":          {"chmod 600 d/file", "chmod +x d/file", "d/file"},
		"now a folder":  {"rm d/file; mkdir d/file", "echo mine >d/file/mine", "d/file"},
		"behind a link": {"rm d/file", "rmdir d; ln -s other d", "d/file"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "mkdir d other; echo 0 >d/file")
			b.run(shell(c.turn), shell("echo 1 >rest"))
			b.sh(c.user)
			b.refuses("Changed since: " + c.named + ".")
			want := b.now()
			delete(want, "rest")
			if summary, err := b.undo(true); err != nil || !strings.Contains(summary, "Removed: rest. The rest stays") {
				t.Fatal(summary, err)
			}
			b.is(want)
		})
	}
}

func TestRedoTakesBackTheLatestUndo(t *testing.T) {
	b := newBench(t, "echo 0 >file; echo .env >.gitignore; echo only copy >.env")
	b.turn("echo 1 >file")
	one := b.now()
	b.turn("mv .env moved")
	moved := b.now()
	if _, err := b.redo(false); !errors.Is(err, errNothingToRedo) {
		t.Error(err)
	}
	b.undoesTo(one)
	if _, err := b.undo(false); err != nil {
		t.Fatal(err)
	}
	none := b.now()
	b.turn("echo other >file")
	other := b.now()
	b.undoesTo(none)
	b.redoesTo(other)
	if _, err := b.redo(false); err == nil || !strings.Contains(err.Error(), "Changed since: file.") {
		t.Errorf("a redo over later work gives %v", err)
	}
	b.sh("echo 0 >file")
	b.redoesTo(one)
	b.redoesTo(moved)
}

func TestLinksAreNotFollowed(t *testing.T) {
	outside := t.TempDir()
	b := newBench(t, fmt.Sprintf("echo SECRET >%s/file; mkdir d secret; echo 0 >d/file; echo SECRET >secret/key; echo 0 >hard", outside))
	before, untouched := b.now(), picture(t, outside, true)
	b.turn(fmt.Sprintf("rm -r d; ln -s %[1]s d; ln -s %[1]s/file link; ln -s %[1]s/file .gitignore; mkfifo pipe", outside))
	b.sh("rm pipe")
	b.undoesTo(before)
	if diff := cmp.Diff(untouched, picture(t, outside, true)); diff != "" {
		t.Error(diff)
	}
	if stored := fmt.Sprint(contents(t, b.archive)); strings.Contains(stored, "SECRET") {
		t.Error("the archive holds what is outside or hidden")
	}
}

func contents(t *testing.T, a *Archive) (all string) {
	paths, _ := filepath.Glob(filepath.Join(a.dir, "*", "*"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if info, _ := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Fatalf("%s is not private: %v", path, err)
		}
		all += string(data)
	}
	return all
}

func TestWhatGitIgnores(t *testing.T) {
	b := newBench(t, `mkdir -p .git/info sub/build; echo '*.tmp' >.git/info/exclude; echo '*.log' >.gitignore
		printf '.env\nbuild/\n' >sub/.gitignore; echo key >sub/.env; echo 0 >sub/kept`)
	top := b.dir
	b.dir = filepath.Join(top, "sub")
	// Neither does .env become new, to be deleted by an undo, nor kept go.
	b.turn(`printf 'kept\nbuild/\n' >.gitignore; echo 1 >kept; touch a.log a.tmp build/out; git init -q nested`)
	patch, _ := b.diff()
	if n := strings.Count(patch, "diff --git"); n != 2 || !strings.Contains(patch, "-0\n+1\n") {
		t.Errorf("the patch is\n%s", patch)
	}
	const want = "Restored: .gitignore, kept. Removed: a.log, a.tmp. Changes in ignored folders stay: build, nested/.git."
	if summary, err := b.undo(false); err != nil || !strings.HasSuffix(summary, want) {
		t.Error(summary, err)
	}
	b.sh("test -f .env && test -f build/out && test -d nested/.git")
}

func TestLimitsAreSaid(t *testing.T) {
	b := newBench(t, "truncate -s 17M big same")
	b.turn("truncate -s 17M fresh")
	b.refuses("no copy: fresh.")
	if summary, err := b.undo(true); err != nil || b.now()["fresh"] == "" {
		t.Error(summary, err)
	}
	b.turn("echo x >>big; echo 1 >small")
	if patch, report := b.diff(); !strings.Contains(patch, "small") || fmt.Sprint(report.Missing) != "[what is over 16 MiB, cannot be read or did not fit: big]" {
		t.Errorf("%q\n%s", report, patch)
	}
	b.refuses("no copy: big.")
}

func TestSnapshotsGoWithTheirSession(t *testing.T) {
	b := newBench(t, "echo 0 >file")
	sessions := []belay.SessionKey{{ID: "s"}, {ID: "t"}, {Tenant: "acme", ID: "s"}}
	for i, key := range sessions {
		b.tenant, b.id = key.Tenant, key.ID
		b.sh(fmt.Sprintf("echo WAS-%d >file", i))
		b.turn("echo 0 >file")
	}
	for i, key := range sessions {
		b.tenant, b.id = key.Tenant, key.ID
		was := fmt.Sprint("WAS-", i)
		if patch, _ := b.diff(); strings.Count(patch, "WAS") != 1 || !strings.Contains(patch, was) || !strings.Contains(contents(t, b.archive), was) {
			t.Errorf("the patch of %v is\n%s", key, patch)
		}
		if err := b.session().Delete(b.Context()); err != nil || strings.Contains(contents(t, b.archive), was) {
			t.Errorf("%v is not gone: %v", key, err)
		}
	}
	if left, _ := os.ReadDir(b.archive.dir); len(left) != 1 {
		t.Errorf("the archive holds %v", left)
	}
}

// testdata/format1 was written by the first release, and must stay as it is.
func TestFormat1(t *testing.T) {
	b := newBench(t, "")
	b.useArchive(t.TempDir())
	key := belay.SessionKey{Tenant: "acme", ID: "s"}
	if err := os.CopyFS(b.archive.dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	shelves, err := b.archive.shelves(key)
	if err != nil || len(shelves) != 1 {
		t.Fatal(shelves, err)
	}
	// Its workspace has moved here, and holds what the crashed run left.
	b.sh("echo 1 >file; chmod 755 file; ln -s file link; mkdir folder; echo 3 >crashed; echo x >ignored; echo ignored >.gitignore; chmod 644 crashed .gitignore; chmod 755 folder")
	err = shelves[0].use(t.Context(), func(db *database) error { return db.exec(`UPDATE span SET workspace = ?`, []byte(b.dir)) })
	if err = errors.Join(err, os.Chtimes(shelves[0].mark(key), time.Time{}, time.Now())); err != nil {
		t.Fatal(err)
	}
	b.tenant = key.Tenant
	var turns []replay.Turn
	for _, id := range []string{"closed", "undone", "open"} {
		turn := replay.Call("look", "{}")
		turn.ToolCalls[0].ID = id
		turns = append(turns, turn, replay.Say("done"))
	}
	session := b.session(turns...)
	for range 3 {
		if _, err := session.Run(t.Context(), belay.Text("Go")); err != nil {
			t.Fatal(err)
		}
	}
	want, _ := os.ReadFile("testdata/format1.patch")
	if patch, report := b.diff(); patch != string(want) || len(report.Missing)+len(report.Notes) > 0 {
		t.Errorf("%q\n%s", report, patch)
	}
	for _, want := range []string{"Removed: crashed.", "Restored: file. Removed: link."} {
		if summary, err := b.undo(false); err != nil || !strings.HasSuffix(summary, want) {
			t.Error(summary, err)
		}
	}
	if err := shelves[0].use(t.Context(), func(db *database) error { return db.exec(`PRAGMA user_version = 3`) }); err != nil {
		t.Fatal(err)
	}
	must(t, b.archive.Close())
	if _, err := b.undo(false); err == nil || !strings.Contains(err.Error(), "upgrade Belay") {
		t.Errorf("a later format gives %v", err)
	}
}
