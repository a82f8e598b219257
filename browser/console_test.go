//go:build linux

package browser_test

import (
	"strings"
	"testing"

	"github.com/belay/belay/browser"
	"github.com/belay/belay/sandbox"
)

func TestReportsConsoleErrors(t *testing.T) {
	t.Parallel()
	s := serve(t, map[string]string{"/": `<script src="/gone.js"></script>
<script>console.log('chat'); console.warn('chat'); console.error('bad\nnews', 7, {id: 1}, null, undefined)</script>
<script>missing()</script>
<button onclick="Promise.reject('refused')">Reject</button>
<button onclick="for (let i = 0; i < 50; i++) console.error(i >> 1, 'x'.repeat(5000))">Flood</button>`})
	u := visit(t, browser.Config{Sandbox: sandbox.Config{Net: []string{s.host}}})
	got := u.expect("open", args{"url": s.URL}, ok, "\n\nConsole errors:\n- ", "404 (Not Found) ("+s.URL+"/gone.js)",
		"\n- console.error: bad news 7 {id: 1} null undefined ("+s.URL+"/:2)",
		"\n- Uncaught ReferenceError: missing is not defined at "+s.URL+"/:3:9")
	if len(got.Notes) > 0 || strings.Count(got.Text, "\n- ") != 4 {
		t.Errorf("got %s\nand the notes %q", got.Text, got.Notes)
	}
	if got := u.expect("read", args{}, ok); strings.Contains(got.Text, "Console") {
		t.Errorf("they were reported again: %s", got.Text)
	}
	u.click("Reject", ok, "- Uncaught (in promise) refused")
	got = u.expect("click", args{"ref": u.ref("Flood")}, ok, "console.error: 9 …", "\n- and 30 more")
	if len(got.Text) > 5000 || len(got.Notes) > 0 {
		t.Errorf("got %d bytes and the notes %q", len(got.Text), got.Notes)
	}
}
