package cli

// The first release stored a task with --check as a chain of turns: the model's, a
// call of the tool "check" with no model, the model's again, and so on.

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/belay/belay"
)

// followsKey in a caller's metadata marks the later turns of a chain, which are undone with the first.
const followsKey = "follows"

// resumeChain goes on with a stored chain whose last turn is a check. If that passed, it
// repeats the model's answer. Otherwise the task goes on as one turn, on the same terms.
func (d *driver) resumeChain(ctx context.Context) iter.Seq2[belay.Event, error] {
	return func(yield func(belay.Event, error) bool) {
		var terms struct {
			Language string
			Schema   json.RawMessage
		}
		var answer belay.Event
		for e, err := range d.session.Events(ctx, 0) {
			switch {
			case err != nil:
				yield(e, err)
				return
			case e.Caller != nil && e.Caller.Metadata[followsKey] == "":
				terms.Language, terms.Schema = "", nil
				_ = json.Unmarshal(e.Data, &terms) // the session has read it already
			case e.Outcome != nil && e.Turn != d.lastTurn.ID:
				answer = e
			}
		}
		result := d.lastTurn.Result
		if result != nil && result.Code == belay.CodeOK && d.check == checkOf(d.lastTurn) {
			yield(answer, nil)
			return
		}
		caller := d.caller(ctx, d.agent, d.parts.Settings)
		caller.Metadata[followsKey] = "true"
		in := belay.Input{Text: "Go on with the task until its check passes.", Language: terms.Language, Schema: terms.Schema, Check: d.check.check()}
		d.session.As(caller).Send(ctx, in)(yield)
	}
}
