// Belay, in memory or on SQLite.
package main

import (
	"context"
	"flag"
	"strconv"

	"github.com/belay/belay"
	"github.com/belay/belay/bench/work"
	"github.com/belay/belay/provider"
)

var first = flag.Int("first", 0, "the number of the first session")

// openStore is set by the build with the sqlite tag, so that the one in memory
// links no more than a user's program would.
var openStore = func() (belay.Store, error) { return nil, nil }

func main() {
	work.Main(func() (work.Session, error) {
		config := belay.Config{Instructions: work.Instructions, MaxRounds: work.MaxRounds}
		for _, name := range work.Tools {
			config.Tools = append(config.Tools, belay.NewTool(name, work.Description,
				func(_ context.Context, in work.Args) (string, error) { return work.Read(in.Path), nil }))
		}
		var err error
		if config.Model, err = (provider.Config{BaseURL: *work.URL, ContextWindow: work.ContextWindow}).Open("compat/" + work.Model); err != nil {
			return nil, err
		}
		if config.Store, err = openStore(); err != nil {
			return nil, err
		}
		agent, err := belay.New(config)
		return func(ctx context.Context, id int, seen func(string)) (answer string, _ error) {
			session := agent.Session(strconv.Itoa(*first + id))
			for e, err := range session.Send(ctx, belay.Text(work.Prompt)) {
				switch {
				case err != nil:
					return "", err
				case e.Type == belay.EventTextDelta:
					seen(e.Text)
				case e.Outcome != nil:
					answer = e.Outcome.Text
				}
			}
			return answer, nil
		}, err
	})
}
