package browser

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"

	"github.com/belay/belay/internal/text/clip"
)

const (
	maxConsoleErrors = 10
	maxConsoleWidth  = 400
	maxConsolePlace  = 200
)

// A console holds the page's first errors since the last result. The page chooses
// their words, so they go in a result's text and never in its notes.
type console struct {
	errors []string
	more   int
}

func (c *console) onEvent(event any) {
	switch e := event.(type) {
	case *runtime.EventConsoleAPICalled:
		if e.Type != runtime.ConsoleAPICalledTypeError && e.Type != runtime.ConsoleAPICalledTypeAssert {
			return
		}
		var at string
		if e.StackTrace != nil && len(e.StackTrace.CallFrames) > 0 {
			at = place(e.StackTrace.CallFrames[0].URL, e.StackTrace.CallFrames[0].LineNumber)
		}
		c.add(fmt.Sprintf("console.%s: %s", e.Type, describe(e.Args...)), at)
	case *runtime.EventExceptionThrown:
		d := e.ExceptionDetails
		c.add(d.Text+" "+describe(d.Exception), place(d.URL, d.LineNumber))
	case *log.EventEntryAdded: // Chromium's own, such as a script that did not load
		// It asks for an icon whether or not the page has one.
		if e.Entry.Level == log.EntryLevelError && !strings.HasSuffix(e.Entry.URL, "/favicon.ico") {
			c.add(e.Entry.Text, e.Entry.URL)
		}
	}
}

func (c *console) add(text, at string) {
	text = shorten(text, maxConsoleWidth)
	if at != "" {
		text += " (" + shorten(at, maxConsolePlace) + ")"
	}
	switch {
	case slices.Contains(c.errors, text):
	case len(c.errors) == maxConsoleErrors:
		c.more++
	default:
		c.errors = append(c.errors, text)
	}
}

// take returns the errors as the end of a result's text, and forgets them.
func (c *console) take() string {
	if len(c.errors) == 0 {
		return ""
	}
	text := "\n\nConsole errors:\n- " + strings.Join(c.errors, "\n- ")
	if c.more > 0 {
		text += fmt.Sprintf("\n- and %d more", c.more)
	}
	*c = console{}
	return text
}

// shorten makes text one line, and cuts it between words: half of a secret would get no mask.
func shorten(text string, width int) string {
	line, cut := strings.CutSuffix(clip.Line(text, width), "…")
	if !cut {
		return line
	}
	return strings.TrimRightFunc(line, func(r rune) bool { return r <= unicode.MaxASCII && !strings.ContainsRune(` "',`, r) }) + "…"
}

// place takes a line that is counted from 0.
func place(url string, line int64) string {
	if url == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", url, line+1)
}

// describe returns values much as a console shows them.
func describe(values ...*runtime.RemoteObject) string {
	var words []string
	for _, v := range values {
		var text string
		switch {
		case v == nil:
			continue
		case v.Type == runtime.RemoteObjectTypeString && json.Unmarshal(v.Value, &text) == nil:
		case v.Preview != nil && v.Subtype == "":
			var fields []string
			for _, p := range v.Preview.Properties {
				fields = append(fields, p.Name+": "+p.Value)
			}
			text = "{" + strings.Join(fields, ", ") + "}"
		default:
			text = cmp.Or(v.Description, string(v.Value), string(v.Type))
		}
		words = append(words, text)
	}
	return strings.Join(words, " ")
}
