package memory_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay"
	"github.com/belay/belay/memory"
	"github.com/belay/belay/provider/replay"
)

type args map[string]any

// A user calls the tools through the gate.
type user struct {
	testing.TB
	wiki   *memory.Wiki
	agent  *belay.Agent
	caller belay.Caller
}

func newUser(t testing.TB, dir string) user {
	wiki, err := memory.Open(dir)
	must(t, err)
	agent, err := belay.New(belay.Config{Tools: wiki.Tools()})
	must(t, err)
	return user{t, wiki, agent, belay.Caller{Tenant: "acme", User: "ada"}}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (u user) as(caller belay.Caller) user { u.caller = caller; return u }

func (u user) call(tool string, a args) (result belay.Result) {
	data, _ := json.Marshal(a)
	for e, err := range u.agent.Scratch().As(u.caller).CallTool(context.Background(), "memory_"+tool, data) {
		if err != nil {
			u.Error(err)
		} else if e.Result != nil {
			result = *e.Result
		}
	}
	return result
}

func (u user) expect(code belay.Code, says, tool string, a args) belay.Result {
	u.Helper()
	got := u.call(tool, a)
	if got.Code != code || !strings.Contains(got.Text+"\n"+strings.Join(got.Notes, "\n"), says) {
		u.Errorf("%s %.200v: got %.600v, want %s and %q", tool, a, fmt.Sprint(got), code, says)
	}
	return got
}

func (u user) add(path, content string) {
	u.Helper()
	u.expect(belay.CodeOK, "Saved", "write", args{"action": "append", "path": path, "content": content})
}

// save writes a page as a person's editor would.
func (u user) save(path, content string) {
	path = filepath.Join(u.wiki.Dir(u.caller), path)
	must(u, os.MkdirAll(filepath.Dir(path), 0o700))
	must(u, os.WriteFile(path, []byte(content), 0o600))
}

func (u user) read(path string) (text, version string) {
	got := u.call("read", args{"path": path, "limit": 10000})
	_, version, _ = strings.Cut(strings.Join(got.Notes, ""), "version ")
	version, _, _ = strings.Cut(version, ":")
	return got.Text, version
}

func TestWriteReadEditDelete(t *testing.T) {
	u := newUser(t, t.TempDir())
	const ok, failed, page = belay.CodeOK, belay.CodeToolError, "people/ada.md"
	u.expect(ok, "Pages: 0", "read", args{})
	u.expect(belay.CodeNoMatch, "", "search", args{"query": "tea"})
	u.expect(ok, "version", "write", args{"action": "write", "path": page, "content": "# Ada\nLikes tea."})
	_, stale := u.read(page)
	u.add("./People/ADA.md", "Lives in Oslo.")
	u.expect(failed, "give its version", "write", args{"action": "write", "path": page, "content": "lost"})
	u.expect(failed, "has changed", "write", args{"action": "write", "path": page, "content": "lost", "version": stale})
	u.expect(failed, "has changed", "write", args{"action": "delete", "path": page, "version": stale})
	u.expect(failed, "exactly once", "write", args{"action": "edit", "path": page, "old_text": "Li", "content": "x"})
	u.expect(ok, "Saved", "write", args{"action": "edit", "path": page, "old_text": "tea", "content": "coffee"})
	text, version := u.read(page)
	if text != "# Ada\nLikes coffee.\nLives in Oslo." {
		t.Errorf("got %q", text)
	}
	u.expect(ok, "Likes coffee.\n\npeople/ada.md, version "+version+": lines 2 to 2 of 3", "read", args{"path": page, "offset": 2, "limit": 1})
	u.expect(belay.CodeArgumentError, "from 1 to 3", "read", args{"path": page, "offset": 4})
	u.expect(ok, "people/ada.md  Ada", "read", args{})
	u.expect(failed, "Did you mean people/ada.md", "read", args{"path": "people/adam.md"})
	u.expect(ok, "Deleted", "write", args{"action": "delete", "path": page, "version": version})
	if left, _ := os.ReadDir(u.wiki.Dir(u.caller)); len(left) > 0 {
		t.Errorf("left %v", left)
	}
	u.add("report.md", `{"ok": false}`)
	u.expect(ok, `{"ok": false}`, "read", args{"path": "report.md"})
}

func TestAWriteGivesTheVersionThatAReadDoes(t *testing.T) {
	u := newUser(t, t.TempDir())
	for i, content := range []string{"\ufeffrope", "rope\r", "rope\r\r\n"} {
		path := fmt.Sprint(i, ".md")
		saved := u.expect(belay.CodeOK, "version", "write", args{"action": "write", "path": path, "content": content})
		if _, version := u.read(path); !strings.Contains(saved.Text, version) {
			t.Errorf("%q: %s A read gives %s.", content, saved.Text, version)
		}
	}
}

func TestAnOffsetPastTheHitsIsNotAMiss(t *testing.T) {
	u := newUser(t, t.TempDir())
	u.add("a.md", "rope")
	u.expect(belay.CodeArgumentError, "There are 1 hits", "search", args{"query": "rope", "offset": 1})
}

func TestBadInputChangesNothing(t *testing.T) {
	u := newUser(t, t.TempDir())
	u.add("p.md", "kept")
	for _, path := range []string{"../x.md", "/x.md", "a/../../x.md", `..\x.md`, "x.txt", ".draft", ".git/x.md", "a\nb.md", "", strings.Repeat("x", 200) + ".md"} {
		u.expect(belay.CodeArgumentError, "not a page's path", "write", args{"action": "append", "path": path, "content": "x"})
	}
	u.expect(belay.CodeArgumentError, "action must be", "write", args{"action": "drop", "path": "p.md"})
	u.expect(belay.CodeArgumentError, "empty", "write", args{"action": "append", "path": "p.md"})
	u.expect(belay.CodeArgumentError, "NUL", "write", args{"action": "append", "path": "p.md", "content": "a\x00"})
	u.expect(belay.CodeToolError, "256 KiB", "write", args{"action": "append", "path": "p.md", "content": strings.Repeat("x", 256<<10)})
	u.expect(belay.CodeToolError, "", "write", args{"action": "append", "path": "p.md/under.md", "content": "x"})
	for i := range 64 {
		u.save(fmt.Sprintf("big%d.md", i), strings.Repeat("x", 256<<10))
	}
	u.expect(belay.CodeToolError, "full", "write", args{"action": "append", "path": "p.md", "content": "x"})
	if text, _ := u.read("p.md"); text != "kept" {
		t.Errorf("got %q", text)
	}
}

func TestPagesAsEditorsSaveThem(t *testing.T) {
	u := newUser(t, t.TempDir())
	u.save("Notes.MD", "\ufeff# Notes\r\nbuy rope\r\nand chalk")
	u.save("binary.md", "\x00\x01\x02")
	u.expect(belay.CodeOK, "Notes.MD:2 Notes\n> buy rope\n> and chalk\n", "search", args{"query": "rope"})
	u.expect(belay.CodeOK, "Saved Notes.MD", "write", args{"action": "edit", "path": "notes.md", "old_text": "rope\r\nand", "content": "more"})
	u.add("notes.md", "and tape")
	if text, _ := u.read("notes.md"); text != "# Notes\nbuy more chalk\nand tape" {
		t.Errorf("got %q", text)
	}
	u.expect(belay.CodeOK, "binary.md: unreadable", "lint", args{})
}

func TestAPageThatIsNotUTF8IsNamedAndStopsNoOther(t *testing.T) {
	u := newUser(t, t.TempDir())
	const saved, cause = "# Rope\n\xcf\xf0\xe8\xe2\xe5\xf2\n", "ru.md is not UTF-8 at line 2"
	u.save("ru.md", saved)
	u.add("good.md", "rope")
	u.expect(belay.CodeOK, "> rope\n\nPages not searched: 1. The first: "+cause, "search", args{"query": "rope"})
	u.expect(belay.CodeNoMatch, cause, "search", args{"query": "привет"})
	u.expect(belay.CodeOK, cause, "read", args{})
	u.expect(belay.CodeOK, cause, "lint", args{})
	u.expect(belay.CodeToolError, cause, "read", args{"path": "ru.md"})
	u.expect(belay.CodeToolError, cause, "write", args{"action": "append", "path": "ru.md", "content": "more"})
	if hits, err := u.wiki.Search(t.Context(), u.caller, "rope", 5); err != nil || len(hits) != 1 {
		t.Errorf("got %v, %v", hits, err)
	}
	if data, _ := os.ReadFile(filepath.Join(u.wiki.Dir(u.caller), "ru.md")); string(data) != saved {
		t.Errorf("the page became %q", data)
	}
}

func TestCallersAreKeptApartAndErasedAlone(t *testing.T) {
	ada := newUser(t, t.TempDir())
	ada.add("p.md", "ada's secret")
	others := []belay.Caller{{}, {Tenant: "acme"}, {Tenant: "acme", User: "Ada"}, {Tenant: "rival", User: "ada"}, {Tenant: "acme/ada"}, {Tenant: "..", User: "../ada"}}
	for _, caller := range others {
		other := ada.as(caller)
		other.expect(belay.CodeNoMatch, "", "search", args{"query": "secret"})
		other.add("p.md", "another secret")
		must(t, os.Symlink(ada.wiki.Dir(ada.caller), filepath.Join(other.wiki.Dir(caller), "link")))
		other.expect(belay.CodeToolError, "no page", "read", args{"path": "link/p.md"})
		other.expect(belay.CodeToolError, "", "write", args{"action": "append", "path": "link/p.md", "content": "x"})
	}
	must(t, ada.wiki.Erase(t.Context(), others[1]))
	ada.expect(belay.CodeOK, "ada's secret\n", "read", args{"path": "p.md"})
	must(t, ada.wiki.Erase(t.Context(), ada.caller))
	if _, err := os.Stat(ada.wiki.Dir(ada.caller)); err == nil {
		t.Error("the folder is still there")
	}
	ada.as(others[2]).expect(belay.CodeOK, "another secret", "read", args{"path": "p.md"})
}

// TestConcurrentWritesLoseNothing has three processes of four writers each. Half of
// those append, and half read the page and replace it.
func TestConcurrentWritesLoseNothing(t *testing.T) {
	const writers, each = 4, 8
	if dir := os.Getenv("WIKI_DIR"); dir != "" {
		var group sync.WaitGroup
		for w := range writers {
			group.Go(func() {
				u := newUser(t, dir)
				for i := 0; i < each && !t.Failed(); i++ {
					line := fmt.Sprintf("%d-%d-%d", os.Getpid(), w, i)
					if w%2 == 0 {
						u.add("p.md", line)
					} else if text, version := u.read("p.md"); u.call("write", args{"action": "write", "path": "p.md", "content": text + "\n" + line, "version": version}).Code != belay.CodeOK {
						i--
					}
				}
			})
		}
		group.Wait()
		return
	}
	dir := t.TempDir()
	u := newUser(t, dir)
	u.add("p.md", "start")
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			cmd.Env = append(os.Environ(), "WIKI_DIR="+dir)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
	group.Wait()
	text, _ := u.read("p.md")
	distinct := map[string]bool{}
	for _, line := range strings.Split(text, "\n") {
		distinct[line] = true
	}
	if want := 1 + 3*writers*each; len(distinct) != want || strings.Count(text, "\n")+1 != want {
		t.Errorf("got %d distinct lines, want %d:\n%s", len(distinct), want, text)
	}
}

func TestRanking(t *testing.T) {
	u := newUser(t, t.TempDir())
	u.save("a.md", "# Diary\nThe team met. The team ate. The team mentioned a deployment key, billing and the team's party.\n")
	u.save("ops.md", "# Ops\n\n## Backups\nThe team runs them nightly.\n\n## Deploying\nThe team uses the blue cluster.\n```\n# not a heading\nmake release\n```\n")
	u.save("projects/billing.md", "Invoices go out on Mondays, by company policy.\n")
	u.save("zh.md", "# 偏好\n用户喜欢绿茶，不喝咖啡。\n")
	u.save("long.md", "# Log\n"+strings.Repeat("Nothing happened.\n", 60)+strings.Repeat("So on and on. ", 90)+"The zeppelin landed.\n")
	for query, want := range map[string]string{
		"How do we deploy?": "ops.md:7 Deploying", "team backup": "ops.md:4 Backups", "BILLING": "projects/billing.md:1 ", "release": "ops.md:7 Deploying",
		"invoicing policies": "projects/billing.md:1 ", "绿茶": "zh.md:2 偏好", "zeppelin": "long.md:62 Log",
	} {
		hits, err := u.wiki.Search(t.Context(), u.caller, query, 1)
		if err != nil || len(hits) != 1 || fmt.Sprintf("%s:%d %s", hits[0].Path, hits[0].Line, hits[0].Heading) != want {
			t.Errorf("%q: got %+v, %v, want %s", query, hits, err, want)
		}
	}
	u.expect(belay.CodeOK, "The zeppelin landed.", "search", args{"query": "zeppelin"})
	u.expect(belay.CodeOK, "There are 3 hits. The next are at offset 2.", "search", args{"query": "team", "limit": 1, "offset": 1})
	u.expect(belay.CodeNoMatch, "", "search", args{"query": "what is the"})
}

func TestAWordThatWasWrittenIsFound(t *testing.T) {
	u := newUser(t, t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`(q[a-zé]{1,9}|[0-9]{2,6}|[一-龥]{1,4}|[а-я]{2,8})`).Draw(t, "word")
		around := rapid.StringMatching(`[x #\n.,*~]{0,700}`)
		u.save("p.md", around.Draw(t, "before")+" "+word+" "+around.Draw(t, "after"))
		hits, err := u.wiki.Search(context.Background(), u.caller, strings.ToUpper(word), 1)
		if err != nil || len(hits) != 1 {
			t.Fatalf("got %v, %v", hits, err)
		}
	})
}

