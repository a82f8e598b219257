package console_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/server"
)

const (
	token = "s3cret+token"
	// prefix is where the tests mount the server, as a user's service might.
	prefix   = "/team/agent"
	patience = time.Minute
)

var caller = belay.Caller{Tenant: "acme", User: "ops"}

// A site is the real server, and a tab that shows its console.
type site struct {
	*testing.T
	agent   *belay.Agent
	host    *host.Host
	web     *httptest.Server
	url     string
	tab     context.Context
	revoked atomic.Bool
	// down has the server answer as a proxy would while it restarts.
	down atomic.Bool
}

func check[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// newSite fails its test if the page ever throws, or asks for anything from another server.
func newSite(t *testing.T, browser context.Context, config belay.Config) *site {
	s := &site{T: t, agent: check(belay.New(config))(t)}
	s.host = check(host.New(host.Config{Agent: s.agent}))(t)
	handler := check(server.New(server.Config{
		Host: s.host,
		Authenticate: func(r *http.Request) (belay.Caller, error) {
			if r.Header.Get("Authorization") != "Bearer "+token || s.revoked.Load() {
				return belay.Caller{}, errors.New("no valid token")
			}
			return caller, nil
		},
	}))(t)
	s.web = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		http.StripPrefix(prefix, handler).ServeHTTP(w, r)
	}))
	s.url = s.web.URL + prefix + "/"

	var closeTab context.CancelFunc
	s.tab, closeTab = chromedp.NewContext(browser)
	var mu sync.Mutex
	var faults []string
	requests := 0
	s.must(chromedp.Listen(s.tab, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			requests++
			url := e.Request.URL
			if !strings.HasPrefix(url, s.url) && !strings.HasPrefix(url, "blob:"+s.web.URL) && !strings.HasPrefix(url, "data:image/") {
				faults = append(faults, "the page asked for "+url)
			}
		case *runtime.EventExceptionThrown:
			faults = append(faults, fmt.Sprint("the page threw: ", &chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}))
		}
	}))
	t.Cleanup(func() {
		closeTab()
		_ = handler.Drain(t.Context()) // which has ended, so that held runs are cancelled
		s.web.Close()
		mu.Lock()
		defer mu.Unlock()
		if len(faults) > 0 || requests == 0 {
			t.Errorf("of %d requests: %s", requests, strings.Join(faults, "\n"))
		}
	})
	s.do(chromedp.EmulateViewport(1280, 800))
	return s
}

func newBrowser(t *testing.T) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // it will not start its own as root
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("force-prefers-reduced-motion", true), // with no GPU, a spinner takes a core
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	browser, closeBrowser := chromedp.NewContext(allocator)
	t.Cleanup(closeBrowser)
	if err := chromedp.Do(browser); err != nil {
		t.Fatal(err)
	}
	return browser
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) do(steps ...chromedp.Action[chromedp.Void]) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.tab, patience)
	defer cancel()
	s.must(chromedp.Do(ctx, steps...))
}

// open signs in by the address, and shows a session unless id is empty.
func (s *site) open(id string) {
	s.Helper()
	s.do(chromedp.Navigate(s.url + "#token=" + token + "&session=" + id))
	s.see("#me", caller.User)
}

// until waits for a script to give true. It is asked again across navigations.
func (s *site) until(script string, args ...any) {
	s.Helper()
	for i, arg := range args {
		args[i] = string(check(json.Marshal(arg))(s.T))
	}
	script = fmt.Sprintf(script, args...)
	s.wait(script, func() bool {
		ok, _ := chromedp.Run(s.tab, chromedp.Evaluate[bool](script, chromedp.EvalAwaitPromise))
		return ok
	})
}

func (s *site) wait(what string, done func() bool) {
	s.Helper()
	for end := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			s.Fatalf("waited in vain for %s\nThe page says:\n%s", what, eval[string](s, "document.body.innerText"))
		}
	}
}

func eval[T any](s *site, script string) T {
	s.Helper()
	return check(chromedp.Run(s.tab, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise)))(s.T)
}

const shown = `[...document.querySelectorAll(%s)].filter((e) => e.checkVisibility() && e.innerText.includes(%s))`

// see waits until an element that matches a selector is on show with some text.
func (s *site) see(selector, text string) {
	s.Helper()
	s.until(shown+".length > 0", selector, text)
}

func (s *site) gone(selector, text string) {
	s.Helper()
	s.until(shown+".length === 0", selector, text)
}

// press focuses the first such element that can be, and presses Enter.
func (s *site) press(selector, text string) {
	s.Helper()
	s.until(shown+".some((e) => (e.focus(), e === document.activeElement))", selector, text)
	s.keys(kb.Enter)
}

// keys types as a keyboard does. chromedp.KeyEvent would type a character even where the page prevents its key.
func (s *site) keys(keys string) {
	s.Helper()
	for _, r := range keys {
		events := kb.Encode(r)
		down, up := *events[0], *events[len(events)-1]
		down.Text = events[1].Text
		check(chromedp.Call(s.tab, input.DispatchKeyEvent, down))(s.T)
		check(chromedp.Call(s.tab, input.DispatchKeyEvent, up))(s.T)
	}
}

// tabTo presses Tab until an element that matches a selector has the focus, and shows it.
func (s *site) tabTo(selector string) {
	s.Helper()
	for range 30 {
		s.keys(kb.Tab)
		if eval[bool](s, fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			s.until(`getComputedStyle(document.activeElement).outlineStyle === "solid"`)
			return
		}
	}
	s.Fatalf("Tab does not reach %s", selector)
}

// run starts a turn as another client would, and returns when it has ended or waits.
func (s *site) run(id, prompt string) {
	s.Helper()
	started := check(s.host.Send(s.Context(), caller, id, belay.Text(prompt)))(s.T)
	for e, err := range s.host.Follow(s.Context(), caller, id, started.After) {
		s.must(err)
		if e.Type == belay.EventRunFinished {
			return
		}
	}
}

// A halting model stops after each word that has a "…" in it, until it is told to go on.
type halting struct {
	*replay.Model
	goOn chan struct{}
}

func newHalting(turns ...replay.Turn) halting {
	return halting{replay.New(turns...), make(chan struct{})}
}

func (m halting) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	return m.Model.Generate(ctx, req, func(d belay.Delta) {
		emit(d)
		if strings.Contains(d.Text, "…") {
			select {
			case <-m.goOn:
			case <-ctx.Done():
			}
		}
	})
}

// heard returns all that the model was sent in its last request.
func heard(m *replay.Model) string {
	var text strings.Builder
	requests := m.Requests()
	for _, message := range requests[len(requests)-1].Messages {
		fmt.Fprintln(&text, message.Text)
		for _, output := range message.ToolOutputs {
			fmt.Fprintln(&text, output.Text)
		}
	}
	return text.String()
}

func call(tool string, args map[string]string) replay.Turn {
	data, _ := json.Marshal(args) // strings always encode
	return replay.Call(tool, string(data))
}
