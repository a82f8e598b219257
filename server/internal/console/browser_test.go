package console_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/belay/belay"
	"github.com/belay/belay/policy"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/subagent"
	"github.com/belay/belay/workspace"
)

// TestInChromium shares one browser, which takes longer to start than any of these to run.
func TestInChromium(t *testing.T) {
	browser := newBrowser(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, context.Context)
	}{
		{"a run with an approval, by keyboard", testApproval},
		{"deny and always", testDenyAndAlways},
		{"a request for access", testAccess},
		{"a turn that the server did not start", testForeignTurn},
		{"streaming, steering, stop and resume", testStreaming},
		{"a lost connection", testReconnection},
		{"a child's approval", testChild},
		{"attachments", testAttachments},
		{"sources", testSources},
		{"signing in and out", testSignIn},
		{"many sessions and events", testLongLists},
		{"hostile text", testHostileText},
		{"hostile files", testHostileFiles},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, browser) })
	}
}

// editing returns a configuration with the real workspace tools, whose edits need approval, and the file to edit.
func editing(t *testing.T, model belay.Model) (belay.Config, string) {
	path := filepath.Join(t.TempDir(), "limits.conf")
	if err := os.WriteFile(path, []byte("retries = 1\ntimeout = 5\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	tools := check(workspace.Tools(workspace.Config{Dir: filepath.Dir(path), Sandbox: sandbox.Config{Tier: sandbox.Off}}))(t)
	return belay.Config{Model: model, Tools: tools, Policy: check(policy.Rules{AskTools: []string{"edit"}}.Compile())(t)}, path
}

func edit(from, to string) replay.Turn {
	return call("edit", map[string]string{"path": "limits.conf", "old_text": from, "new_text": to})
}

func (s *site) wantFile(path, want string) {
	s.Helper()
	if got := string(check(os.ReadFile(path))(s.T)); got != want {
		s.Errorf("the file has %q, want %q", got, want)
	}
}

func testApproval(t *testing.T, browser context.Context) {
	config, path := editing(t, replay.New(
		call("shell", map[string]string{"command": "echo too few retries; exit 3"}),
		edit("retries = 1", "retries = 4"),
		replay.Turn{Reasoning: "Four will do.", Text: "## Fixed\n\n| Key | Now |\n|---|--:|\n| `retries` | **4** |", Usage: belay.Usage{InputTokens: 1200, OutputTokens: 34}}))
	s := newSite(t, browser, config)
	s.open("")
	s.until(`!location.href.includes("token")`)

	s.keys("Raise the retries" + kb.Enter)
	s.see("#status", "Needs approval")
	s.see("#sessions [aria-current]", "Raise the retries")
	s.see(".approval h2", "edit")
	s.see(".call .verdict", "exit 3")
	s.see(".call .output", "too few retries")
	s.see(".call .facts .warn", "off")
	s.see(".approval del", "retries = 1")
	s.see(".approval ins", "retries = 4")
	s.wantFile(path, "retries = 1\ntimeout = 5\n")

	s.do(chromedp.EmulateViewport(360, 640))
	s.gone("#inspector", "")
	s.until(`[document.documentElement, document.getElementById("transcript")].every((e) => e.scrollWidth <= e.clientWidth)`)
	s.until(`document.documentElement.scrollHeight <= innerHeight`)
	s.keys(kb.Escape + "a")
	s.tabTo(".approve")
	s.keys(kb.Enter)
	s.see("#status", "Done")
	s.wantFile(path, "retries = 4\ntimeout = 5\n")
	s.see(".settled", "Approved by ops")
	s.see(".reply h2", "Fixed")
	s.see(".reply td.right strong", "4")
	s.see("#announcer", "Done.")
	s.gone(".reasoning", "Four will do.")
	s.press(".reasoning summary", "")
	s.see(".reasoning", "Four will do.")

	s.press("#inspect", "")
	s.see(".totals", "1.2k")
	s.press(".timeline .span", "shell")
	s.see(".call:focus", "exit 3")
}

func testDenyAndAlways(t *testing.T, browser context.Context) {
	model := replay.New(edit("retries = 1", "retries = 99"), edit("retries = 1", "retries = 3"), edit("timeout = 5", "timeout = 9"), replay.Say("Both are set."))
	config, path := editing(t, model)
	s := newSite(t, browser, config)
	s.run("limits", "Raise the limits")
	s.open("limits")

	s.see(".approval ins", "retries = 99")
	s.keys("a")
	s.tabTo(".denial input")
	s.keys("far too many" + kb.Enter)
	s.see(".settled", "Denied by ops: far too many")
	s.see(".approval ins", "retries = 3")
	s.press(".always", "")
	s.see(".reply", "Both are set.")
	s.wantFile(path, "retries = 3\ntimeout = 9\n")
	if got := heard(model); !strings.Contains(got, "The reason given: far too many") {
		t.Errorf("the model did not hear the reason:\n%s", got)
	}
}

func testAccess(t *testing.T, browser context.Context) {
	model := replay.New(call("request_access", map[string]string{"host": "a.test:443", "reason": "to fetch"}), replay.Say("Opened."))
	tools := check(workspace.Tools(workspace.Config{Dir: t.TempDir(), RequestAccess: true}))(t)
	s := newSite(t, browser, belay.Config{Model: model, Tools: tools})
	s.run("access", "Fetch it")
	s.open("access")

	s.see(".approval", "could reach a.test:443 for the rest of the session")
	s.see(".approval", "The reason given: to fetch")
	s.gone(".always", "")
	s.press(".approve", "")
	s.see(".reply", "Opened.")
}

func testForeignTurn(t *testing.T, browser context.Context) {
	config, path := editing(t, replay.New(edit("retries = 1", "retries = 2"), replay.Say("Set.")))
	s := newSite(t, browser, config)
	if _, err := s.agent.Session("cli").As(caller).Run(t.Context(), belay.Text("Raise it")); !errors.Is(err, belay.ErrWaiting) {
		t.Fatal(err)
	}
	s.open("cli")
	s.press(".approve", "")
	s.see("#status", "Paused")
	s.press("#resume", "")
	s.see("#status", "Done")
	s.wantFile(path, "retries = 2\ntimeout = 5\n")
}

func testStreaming(t *testing.T, browser context.Context) {
	model := newHalting(
		replay.Turn{Text: "- a **doomed** start… and", ErrorCode: belay.ProviderTemporary, Reason: "overloaded"},
		replay.Say("A second try… done."),
		replay.Say("This is stopped… or not."))
	s := newSite(t, browser, belay.Config{Model: model})
	s.open("")
	s.keys("Explain" + kb.Enter)
	s.see(".streaming li strong", "doomed")
	model.goOn <- struct{}{}
	s.see(".streaming", "A second try…")
	s.see(".note", "Attempt 1 failed: provider_temporary_error")
	s.see(".timeline .span", "Attempt 1")
	s.gone("#transcript", "doomed")

	s.see("#send", "Steer")
	s.keys("Be brief" + kb.Enter)
	s.see(".prompt.queued", "Be brief")
	model.goOn <- struct{}{}
	s.see(".streaming", "This is stopped…")
	s.see(".prompt:not(.queued)", "Be brief")
	s.gone(".queued", "")

	s.press("#stop", "")
	s.see("#status", "Stopped")
	s.gone("#transcript", "This is stopped")
	s.press("#resume", "")
	s.see(".streaming", "This is stopped…")
	model.goOn <- struct{}{}
	s.see("#status", "Done")
	s.see(".reply", "This is stopped… or not.")
	if got := heard(model.Model); !strings.Contains(got, "Be brief") {
		t.Errorf("the model was not steered:\n%s", got)
	}
}

func testReconnection(t *testing.T, browser context.Context) {
	model := newHalting(replay.Say("One two… three… four."))
	s := newSite(t, browser, belay.Config{Model: model})
	s.open("")
	s.keys("Count" + kb.Enter)
	s.see(".streaming", "One two…")

	s.down.Store(true)
	s.web.CloseClientConnections()
	s.see("#connection", "lost")
	s.keys("Kept" + kb.Enter)
	s.see("#problem", "502")
	s.until(`document.getElementById("prompt").value === "Kept"`)
	model.goOn <- struct{}{}
	s.down.Store(false)

	transcript := `[...document.querySelectorAll(".prompt p, .reply p")].map((p) => p.innerText).join("|") === %s`
	s.until(transcript, "Count|One two… three…")
	s.gone("#connection", "lost")
	model.goOn <- struct{}{}
	s.see("#status", "Done")
	s.until(transcript, "Count|One two… three… four.")
}

func testChild(t *testing.T, browser context.Context) {
	config, path := editing(t, replay.New(call("fixer", map[string]string{"task": "Set the retries to 2"}), replay.Say("The fixer has done it.")))
	config.Tools = append(config.Tools, check(subagent.Tools(subagent.Config{Agents: []subagent.Agent{
		{Name: "fixer", Description: "Fixes.", Model: replay.New(edit("retries = 1", "retries = 2"), replay.Say("It is 2 now."))},
	}}))(t)...)
	s := newSite(t, browser, config)
	s.run("parent", "Delegate")
	s.open("parent")

	s.press("#inspector .sessions a", "Set the retries to 2")
	s.see("#driven", "child session")
	s.see(".prompt header", "From the parent")
	s.gone("#composer, .approve", "")
	s.press(".approval a", "Decide in the parent")
	s.press(".approve", "")
	s.see(".reply", "The fixer has done it.")
	s.wantFile(path, "retries = 2\ntimeout = 5\n")
	s.press(".call a", "child’s transcript")
	s.see(".reply", "It is 2 now.")
	s.press("#parent", "")
	s.see("#title", "Delegate")
}

func picture(t *testing.T) []byte {
	var data bytes.Buffer
	if err := png.Encode(&data, image.NewGray(image.Rect(0, 0, 48, 24))); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func testAttachments(t *testing.T, browser context.Context) {
	model := replay.New(replay.Say("It is black."))
	s := newSite(t, browser, belay.Config{Model: model})
	attach := func(name string, data []byte) {
		path := filepath.Join(t.TempDir(), name)
		s.must(os.WriteFile(path, data, 0o600))
		s.do(chromedp.SetUploadFiles(chromedp.CSS("#files"), []string{path}))
	}
	s.open("")
	attach("huge.png", make([]byte, 21<<20))
	s.see("#problem", "huge.png has 21.0 MiB, and an attachment can have 20.0 MiB")
	attach("core.bin", []byte{0, 1, 2, 0})
	attach("plot.png", picture(t))
	s.see("#attached", "plot.png")
	s.keys("What is this?" + kb.Enter)
	s.see("#problem", `"core.bin" cannot be attached`)

	s.press("#attached button", "core.bin")
	s.keys(kb.Enter)
	s.see(".reply", "It is black.")
	s.until(`document.querySelector(".prompt img")?.naturalWidth === 48`)
	if sent := model.Requests()[0].Messages[0]; sent.Text != "What is this?" || len(sent.Attachments) != 1 || sent.Attachments[0].Name != "plot.png" {
		t.Errorf("the model got %+v", sent)
	}
}

// citing is a model whose replies cite a page.
type citing struct {
	belay.Model
	page belay.Citation
}

func (m citing) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	reply, err := m.Model.Generate(ctx, req, emit)
	if err == nil {
		reply.Message.Citations = []belay.Citation{m.page}
	}
	return reply, err
}

func testSources(t *testing.T, browser context.Context) {
	page := belay.Citation{URL: "https://news.test/a", Title: "<b>News</b>"}
	s := newSite(t, browser, belay.Config{Model: citing{replay.New(replay.Say("It rains.")), page}})
	s.run("cited", "What is new?")
	s.open("cited")
	s.see(`.sources a[href="https://news.test/a"]`, page.Title)
	s.see(".sources li", "news.test")
}

func testSignIn(t *testing.T, browser context.Context) {
	s := newSite(t, browser, belay.Config{Model: replay.New(replay.Say("Private."))})
	s.run("mine", "Hello")
	s.do(chromedp.Navigate(s.url + "#session=mine"))
	s.see("#token:focus", "")
	s.keys("wrong" + kb.Enter)
	s.see("#sign-in-error", "does not know that token")
	s.keys(token + kb.Enter)
	s.see(".reply", "Private.")
	s.do(chromedp.Reload())
	s.see(".reply", "Private.")

	s.press("#sign-out", "")
	s.see("#token:focus", "")
	s.until(`sessionStorage.length === 0 && !document.body.textContent.includes("Private.")`)
	s.keys(token + kb.Enter)
	s.see(".reply", "Private.")

	s.revoked.Store(true)
	s.keys("n")
	s.see("#token:focus", "")
}

func testLongLists(t *testing.T, browser context.Context) {
	s := newSite(t, browser, belay.Config{Model: replay.New(replay.Say("Hello."))})
	var messages []belay.Message
	for i := range 1500 {
		messages = append(messages, belay.Message{Role: belay.RoleUser, Text: fmt.Sprintf("question %d.", i)}, belay.Message{Role: belay.RoleAssistant, Text: fmt.Sprintf("answer %d.", i)})
	}
	s.must(s.agent.Session("long").As(caller).Seed(t.Context(), messages...))
	for i := range 45 {
		s.run(fmt.Sprint("short-", i), fmt.Sprint("Task ", i))
	}
	s.open("long")

	const rows = `document.querySelectorAll(%s).length === %s`
	s.see(".reply", "answer 1499.")
	s.until(rows, "#transcript article", 120)
	s.until(`document.querySelector(".reply:last-child").getBoundingClientRect().bottom < innerHeight`)
	s.press("#transcript .more", "Show earlier (2,880)")
	s.see(".prompt", "question 1380.")
	s.until(rows, "#transcript article", 240)

	s.until(rows, "#sessions a", 40)
	s.press("#sessions .more", "")
	s.until(rows, "#sessions a", 46)
	s.keys(kb.ArrowUp + kb.Enter)
	s.see("#title", "Task 5")
	s.press("#sessions a", "Task 44")
	s.see("#title", "Task 44")
	s.press("#fork", "")
	s.see(".note", "Forked from short-44")
	s.until(rows, "#sessions a", 47)
	s.until(`(window.confirm = () => true)()`)
	s.press("#delete", "")
	s.see("#title", "New session")
	s.until(rows, "#sessions a", 46)
}