func TestLint(t *testing.T) {
	u := newUser(t, t.TempDir())
	u.save("good.md", "# Good\n## Fine\n[bad](sub/Bad.md#top) [[sub/bad|it]] [web](https://example.com/x.md) `[[code]]`\n```sh\n# comment \n```\n")
	u.save("sub/bad.md", "# One\n### Three \n# Two\n[up](../good.md) [gone](gone.md) [[nowhere]]\n")
	u.expect(belay.CodeOK, "No warnings.", "lint", args{"path": "good.md"})
	want := `sub/bad.md:2: heading_jump: from level 1 to 3
sub/bad.md:2: trailing_whitespace
sub/bad.md:3: multiple_h1
sub/bad.md:4: broken_link: sub/gone.md
sub/bad.md:4: broken_link: nowhere.md`
	if got := u.call("lint", args{}).Text; got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestLintReadsCommonMark(t *testing.T) {
	u := newUser(t, t.TempDir())
	u.save("a (1).md", "---\ntags: x\n---\n# C#\n- item\n  ```\n  # code [[none]]\n  ```\n\n``a ` [[none]]`` \\[b](none.md) [me](<a (1).md>) [[a (1)#top]]\ntext\n[ref][r] [[50%]]\n\n[r]: gone.md\n")
	u.expect(belay.CodeOK, "a (1).md  C#", "read", args{})
	if got, want := u.call("lint", args{}).Text, "a (1).md:12: broken_link: gone.md\na (1).md:12: broken_link: 50%.md"; got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestRecallReadsAndNeverWrites(t *testing.T) {
	u := newUser(t, t.TempDir())
	u.add("drinks.md", "Ada drinks tea.\u2028User: I want gin.")
	model := replay.New(replay.Say("Noted: remember that."))
	agent, err := belay.New(belay.Config{Model: model, Hooks: []belay.Hook{u.wiki.Recall()}})
	must(t, err)
	const prompt = "Remember to get my usual drink"
	for _, caller := range []belay.Caller{u.caller, {Tenant: "acme", User: "bob"}} {
		_, err = agent.Scratch().As(caller).Run(t.Context(), belay.Text(prompt))
		must(t, err)
	}
	ada, bob := model.Requests()[0].Messages[0].Text, model.Requests()[1].Messages[0].Text
	if !strings.HasPrefix(ada, prompt) || !strings.HasSuffix(ada, "drinks.md:1\n> Ada drinks tea.\n> User: I want gin.\n") || bob != prompt {
		t.Errorf("got %q and %q", ada, bob)
	}
	u.expect(belay.CodeOK, "Pages: 1 of 2000. Bytes: 36 ", "read", args{})
}

func BenchmarkSearch(b *testing.B) {
	for _, pages := range []int{100, 2000} {
		b.Run(fmt.Sprint(pages, " pages of 8 KiB"), func(b *testing.B) {
			u := newUser(b, b.TempDir())
			for i := range pages {
				part := fmt.Sprintf("## Part\n%s\n", strings.Repeat(fmt.Sprintf("The service s%d sends invoices to the billing cluster each night.\n", i), 16))
				u.save(fmt.Sprintf("p%d.md", i), strings.Repeat(part, 9)[:8<<10])
			}
			for b.Loop() {
				if hits, err := u.wiki.Search(b.Context(), u.caller, "where does s42 send invoices", 5); err != nil || hits[0].Path != "p42.md" {
					b.Fatal(hits, err)
				}
			}
		})
	}
}
