package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/gitrepo"
	"github.com/belay/belay/internal/text/clip"
)

// A situation is what can differ between the turns of a session. It goes to the model as a
// notice, since a change to the instructions would drop its thinking and the provider's cache.
type situation struct {
	dirs  []projectDir
	chat  bool
	check string
}

func (s situation) String() string {
	facts := []string{"Today is " + time.Now().Format("Monday, 2006-01-02") + "."}
	if s.chat {
		facts = append(facts, "The user is here, in a chat: where a wrong guess would be costly, ask. Background jobs last until they leave.")
	} else {
		facts = append(facts, "This is one run, not a chat: see the task through without waiting for a reply. Background jobs end with the run.")
	}
	if git := gitState(s.dirs[0].path); git != "" {
		facts = append(facts, git)
	}
	if s.check != "" {
		facts = append(facts, "When you answer, this check is run, and it must pass: "+clip.Middle(s.check, 1000))
	}
	return term.SituationPrefix + strings.Join(facts, " ")
}

// gitState reads files and runs no git, which a stranger's repository could make run anything.
func gitState(top string) string {
	if gitrepo.Top(top) == "" {
		return "The workspace is not in a git repository."
	}
	head, ok := gitrepo.ReadHead(top)
	if !ok {
		return ""
	}
	state := "Git's HEAD is detached"
	if head.Branch != "" {
		state = fmt.Sprintf("Git is on the branch %q", clip.Line(head.Branch, 100))
	}
	if head.Operation != "" {
		state += ", in the middle of a " + head.Operation
	}
	return state + "."
}

// tell is called before a prompt is sent. It says nothing if the model knows it all.
func (s situation) tell(ctx context.Context, session *belay.Session) {
	// A notice would end an unfinished turn even if the prompt is then refused, as a child's always is.
	if info, _ := session.Info(ctx); info.Parent != "" {
		return
	} else if info.Status != "" && info.Status != belay.RunSuccess {
		if last, err := session.LastTurn(ctx); err != nil || last.ID != "" && !last.Closed {
			return
		}
	}
	var known string
	for e, err := range session.History(ctx) {
		switch {
		case err != nil: // as in a session that is new
		case term.IsSituation(e):
			known = e.Text
		case e.Type == belay.EventCompacted || e.Type == belay.EventReset:
			known = ""
		}
	}
	if text := s.String(); text != known {
		_ = session.Notify(ctx, text) // what refuses this refuses the prompt too, which reports it
	}
}

// send tells the situation and sends a prompt. If that is refused, it leaves no new session behind.
func (s situation) send(ctx context.Context, session *belay.Session, in belay.Input) iter.Seq2[belay.Event, error] {
	return func(yield func(belay.Event, error) bool) {
		_, missing := session.Info(ctx)
		s.tell(ctx, session)
		for e, err := range session.Send(ctx, in) {
			if err != nil && errors.Is(missing, belay.ErrNotFound) {
				ctx := context.WithoutCancel(ctx)
				if info, err := session.Info(ctx); err == nil && info.Status == "" && !info.Claimed {
					_ = session.Delete(ctx) // or belay sessions rm does
				}
			}
			if !yield(e, err) {
				return
			}
		}
	}
}
