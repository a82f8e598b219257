package browser

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/sandbox"
)

const (
	maxNotes    = 8
	maxRequests = 1000

	// A page is idle once it has loaded and made no request for a moment. One that polls is
	// never idle, so each wait has a limit.
	quietFor    = 200 * time.Millisecond
	waitForLoad = 15 * time.Second
	waitForRest = 3 * time.Second
)

// navigation is a placeholder request for a navigation that the page has asked for. On a
// busy machine, the real request can start long after the click.
const navigation network.RequestID = "navigation"

// activity is what the page has been doing.
type activity struct {
	sync.Mutex
	loading  bool
	requests map[network.RequestID]string // the hosts of those in flight
	last     time.Time
	status   int64 // of the page's own response
	confirm  bool  // the answer to a dialog

	notes       []string
	failedHosts []string
	console     console
}

func (a *activity) note(format string, args ...any) {
	a.notes = appendFew(a.notes, fmt.Sprintf(format, args...))
}

func appendFew(list []string, text string) []string {
	if len(list) >= maxNotes || slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}

// watch connects to the browser, and sets its rules before any page is opened.
func (t *tab) watch() error {
	if err := chromedp.Do(t.life); err != nil {
		return err
	}
	t.frame = cdp.FrameID(chromedp.FromContext(t.life).Target.TargetID)
	t.activity.requests = map[network.RequestID]string{}
	if err := cmp.Or(chromedp.Listen(t.life, t.onPageEvent), chromedp.ListenBrowser(t.life, t.onBrowserEvent)); err != nil {
		return err
	}
	// The sandbox lets Chromium read the system's files, as it must. Asked of the browser
	// and not of the tab, this covers every frame, window and worker.
	_, err := chromedp.CallBrowser(t.life, fetch.Enable, fetch.EnableParams{Patterns: []*fetch.RequestPattern{{URLPattern: "file:*"}}})
	if err == nil {
		_, err = chromedp.CallBrowser(t.life, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: cdpbrowser.SetDownloadBehaviorBehaviorDeny})
	}
	if err == nil {
		_, err = chromedp.Call(t.life, page.SetInterceptFileChooserDialog, page.SetInterceptFileChooserDialogParams{Enabled: true})
	}
	return err
}

// onBrowserEvent answers on new goroutines, because it runs on the one that reads replies.
// Their errors are ignored: an answer fails only if its target has gone.
func (t *tab) onBrowserEvent(event any) {
	switch e := event.(type) {
	case *fetch.EventRequestPaused:
		go t.judgeFile(e)
	case *target.EventTargetCreated:
		if id := e.TargetInfo.TargetID; e.TargetInfo.Type == "page" && cdp.FrameID(id) != t.frame {
			go func() {
				_, _ = chromedp.CallBrowser(t.life, target.CloseTarget, target.CloseTargetParams{TargetID: id})
			}()
		}
	}
}

func (t *tab) judgeFile(e *fetch.EventRequestPaused) {
	u, err := url.Parse(e.Request.URL)
	if err == nil {
		_, err = t.file(u)
	}
	if err == nil {
		_, _ = chromedp.CallBrowser(t.life, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: e.RequestID})
		return
	}
	t.activity.Lock()
	t.activity.note("The browser opens only files of the workspace, and refused %q.", clip.Line(e.Request.URL, 200))
	t.activity.Unlock()
	_, _ = chromedp.CallBrowser(t.life, fetch.FailRequest, fetch.FailRequestParams{RequestID: e.RequestID, ErrorReason: network.ErrorReasonAccessDenied})
}

