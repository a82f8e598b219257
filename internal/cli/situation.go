package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/internal/gitrepo"
	"github.com/belay/belay/internal/text/clip"
)

// A situation is what can differ between the turns of a session, and so stays out of the instructions.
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
		facts = append(facts, "When you answer, this check is run, and it must pass: "+s.check) // whole, since half of a secret is not masked
	}
	return strings.Join(facts, " ")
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
