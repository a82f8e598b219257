package term

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
)

func TestLongWorkShowsProgress(t *testing.T) {
	t.Setenv("TERM", "xterm")
	for terminal, want := range map[bool]string{
		false: "  … 30s on the model\n● shell make\n  … 30s on shell make\n  … 1m0s on shell make\n",
		true:  "\x1b[K  … 2s on the model\r\x1b[K  … 3s on the model\r\x1b[K● shell make\n\x1b[K  … 2s on shell make\r\x1b[K",
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			v := &View{Console: &Console{w: &out, terminal: terminal, width: 80}}
			wait := func(inLog, onTerminal time.Duration) {
				defer v.Wait()()
				time.Sleep(map[bool]time.Duration{false: inLog, true: onTerminal}[terminal])
			}
			v.Show(belay.Event{Type: belay.EventRunStarted, Time: time.Now()})
			wait(20*time.Second, time.Second)
			v.Show(belay.Event{Type: belay.EventTextDelta, Text: "not shown, so it does not put the line off"})
			wait(20*time.Second, 2500*time.Millisecond)
			v.Show(belay.Event{Type: belay.EventToolStarted, Time: time.Now(), Call: &belay.ToolCall{Name: "shell", Args: []byte(`{"command":"make"}`)}})
			wait(70*time.Second, 2500*time.Millisecond)
			if out.String() != want {
				t.Errorf("got  %q\nwant %q", &out, want)
			}
		})
	}
}
