//go:build linux

package cli

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/internal/testing/testenv"
)

// A chatWindow is a shell in tmux, at a desk whose model is a mock.
type chatWindow struct {
	*desk
	model           *mockllm.Server
	program, socket string
}

func newChatWindow(t *testing.T, width, height int, replies ...mockllm.Reply) *chatWindow {
	t.Parallel()
	w := &chatWindow{newDesk(t), mockllm.New(t, replies...), testenv.Program(t, "tmux"), filepath.Join(t.TempDir(), "s")}
	w.env = append(w.env, "BELAY_MODEL=compat/mock", "BELAY_BASE_URL="+w.model.Start()+"/v1", "PS1=$ ", "LANG=C.UTF-8")
	// The window's processes inherit a pipe, whose end says that none of them still writes to the test's folders.
	alive := w.socket + ".alive"
	if err := syscall.Mkfifo(alive, 0o600); err != nil {
		t.Fatal(err)
	}
	pipe, err := os.OpenFile(alive, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	w.tmux("new-session", "-d", "-x", fmt.Sprint(width), "-y", fmt.Sprint(height), "PATH="+filepath.Dir(binary)+":$PATH PS1='$ ' exec bash --norc 9>'"+alive+"'")
	t.Cleanup(func() {
		_ = exec.Command(w.program, "-S", w.socket, "kill-server").Run() // a test may have done so
		_ = pipe.SetReadDeadline(time.Now().Add(30 * time.Second))
		_, _ = io.Copy(io.Discard, pipe)
		pipe.Close()
	})
	w.shows("$")
	return w
}

func (w *chatWindow) tmux(args ...string) string {
	w.Helper()
	cmd := exec.Command(w.program, append([]string{"-u", "-f", "/dev/null", "-S", w.socket}, args...)...)
	cmd.Dir, cmd.Env = w.dir, w.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("tmux %s: %v: %s", args[0], err, out)
	}
	return string(out)
}

func (w *chatWindow) press(keys ...string) { w.tmux(append([]string{"send-keys"}, keys...)...) }

func (w *chatWindow) enter(line string) { w.press("-l", line+"\r") }

// text returns the scrollback and the screen.
func (w *chatWindow) text() string { return w.tmux("capture-pane", "-p", "-S", "-") }

// shows waits until the window has the texts, in order.
func (w *chatWindow) shows(texts ...string) {
	w.Helper()
	for i := range texts {
		texts[i] = regexp.QuoteMeta(texts[i])
	}
	pattern := regexp.MustCompile("(?s)" + strings.Join(texts, ".*"))
	for deadline := time.Now().Add(time.Minute); !pattern.MatchString(w.text()); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("want %q in:\n%s", texts, w.text())
		}
	}
}

const chatIsIdle = "› Ask for"

func (w *chatWindow) start(command string) {
	w.Helper()
	w.enter(command + "; echo code $?")
	w.shows(chatIsIdle)
}

// say enters a line, and waits for the texts and the end of the work.
func (w *chatWindow) say(line string, texts ...string) {
	w.Helper()
	w.enter(line)
	w.shows(append(append([]string{"> " + line}, texts...), chatIsIdle)...)
}

func (w *chatWindow) lastRequest() *mockllm.Request {
	requests := w.model.Requests()
	return requests[len(requests)-1]
}

func chatShell(command string) mockllm.Reply {
	return mockllm.Use("shell", fmt.Sprintf(`{"command": %q}`, command))
}

