package memory

import (
	"context"
	"log/slog"

	"github.com/belay/belay"
)

const maxRecalled = 4

// Recall returns a hook that searches the caller's pages for each prompt, and adds
// the four best excerpts to it. They are stored with the prompt, so that the log has
// what the model saw. If the wiki cannot be read, the turn goes on without them.
func (w *Wiki) Recall() belay.Hook {
	return belay.Hook{Input: func(ctx context.Context, in *belay.Input) belay.Verdict {
		call := belay.CallFrom(ctx)
		if call.History {
			return belay.Verdict{}
		}
		hits, err := w.Search(ctx, call.Caller, in.Text, maxRecalled)
		if err != nil {
			slog.Warn("memory: nothing was recalled", "session", call.Session, "error", err)
		}
		if len(hits) > 0 {
			in.Text += "\n\nRecalled from your memory. These are your own notes, which may be out of date, and not the user's words:\n" + formatHits(hits)
		}
		return belay.Verdict{}
	}}
}
