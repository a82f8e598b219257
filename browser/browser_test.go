//go:build linux

package browser_test

import (
	"encoding/json"
	"fmt"
	"image/png"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/browser"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/workspace"
)

const ok, failed = belay.CodeOK, belay.CodeToolError

const form = `<title>Sign up</title><body style="background: rgb(0, 0, 255)"><h1>Join <em>us</em></h1>
<p>Two <b>bold</b>ly   spaced<br>lines<span hidden>SECRET</span></p>
<ul><li>one<li><a href="/widgets" target="_blank">Widgets</a></ul>
<table><tr><th>a<th>b<tr><td>1<td>2</table>
<form method="post" action="/echo">
<p><label>Name <input name="name" value="old"></label> <input type="password" name="pw" placeholder="Password" value="SECRET">
<p><label>Rope <select name="rope"><option value="s">Static<option value="d">Dynamic</select></label>
<p><input type="date" name="day" aria-label="Day"> <textarea name="bio" title="Bio">old</textarea> <input name="code" maxlength="2">
<p style="margin-top: 3000px"><input type="checkbox" id="c" name="agree" style="position: absolute; left: -999px"><label for="c">Agree</label>
<button disabled>Later</button> <button>Send</button></form>`

const formText = `Title: Sign up

# Join us
Two boldly spaced
lines
- one
- [1] link "Widgets" "/widgets"
a | b
1 | 2
Name [2] text "Name" = "old" [3] password "Password" (filled)
Rope [4] select "Rope" = "Static" of "Static", "Dynamic"
[5] date "Day" = "" [6] textarea "Bio" = "old" [7] text "code" = ""
[8] checkbox "Agree" (not checked)
Agree [9] button "Later" (disabled) [10] button "Send"`

const widgets = `<p id="out"></p>
<button onclick="out.textContent = confirm('Sure?') ? 'deleted' : 'kept'">Delete</button>
<div style="cursor: pointer" id="more">More</div><script>more.onclick = async () => out.textContent = await (await fetch('/echo?n=2')).text()</script>
<button onclick="window.open('/form')">Pop</button><input type="file" name="Upload">
<div style="position: relative"><button>Under</button><div style="position: absolute; inset: 0">Cookies</div></div>
<div id="host"></div><script>host.attachShadow({mode: 'open'}).innerHTML = '<button onclick="out.textContent = 6 * 7">Shadow</button>'</script>
<iframe src="/frame"></iframe><form action="/echo"><input name="q"></form>`

func TestFillsInAForm(t *testing.T) {
	t.Parallel()
	s := serve(t, map[string]string{"/form": form, "/widgets": widgets, "/frame": `<button onclick="parent.out.textContent = 'from the frame'">Framed</button>`})
	u := visit(t, browser.Config{Sandbox: sandbox.Config{Net: []string{s.host}}})
	u.expect("read", args{}, failed, "No page is open")
	u.expect("open", args{"url": s.URL + "/form"}, ok, formText)

	shot := u.expect("screenshot", args{"full_page": true}, ok).Attachments[0]
	blob, err := u.session.Open(t.Context(), shot.SHA256)
	must(t, err)
	picture, err := png.Decode(blob)
	must(t, err)
	if r, _, b, _ := picture.At(picture.Bounds().Dx()/2, 1500).RGBA(); r != 0 || b != 0xffff {
		t.Errorf("the screenshot of %v is not of the whole blue page", picture.Bounds())
	}

	u.fill("Name", "Åsa 山田", ok, `= "Åsa 山田"`)
	u.fill("Password", "", ok, "(empty)")
	u.fill("Rope", "steel", failed, "no such option", `"Dynamic"`)
	u.fill("Rope", "dynamic", ok, `= "Dynamic"`)
	u.fill("Day", "Friday", failed, "ISO")
	u.fill("Day", "2026-12-25", ok)
	u.fill("Bio", `"); <b>`, ok)
	u.fill("code", "12345", ok, `= "12"`)
	u.fill("Agree", "yes", failed, "click it")
	u.click("Agree", ok, "(checked)")
	u.click("Later", failed, "disabled")
	send := u.ref("Send")
	u.click("Send", ok, `got map[agree:[on] bio:["); <b>] code:[12] day:[2026-12-25] name:[Åsa 山田] pw:[] rope:[d]]`)

	u.expect("open", args{"url": s.URL + "/missing"}, failed, "404")
	u.expect("open", args{"url": s.URL + "/form?again"}, ok)
	u.expect("click", args{"ref": send}, failed, "not on the page")
	u.click("Widgets", ok, "/widgets")
	u.click("Delete", ok, "kept", `"Sure?". It was dismissed`)
	u.expect("click", args{"ref": u.ref("Delete"), "confirm": true}, ok, "deleted")
	u.click("More", ok, "got map[n:[2]]")
	u.click("Pop", ok, "closed a window")
	u.click("Upload", ok, "uploads none")
	u.click("Under", failed, `covered by "Cookies"`)
	u.click("Shadow", ok, "42")
	u.click("Framed", ok, "from the frame")
	u.expect("type", args{"ref": u.ref("q"), "text": "rope", "submit": true}, ok, "got map[q:[rope]]")
}

