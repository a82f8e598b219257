package browser

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/sandbox"
)

const (
	maxPageText  = 1 << 20
	maxTypedText = 1 << 20
	maxShotSide  = 4000
)

// A tab is one running Chromium, and its only page.
type tab struct {
	*browser
	box    *sandbox.Sandbox
	tier   sandbox.Tier
	online bool // when it started
	job    *sandbox.Job
	stderr clip.Last
	// life is chromedp's context, and end kills the browser.
	life context.Context
	end  func()

	frame    cdp.FrameID
	activity activity
	noted    time.Time
	// lastRef runs on from page to page, so that an old number never leads to a new element.
	lastRef int
}

// perform runs an action until ctx or the browser ends.
func (t *tab) perform(ctx context.Context, act action) (belay.Result, error) {
	bounded, cancel := context.WithCancel(t.life)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	result, err := act(bounded, t)
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return belay.Result{Code: belay.CodeToolTimeout, Text: "The page did not answer in time, and may have done some or all of what was asked. " +
			"The browser was closed, and the next call starts a new one."}, nil
	case ctx.Err() != nil:
		return belay.Result{}, ctx.Err()
	case lost(err) || t.life.Err() != nil:
		t.close()
		return belay.Result{Code: belay.CodeToolUnavailable, Process: new(t.job.Wait()),
			Text: "The browser or its page has ended, and the next call starts a new one.\n" + t.stderrTail()}, nil
	}
	if err == nil { // an error has no text to carry them, so they wait for the next result
		t.activity.Lock()
		result.Text += t.activity.console.take()
		t.activity.Unlock()
	}
	result.Notes = append(result.Notes, t.takeNotes()...)
	return result, err
}

//go:embed page.js
var pageScript string

// A request is for page.js, and a reply is its answer.
type request struct {
	Op      string `json:"op"`
	Ref     int    `json:"ref"`
	Text    string `json:"text"`
	LastRef int    `json:"lastRef"`
	Limit   int    `json:"limit"`
}

type reply struct {
	Refused string  `json:"refused"`
	URL     string  `json:"url"`
	Title   string  `json:"title"`
	Text    string  `json:"text"`
	Cut     bool    `json:"cut"`
	LastRef int     `json:"lastRef"`
	X       float64 `json:"x"`
	Y       float64 `json:"y"`
	// Focused is set where the field now waits for its text.
	Focused bool `json:"focused"`
}

// ask runs page.js in an isolated world, whose variables and built-ins the page cannot
// touch.
func (t *tab) ask(ctx context.Context, req request) (reply, error) {
	world, err := chromedp.Call(ctx, page.CreateIsolatedWorld, page.CreateIsolatedWorldParams{FrameID: t.frame, WorldName: "belay"})
	if err != nil {
		return reply{}, err
	}
	inWorld := func(p *runtime.CallFunctionOnParams) { p.ExecutionContextID = world.ExecutionContextID }
	got, err := chromedp.Run(ctx, chromedp.CallFunctionOn[reply](pageScript, inWorld, req))
	if err == nil && got.Refused != "" {
		err = belay.CodeToolError.Errorf("[%d] %s.", req.Ref, clip.Line(got.Refused, 2000))
	}
	return got, err
}

func (t *tab) read(ctx context.Context, _ struct{}) (belay.Result, error) {
	req := request{Op: "read", LastRef: t.lastRef, Limit: maxPageText}
	got, err := t.ask(ctx, req)
	for range 3 {
		if _, replaced := errors.AsType[*cdproto.Error](err); replaced { // the page navigated while it was being read
			t.waitIdle(ctx)
			got, err = t.ask(ctx, req)
		}
	}
	if err != nil {
		return belay.Result{}, err
	}
	t.lastRef = got.LastRef
	if got.URL == "about:blank" && got.Text == "" {
		return belay.Result{Code: belay.CodeToolError, Text: "No page is open. Use browser_open."}, nil
	} else if strings.HasPrefix(got.URL, "chrome-error:") {
		return belay.Result{Code: belay.CodeToolError, Text: "The page did not load.\n" + got.Text}, nil
	}
	result := belay.Result{Text: fmt.Sprintf("URL: %s\nTitle: %s\n\n%s", clip.Line(got.URL, 2000), clip.Line(got.Title, 200), got.Text)}
	if got.Cut {
		result.Notes = []string{"The page has more than a million characters, and the rest was left out."}
	}
	return result, nil
}