func (t *tab) onPageEvent(event any) {
	a := &t.activity
	a.Lock()
	defer a.Unlock()
	switch e := event.(type) {
	case *page.EventFrameRequestedNavigation:
		if e.FrameID == t.frame && e.Disposition == page.ClientNavigationDispositionCurrentTab {
			a.requests[navigation] = ""
		}
	case *page.EventNavigatedWithinDocument:
		delete(a.requests, navigation)
	case *page.EventFrameStartedLoading:
		if e.FrameID == t.frame {
			a.loading = true
			delete(a.requests, navigation)
		}
	case *page.EventFrameStoppedLoading:
		a.loading = a.loading && e.FrameID != t.frame
	case *network.EventRequestWillBeSent:
		if e.Type == network.ResourceTypeDocument && e.FrameID == t.frame {
			a.status = 0
			clear(a.requests)
		}
		if u, err := url.Parse(e.Request.URL); err == nil && len(a.requests) < maxRequests {
			a.requests[e.RequestID] = clip.Head(u.Host, 300)
		}
	case *network.EventResponseReceived:
		if e.Type == network.ResourceTypeDocument && e.FrameID == t.frame {
			a.status = e.Response.Status
		}
		if e.Response.Status == http.StatusForbidden { // as the proxy's refusal is
			a.failedHosts = appendFew(a.failedHosts, a.requests[e.RequestID])
		}
	case *network.EventLoadingFailed:
		t.onFailure(a.requests[e.RequestID], e.ErrorText)
		delete(a.requests, e.RequestID)
	case *network.EventLoadingFinished:
		delete(a.requests, e.RequestID)
	case *page.EventJavascriptDialogOpening:
		t.onDialog(e)
	case *page.EventWindowOpen:
		a.note("The browser has one tab, so it closed a window that the page opened for %q.", clip.Line(e.URL, 500))
	case *page.EventFileChooserOpened:
		a.note("The page asked for a file, and the browser uploads none.")
	case *inspector.EventTargetCrashed:
		t.end()
	default:
		a.console.onEvent(event) // which is no sign that the page is still loading
		return
	}
	a.last = time.Now()
}

func (t *tab) onFailure(host, reason string) {
	a := &t.activity
	a.failedHosts = appendFew(a.failedHosts, host)
	switch {
	case t.tier == sandbox.Off || host == "":
	case reason == "net::ERR_CONNECTION_REFUSED":
		a.note("Nothing in the sandbox listens on %q. If the server runs outside it, the user can allow it with --allow-net.", host)
	case len(t.sandbox.Net) == 0 && slices.Contains([]string{"net::ERR_INTERNET_DISCONNECTED", "net::ERR_NAME_NOT_RESOLVED", "net::ERR_ADDRESS_UNREACHABLE", "net::ERR_ACCESS_DENIED"}, reason):
		a.note("The sandbox has no network. The user can allow %q with --allow-net.", host)
	}
}

// onDialog answers at once, since a dialog stops the page.
func (t *tab) onDialog(e *page.EventJavascriptDialogOpening) {
	asks := e.Type == page.DialogTypeConfirm || e.Type == page.DialogTypePrompt
	accept, outcome := !asks || t.activity.confirm, "It was accepted."
	if !accept {
		outcome = "It was dismissed. To accept it, click again with confirm."
	}
	t.activity.note("The page showed a dialog (%s): %q. %s", e.Type, clip.Line(e.Message, 500), outcome)
	go func() {
		_, _ = chromedp.Call(t.life, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: accept, PromptText: e.DefaultPrompt})
	}()
}

// waitIdle waits for the page to finish the loading that an action has started.
func (t *tab) waitIdle(ctx context.Context) {
	a, start := &t.activity, time.Now()
	for loaded := start; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		a.Lock()
		if a.loading {
			loaded = time.Now()
		}
		quiet := !a.loading && len(a.requests) == 0 && min(time.Since(a.last), time.Since(start)) > quietFor
		late := a.loading && time.Since(start) > waitForLoad
		if late {
			a.note("The page is still loading. browser_read shows it again.")
		}
		a.Unlock()
		if quiet || late || time.Since(loaded) > waitForRest {
			return
		}
	}
}

// takeNotes returns what has happened since it was last called.
func (t *tab) takeNotes() []string {
	a := &t.activity
	a.Lock()
	notes, hosts := a.notes, strings.Join(a.failedHosts, " ")
	a.notes, a.failedHosts, a.confirm = nil, nil, false
	a.Unlock()
	since := belay.Process{ExitCode: new(0), DurationMS: time.Since(t.noted).Milliseconds()}
	t.noted = time.Now()
	return append(notes, t.box.Hints(since, hosts)...)
}