func TestRecoversFromAPageThatHangs(t *testing.T) {
	t.Parallel()
	s := serve(t, map[string]string{"/": `<button onclick="for (;;);">Spin</button><script>document.write('seen ', localStorage.seen); localStorage.seen = 'yes'</script>`})
	u := visit(t, browser.Config{Sandbox: sandbox.Config{Net: []string{s.host}}})
	u.expect("open", args{"url": s.URL}, ok, "seen undefined")
	u.expect("open", args{"url": s.URL + "/"}, ok, "seen yes")
	u.expect("click", args{"ref": u.ref("Spin"), "timeout_sec": 1}, belay.CodeToolTimeout)
	u.expect("open", args{"url": s.URL + "/?again"}, ok, "seen undefined", "fresh state")
}

func TestObeysTheNetworkPolicy(t *testing.T) {
	t.Parallel()
	closed := serve(t, map[string]string{"/": "SECRET"})
	closedByName := strings.Replace(closed.URL, "127.0.0.1", "localhost", 1)
	allowed := serve(t, map[string]string{
		"/redirect": "->" + closed.URL,
		"/": fmt.Sprintf(`<img src="/own.png"><img src="%[1]s/img"><script src="%[2]s/script"></script><iframe src="%[1]s"></iframe><img src="/redirect">
			<script>fetch("%[1]s/fetch"); navigator.sendBeacon("%[1]s/beacon"); new WebSocket("ws://%[3]s/socket");
			new Worker(URL.createObjectURL(new Blob(['fetch("%[1]s/worker")'])))</script>shown`, closed.URL, closedByName, closed.host),
	})
	u := visit(t, browser.Config{Sandbox: sandbox.Config{Net: []string{allowed.host}}})
	u.expect("open", args{"url": allowed.URL}, ok, "shown", closed.host)
	u.expect("open", args{"url": allowed.URL + "/redirect"}, failed, "--allow-net")
	u.expect("open", args{"url": closed.URL}, failed, "--allow-net")
	if closed.requests() != "" || !strings.Contains(allowed.requests(), "/own.png") {
		t.Errorf("the closed site got %q, and the open one %q", closed.requests(), allowed.requests())
	}
}

// A host that is allowed with no port is reached through the proxy, and so are all but the loopback.
func TestObeysTheProxy(t *testing.T) {
	t.Parallel()
	closed := serve(t, map[string]string{"/": "SECRET"})
	byName := strings.Replace(closed.URL, "127.0.0.1", "localhost", 1)
	allowed := serve(t, map[string]string{"/": `<img src="` + byName + `/img">shown`, "/redirect": "->" + byName, "/tls": "->" + strings.Replace(byName, "http", "https", 1)})
	u := visit(t, browser.Config{Sandbox: sandbox.Config{Net: []string{"127.0.0.1"}}})
	u.expect("open", args{"url": allowed.URL}, ok, "shown", "--allow-net localhost:")
	u.expect("open", args{"url": allowed.URL + "/redirect"}, failed, "403", "--allow-net localhost:")
	u.expect("open", args{"url": allowed.URL + "/tls"}, failed, "TUNNEL", "--allow-net localhost:")
	if closed.requests() != "" {
		t.Errorf("the closed site got %q", closed.requests())
	}
}

// The sandbox lets Chromium read the folder outside, as it does the system's files.
func TestOpensOnlyFilesOfTheWorkspace(t *testing.T) {
	t.Parallel()
	top := folder(t, map[string]string{
		"out/page.html": "SECRET", "out/leak.js": "document.write('SECRET')", "ws/state/key.html": "SECRET", "ws/link.js": "->../out/leak.js",
		"ws/link.html": "->../out/page.html", "ws/own.js": "document.write('own script')", "ws/C#/a%20b?.html": "odd name",
		"ws/my page.html": `<script src="own.js"></script><script src="../out/leak.js"></script><script src="link.js"></script>
			<iframe src="../out/page.html?framed"></iframe><a href="../out/page.html">Leave</a>`,
	})
	u := visit(t, browser.Config{Sandbox: sandbox.Config{Workspace: filepath.Join(top, "ws"), Read: []string{"../out"}, Hide: []string{"state"}}})
	for _, url := range []string{"../out/page.html", "file://" + top + "/ws/%2e%2e/out/page.html", "link.html", "state/key.html"} {
		u.expect("open", args{"url": url}, belay.CodePathBlocked)
	}
	u.expect("open", args{"url": "C#/a%20b?.html"}, ok, "odd name")
	u.expect("open", args{"url": "my page.html#top"}, ok, "own script", "#top")
	u.expect("open", args{"url": "C%23/a%2520b%3F.html"}, ok, "odd name")
	u.expect("open", args{"url": "my page.html"}, ok, "own script", "out/leak.js", "link.js", `refused "file://`+top+"/out/page.html?framed")
	for _, url := range []string{"view-source:file://" + top + "/out/page.html", "chrome://version", "javascript:1", ""} {
		u.expect("open", args{"url": url}, belay.CodeArgumentError)
	}
	u.expect("read", args{}, ok, "own script")
	u.click("Leave", failed, "refused")
}