func TestChatShowsWorkAndUndoesIt(t *testing.T) {
	w := newChatWindow(t, 80, 24,
		mockllm.Use("edit", `{"path": "a.txt", "old_text": "old", "new_text": "new"}`),
		chatShell(`printf '\033]2;TITLE\007a\007b'; exit 3`),
		mockllm.Say("It is **done**.\x1b[2J"), mockllm.Say("SUMMARY"), mockllm.Say("Hello again."))
	w.write(filepath.Join(w.dir, "a.txt"), "old\n")
	skills := t.TempDir()
	if err := os.Mkdir(filepath.Join(skills, "tidy"), 0o700); err != nil {
		t.Fatal(err)
	}
	w.write(filepath.Join(skills, "tidy", "SKILL.md"), "---\nname: tidy\ndescription: Puts things away.\n---\nDo so.\n")
	w.start("belay --session s --skills " + skills)
	w.say("/skills", "tidy  Puts things away.")
	w.say("Change it", "✓ edit a.txt · +1 -1", "│ -old", "│ +new", "✗ shell", "exit 3", `│ a\x07b`, `  It is done.\x1b[2J`, "60 out")
	if styled := w.tmux("capture-pane", "-e", "-p", "-S", "-"); !regexp.MustCompile(`(?s)\[32m\S*\+new.*\[1m\S*done`).MatchString(styled) {
		t.Errorf("styles are missing from %q", styled)
	}
	w.say("/diff", "+++ b/a.txt", "+new")
	w.say("/compact", "Summarised")
	w.say("/undo", "Undid")
	w.say("/redo", "Redid")
	w.write(filepath.Join(w.dir, "a.txt"), "mine\n")
	w.say("/undo", "Changed since: a.txt", "/undo --skip")
	w.write(filepath.Join(w.dir, "a.txt"), "new\n")
	w.say("/undo --skip", "Restored: a.txt")
	w.say("/model nope", "PROVIDER/NAME")
	w.say("/model compat/other", "now compat/other")
	w.say("Hello", "Hello again.")
	if r := w.lastRequest(); w.read("a.txt") != "old\n" || r.Model != "other" || !strings.Contains(string(r.Body), "SUMMARY") {
		t.Errorf("the file has %q, and the request was %s", w.read("a.txt"), r.Body)
	}
	w.press("C-d")
	w.shows("To come back: belay --session s", "code 0")
}

func TestChatApprovals(t *testing.T) {
	w := newChatWindow(t, 100, 30, chatShell("touch one"), chatShell("touch two"), chatShell("touch three"), chatShell("touch four"), mockllm.Say("finished"))
	w.start("belay --session s --ask-tool shell")
	w.press("-l", "Go\ry")
	w.shows("│ touch one", "then Enter")
	w.press("Enter")
	w.shows("it answers nothing")
	w.enter("n not that one")
	w.shows("not that one", "│ touch two", "then Enter")
	w.enter("y")
	w.shows("│ touch three", "then Enter")
	w.enter("/diff")
	w.shows("> /diff", "diff --git a/two", "then Enter")
	w.exits(0, "deny", "s", "call_3_0", "--by", "elsewhere")
	w.shows("denied by elsewhere", "│ touch four", "then Enter")
	w.press("C-d")
	w.shows("code 0")

	// The turn keeps its flags, in resume and in the next chat.
	w.exits(3, "resume", "s")
	w.start("belay --session s")
	w.enter("/resume")
	w.shows("--ask-tool=shell", "> /resume", "│ touch four", "then Enter")
	w.enter("y")
	w.shows("> /resume", "finished", chatIsIdle)
	if made, _ := filepath.Glob(filepath.Join(w.dir, "*")); fmt.Sprint(made) != fmt.Sprintf("[%s/four %[1]s/two]", w.dir) {
		t.Errorf("the commands made %q", made)
	}
}

