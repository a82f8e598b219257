package term

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/text/clip"
)

// How long nothing may be written before the view says what it waits for. A
// terminal has one line that is redrawn, and a log gets a line each time.
const (
	quietOnTerminal = 2 * time.Second
	quietInLog      = 30 * time.Second
)

// Wait shows that work goes on, until stop is called. The view must not be used in between.
func (v *View) Wait() (stop func()) {
	redraws := v.terminal && os.Getenv("TERM") != "dumb"
	quiet, interval := quietInLog, quietInLog
	if redraws {
		quiet, interval = quietOnTerminal, time.Second
	}
	if v.wrote.IsZero() {
		v.wrote = time.Now()
	}
	stopped, done := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(time.Until(v.wrote.Add(quiet)), func() {
		defer close(done)
		for {
			if !redraws {
				v.aside(Dim, "%s", v.awaited())
			} else if !v.midLine {
				_, _ = io.WriteString(v.w, "\x1b[K"+v.styled(Dim, "  "+clip.Line(Safe(v.awaited()), v.width-4))+"\r")
			}
			select {
			case <-time.After(interval):
			case <-stopped:
				if redraws && !v.midLine {
					_, _ = io.WriteString(v.w, "\x1b[K")
				}
				return
			}
		}
	})
	return func() {
		if !timer.Stop() {
			close(stopped)
			<-done
		}
	}
}

// awaited names the running call that is oldest, or else the model.
func (v *View) awaited() string {
	var running []*call
	for _, c := range v.calls {
		if !c.started.IsZero() {
			running = append(running, c)
		}
	}
	since, what := v.since, "the model"
	if running != nil {
		c := slices.MinFunc(running, func(a, b *call) int { return cmp.Or(a.started.Compare(b.started), strings.Compare(a.ID, b.ID)) })
		since = c.started
		what = clip.Line(c.Name, 40) + " " + Brief(c.Args, 60)
		if len(running) > 1 {
			what += fmt.Sprintf(", and %d more", len(running)-1)
		}
	}
	return fmt.Sprintf("… %v on %s", time.Since(cmp.Or(since, v.wrote)).Round(time.Second), what)
}