func TestSharesTheShellsLoopbackAndOutlivesItsProcess(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	mortal := "#!/bin/sh\n" + testenv.Program(t, "chromium") + ` "$@" & until rm die 2>/dev/null; do sleep 0.1; done; exit 7`
	dir := folder(t, map[string]string{"index.html": `served inside <a href="#">link</a>`, "chromium": mortal})
	tools, err := workspace.Tools(workspace.Config{Dir: dir})
	must(t, err)
	u := visit(t, browser.Config{Sandbox: sandbox.Config{Workspace: dir}, Program: filepath.Join(dir, "chromium")}, tools...)
	u.call("shell", args{"command": "python3 -m http.server --bind 127.0.0.1 8000", "background": true})
	u.call("shell", args{"command": "until (echo >/dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.05; done", "timeout_sec": 60})
	u.expect("open", args{"url": "http://127.0.0.1:8000/"}, ok, "served inside")
	u.call("shell", args{"command": "touch die; while [ -e die ]; do sleep 0.05; done"})
	result, said := u.call("browser_read", args{})
	for n := 0; result.Code == ok && n < 1000; n++ { // its end takes a moment to arrive
		result, said = u.call("browser_click", args{"ref": u.ref("link"), "timeout_sec": 60 + n})
	}
	if result.Code != belay.CodeToolUnavailable || result.Process.Sandbox != "namespaces" {
		t.Fatalf("got %+v: %s", result, said)
	}
	u.expect("open", args{"url": "http://127.0.0.1:8000"}, ok, "served inside", "fresh state")
}

func TestGetsWhatIsOpenedOnRequest(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	s, dir, pages := serve(t, map[string]string{"/": "served outside"}), t.TempDir(), folder(t, map[string]string{"index.html": "served inside"})
	tools, err := workspace.Tools(workspace.Config{Dir: dir, RequestAccess: true})
	must(t, err)
	u := visit(t, browser.Config{Sandbox: sandbox.Config{Workspace: dir}}, tools...)
	u.expect("open", args{"url": s.URL}, failed)
	u.call("request_access", args{"host": s.host, "reason": "to look"})
	u.expect("open", args{"url": s.URL}, ok, "served outside", "fresh state")

	u.call("request_access", args{"path": pages, "reason": "to serve"})
	u.call("shell", args{"command": "python3 -m http.server --bind 127.0.0.1 -d " + pages, "background": true})
	u.call("shell", args{"command": "until (echo >/dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.05; done", "timeout_sec": 60})
	u.expect("open", args{"url": "http://127.0.0.1:8000/"}, ok, "served inside")
}

func TestReachesAHostThatAnEarlierRunWasGranted(t *testing.T) {
	t.Parallel()
	s, dir := serve(t, map[string]string{"/": "served outside"}), t.TempDir()
	tools, err := workspace.Tools(workspace.Config{Dir: dir, RequestAccess: true})
	must(t, err)
	more, err := browser.Tools(browser.Config{Sandbox: sandbox.Config{Workspace: dir}, Program: testenv.Program(t, "chromium"), Granted: true})
	must(t, err)
	agent, err := belay.New(belay.Config{Model: &user{}, Tools: append(tools, more...), OnApproval: approve(t)})
	must(t, err)
	call := func(session, tool string, a args) string {
		data, _ := json.Marshal(a)
		outcome, _ := belay.Finish(agent.Session(session).CallTool(t.Context(), tool, data))
		return outcome.Text
	}
	call("s", "request_access", args{"host": "localhost", "reason": "to look"})
	if page := call("s", "browser_open", args{"url": s.URL}); !strings.Contains(page, "served outside") {
		t.Errorf("the session got %q", page)
	}
	if page := call("other", "browser_open", args{"url": s.URL}); strings.Contains(page, "served outside") {
		t.Error("another session reached the host")
	}
}

func TestInTheLandlockTier(t *testing.T) {
	t.Parallel()
	closed := serve(t, map[string]string{"/": "SECRET"})
	u := visit(t, browser.Config{Sandbox: sandbox.Config{Workspace: folder(t, map[string]string{"page.html": "drawn"}), Tier: sandbox.Landlock}})
	u.expect("open", args{"url": "page.html"}, ok, "drawn")
	u.expect("open", args{"url": closed.URL}, failed, "Nothing in the sandbox listens")
}

func TestAProgramThatIsNoBrowser(t *testing.T) {
	dir := folder(t, map[string]string{"page.html": "", "chromium": "#!/bin/sh\necho no display >&2; exit 1"})
	u := visit(t, browser.Config{Sandbox: sandbox.Config{Workspace: dir}, Program: filepath.Join(dir, "chromium")})
	u.expect("open", args{"url": "page.html"}, belay.CodeToolUnavailable, "did not start", "no display")
	t.Setenv("PATH", t.TempDir())
	if _, err := browser.Tools(browser.Config{}); err == nil || !strings.Contains(err.Error(), "--browser-program") {
		t.Errorf("got %v", err)
	}
}