func TestChatOpensPathsAndKeepsAServer(t *testing.T) {
	testenv.Program(t, "python3")
	taken := httptest.NewServer(nil)
	defer taken.Close()
	port := fmt.Sprint(taken.Listener.Addr().(*net.TCPAddr).Port)
	mine, asked := t.TempDir(), t.TempDir()
	w := newChatWindow(t, 200, 40,
		mockllm.Use("request_access", fmt.Sprintf(`{"path": %q, "write": true, "reason": "for the page"}`, asked)),
		mockllm.Use("shell", fmt.Sprintf(`{"command": "cp %s/page %s && exec python3 -m http.server -d %[2]s %s", "background": true}`, mine, asked, port)),
		mockllm.Say("It is up."),
		chatShell("until curl -s localhost:"+port+"/page; do sleep 0.1; done"), mockllm.Say("Still there."))
	w.write(filepath.Join(mine, "page"), "THE PAGE")
	w.enter("belay --publish " + port + "; echo code $?")
	w.shows("cannot publish port "+port, "code 2")
	taken.Close()

	w.start("belay --approve all --publish " + port)
	w.say("/allow", "Name a host or a path")
	w.say("/allow /proc", "hidden")
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(mine, link); err != nil {
		t.Fatal(err)
	}
	w.enter("/allow " + link + " --write")
	w.shows("│ read and write "+mine, "y yes · n [reason] no")
	w.enter("n")
	w.shows(chatIsIdle)
	w.say("/allow "+mine, "can now read "+mine)
	w.enter("Serve it")
	w.shows("│ read and write "+asked, "for the page", "y yes · n [reason] no")
	w.enter("y")
	w.shows("It is up.", chatIsIdle, "jobs running")
	if body := string(w.lastRequest().Body); !strings.Contains(body, "can now read "+mine) {
		t.Errorf("the model was not told of /allow: %s", body)
	}
	w.say("And now?", "THE PAGE", "Still there.")
	response, err := http.Head(taken.URL + "/page")
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("the published port gave %v, %v", response, err)
	}
	response.Body.Close()

	w.say("/new", "jobs are stopped", "belay · ")
	if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
		conn.Close()
		t.Error("the port is still published")
	}
}

func TestChatSteersInterruptsAndOutlivesItsTerminal(t *testing.T) {
	w := newChatWindow(t, 80, 24, chatShell("until test -e go; do sleep 0.05; done"), mockllm.Reply{Text: "Half of it", End: mockllm.Hang},
		chatShell("sleep 600.731"), mockllm.Say("finished"))
	w.start("belay --session s")
	w.enter("Go")
	w.shows("shell until", "Type to steer")
	w.enter("and this")
	eventually(t, "the steering is stored", func() bool {
		out, _ := w.exits(0, "sessions", "show", "--json", "s")
		return strings.Contains(out, "and this")
	})
	w.write(filepath.Join(w.dir, "go"), "")
	w.shows("✓ shell", "> and this", "Half of it")
	if last := w.lastRequest().Last(); last.Text != "and this" {
		t.Errorf("the model last read %+v", last)
	}
	w.press("C-c")
	w.shows("Half of it", "Interrupted", chatIsIdle)
	w.press("C-z")
	w.shows("Stopped", "$")
	w.enter("fg")
	w.shows("$ fg", chatIsIdle)
	w.enter("/resume")
	eventually(t, "the command runs", func() bool { return sleeping("600.731") > 0 })
	w.tmux("kill-server")
	eventually(t, "the run is stopped", func() bool {
		out, _ := w.exits(0, "sessions", "list")
		return sleeping("600.731") == 0 && strings.Contains(out, "interrupted")
	})
	if out, _ := w.exits(0, "resume", "s"); out != "finished\n" {
		t.Errorf("the resume said %q", out)
	}
}

func TestChatInputHistoryAndSessions(t *testing.T) {
	w := newChatWindow(t, 80, 24, mockllm.Say("first answer"), mockllm.Say("second answer"), mockllm.Say("third answer"))
	w.start("belay")
	pasted := strings.Repeat("a\t日本\n", 3000) + "end"
	w.write(filepath.Join(w.home, "paste"), pasted)
	w.press("Read", "M-Enter")
	w.tmux("load-buffer", filepath.Join(w.home, "paste"), ";", "paste-buffer", "-p")
	w.shows("› Read\n  [pasted 3001 lines]")
	w.press("Enter")
	w.shows("3002 lines in all", "first answer", chatIsIdle)
	if got := w.lastRequest().Last().Text; got != "Read\n"+pasted {
		t.Errorf("the model got %.60q", got)
	}
	w.say("/new", "session")
	w.say("Something else", "second answer")
	w.press("C-c", "C-c")
	w.shows("code 0")

	w.start("belay")
	w.press("Up")
	w.shows("code 0", "› Something else")
	w.press("C-u", "/sesions", "Enter")
	w.shows("Did you mean /sessions?")
	w.press("C-u", "/se", "Tab", "Enter")
	w.shows("Type to search", "Something else", "Read a")
	w.press("read", "Enter")
	w.shows("> /sessions", "first answer", chatIsIdle)
	w.say("More", "third answer")
	if n := len(w.lastRequest().Messages); n != 4 { // with the situation
		t.Errorf("the request had %d messages", n)
	}
}