// readWhenIdle waits for the page and reads it, after an action that may have navigated.
func (t *tab) readWhenIdle(ctx context.Context) (belay.Result, error) {
	t.waitIdle(ctx)
	result, err := t.read(ctx, struct{}{})
	t.activity.Lock()
	defer t.activity.Unlock()
	if status := t.activity.status; status >= 400 {
		result.Code, result.Notes = belay.CodeToolError, append(result.Notes, fmt.Sprintf("The page came with HTTP status %d.", status))
	}
	t.activity.status = 0 // the status is reported once, and does not fail later actions
	return result, err
}

type clickArgs struct {
	Ref        int  `json:"ref" jsonschema:"Its number in the page's text."`
	Confirm    bool `json:"confirm,omitempty" jsonschema:"Say yes if the page then asks in a dialog."`
	TimeoutSec int  `json:"timeout_sec,omitempty" jsonschema:"60 by default."`
}

func (t *tab) click(ctx context.Context, in clickArgs) (belay.Result, error) {
	at, err := t.ask(ctx, request{Op: "aim", Ref: in.Ref})
	if err != nil {
		return belay.Result{}, err
	}
	t.activity.Lock()
	t.activity.confirm = in.Confirm
	t.activity.Unlock()
	if err := chromedp.Do(ctx, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at.X, at.Y), chromedp.MouseClickXY(at.X, at.Y)); err != nil {
		return belay.Result{}, err
	}
	return t.readWhenIdle(ctx)
}

type typeArgs struct {
	Ref    int    `json:"ref" jsonschema:"Its number in the page's text."`
	Text   string `json:"text"`
	Submit bool   `json:"submit,omitempty" jsonschema:"Then press Enter, and read the page."`
}

func (t *tab) fill(ctx context.Context, in typeArgs) (belay.Result, error) {
	if len(in.Text) > maxTypedText {
		return belay.Result{}, belay.CodeArgumentError.Errorf("The text can have at most %d MiB.", maxTypedText>>20)
	}
	field, err := t.ask(ctx, request{Op: "fill", Ref: in.Ref, Text: in.Text})
	if err == nil && field.Focused && in.Text == "" {
		err = chromedp.Do(ctx, chromedp.KeyEvent(kb.Backspace))
	} else if err == nil && field.Focused {
		_, err = chromedp.Call(ctx, input.InsertText, input.InsertTextParams{Text: in.Text})
	}
	if err == nil && in.Submit {
		err = chromedp.Do(ctx, chromedp.KeyEvent(kb.Enter))
	}
	if err != nil {
		return belay.Result{}, err
	}
	if !in.Submit {
		// A field can refuse or change what it is given, so it is read back, if it is still there.
		if field, err := t.ask(ctx, request{Op: "describe", Ref: in.Ref}); err == nil {
			return belay.Result{Text: field.Text}, nil
		}
	}
	return t.readWhenIdle(ctx)
}

type screenshotArgs struct {
	FullPage bool `json:"full_page,omitempty" jsonschema:"The page from its top, and not only what is in the window."`
}

func (t *tab) screenshot(ctx context.Context, in screenshotArgs) (belay.Result, error) {
	result, params := belay.Result{Text: "A screenshot is attached."}, page.CaptureScreenshotParams{}
	if in.FullPage {
		layout, err := chromedp.Call(ctx, page.GetLayoutMetrics, cdp.Empty{})
		if err != nil {
			return belay.Result{}, err
		}
		size := layout.CSSContentSize
		params.CaptureBeyondViewport = new(true)
		params.Clip = &page.Viewport{Width: min(cmp.Or(size.Width, 1), maxShotSide), Height: min(cmp.Or(size.Height, 1), maxShotSide), Scale: 1}
		if max(size.Width, size.Height) > maxShotSide {
			result.Notes = []string{fmt.Sprintf("The page is %.0f by %.0f pixels, and was cut at %d.", size.Width, size.Height, maxShotSide)}
		}
	}
	shot, err := chromedp.Call(ctx, page.CaptureScreenshot, params)
	if err != nil {
		return belay.Result{}, err
	}
	result.Attachments = []belay.Attachment{{Name: "screenshot.png", Data: shot.Data}}
	return result, nil
}