func TestChatScrollbackHasEachLineOnce(t *testing.T) {
	var reply strings.Builder
	for i := range 150 {
		fmt.Fprintf(&reply, "- line%03d **%s** end%03[1]d\n", i, strings.Repeat("日本語 word ", i%7)+"x")
	}
	w := newChatWindow(t, 40, 8, mockllm.Say(reply.String()))
	w.start("NO_COLOR=1 belay")
	w.say("Go", "end149")
	w.tmux("resize-window", "-x", "60", "-y", "20")
	w.shows("or type / for commands")
	w.press("C-l", "/", "q", "Enter")
	w.shows("code 0")
	text := w.tmux("capture-pane", "-e", "-p", "-S", "-")
	for i := range 150 {
		if strings.Count(text, fmt.Sprintf("line%03d", i)) != 1 || strings.Count(text, fmt.Sprintf("end%03d", i)) != 1 {
			t.Fatalf("line %d is not there once:\n%s", i, text)
		}
	}
	if strings.Contains(text, "Working") || strings.Contains(text, "\x1b") {
		t.Errorf("live rows or styles are left in:\n%q", text)
	}
}

func TestChatShowsAWarningAboveItsFrame(t *testing.T) {
	w := newChatWindow(t, 120, 24)
	w.start("belay --deny-tool shel")
	w.say("/new", `belay: a rule names the tool "shel"`)
}

func TestChatWithNoModelOrNoTerminal(t *testing.T) {
	w := newChatWindow(t, 100, 24, mockllm.Say("piped answer"))
	w.enter("BELAY_MODEL= belay; echo code $?; belay | cat; echo Hello | belay 2>/dev/null; belay sesions; belay 'fix it'")
	w.shows("no model is set", "export BELAY_MODEL=", "code 2", "the chat needs a terminal", "\npiped answer\n", "Did you mean", "belay run")
}

func TestAKeyDoesNotFollowABaseURLToAnotherProvider(t *testing.T) {
	o := options{process: process{env: config.Env{"BELAY_HOME=" + t.TempDir()}}}
	o.Workspace, o.Flags = t.TempDir(), []config.Value{{Name: "model", Text: "compat/a"}, {Name: "base-url", Text: "http://127.0.0.1:1/v1"}}
	for name, want := range map[string]string{"compat/b": "http://127.0.0.1:1/v1", "openai/b": ""} {
		changed := withModel(o, name)
		if s, err := changed.settings(); err != nil || s.Model != name || s.BaseURL != want {
			t.Errorf("%s: %+v, %v", name, s, err)
		}
	}
}

func TestDeletingASessionTakesItsPromptsOutOfTheHistory(t *testing.T) {
	w := newChatWindow(t, 80, 24, mockllm.Say("first answer"), mockllm.Say("second answer"))
	w.start("belay --session private")
	w.say("My diagnosis", "first answer")
	w.say("/new", "session")
	w.say("The weather", "second answer")
	w.press("C-c", "C-c")
	w.shows("code 0")
	w.exits(0, "sessions", "rm", "private")
	data, err := os.ReadFile(filepath.Join(w.home, "history"))
	if history := string(data); err != nil || strings.Contains(history, "diagnosis") || !strings.Contains(history, "weather") {
		t.Errorf("the history is %q, %v", history, err)
	}
}
