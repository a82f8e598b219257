//go:build linux

package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

// events returns where the log has those of a type, whether or not they stand.
func (b *bench) events(of belay.EventType) (seqs []int64) {
	for e, err := range b.session().Events(b.Context(), 0) {
		if must(b, err); e.Type == of {
			seqs = append(seqs, e.Seq)
		}
	}
	return seqs
}

func (b *bench) rewind(before int64) Report {
	b.Helper()
	report, err := b.archive.Rewind(b.Context(), b.session(), before, Options{})
	must(b, err)
	return report
}

func TestRewindGoesToAnyCallAndBack(t *testing.T) {
	b := newBench(t, "seq 5 >a")
	b.run(shell("sed -i s/1/one/ a"), shell("echo 1 >b"), shell("rm b; echo 1 >c"))
	b.sh("sed -i s/5/mine/ a")
	calls := b.events(belay.EventToolStarted)

	b.rewind(calls[2])
	b.holds("a=one,2,3,4,mine b=1")
	b.rewind(calls[0])
	b.holds("a=1,2,3,4,mine")
	if patch, _ := b.diff(); patch != "" || len(b.results()) != 0 {
		t.Errorf("%d results stand, and the patch is %s", len(b.results()), patch)
	}
	for _, want := range []string{"a=one,2,3,4,mine b=1", "a=one,2,3,4,mine c=1"} {
		_, err := b.redo(false)
		must(t, err)
		b.holds(want)
	}
	if _, err := b.redo(false); !errors.Is(err, errNothingToRedo) || len(b.results()) != 3 {
		t.Errorf("%d results stand, and a third redo gives %v", len(b.results()), err)
	}

	// From one line of work to another.
	b.rewind(calls[1])
	outcome, err := belay.Finish(b.session(shell("echo 1 >d"), replay.Say("done")).Resume(t.Context()))
	if must(t, err); fmt.Sprint(outcome.Changes.Files) != "[{a modified 1 1 false false} {d added 1 0 false false}]" {
		t.Error(outcome.Changes)
	}
	if _, err := b.redo(false); err == nil || !strings.Contains(err.Error(), "has gone on since") {
		t.Error(err)
	}
	b.rewind(calls[2])
	b.holds("a=one,2,3,4,mine b=1")
}

func TestRewindTakesBackAnUndo(t *testing.T) {
	b := newBench(t, "")
	b.turn("echo 1 >a")
	b.turn("true")
	b.mustUndo(Options{})
	b.turn("echo 1 >b")
	calls := b.events(belay.EventToolStarted)
	b.rewind(calls[2])
	b.holds("")
	b.rewind(calls[1])
	b.holds("a=1")
	b.mustUndo(Options{})
	b.holds("")
}

func TestARewindThatIsRefusedChangesNothing(t *testing.T) {
	b := newBench(t, "")
	b.run(shell("echo 1 | tee a b"))
	b.sh("echo mine >>a")
	_, err := b.archive.Rewind(t.Context(), b.session(), 1, Options{})
	if conflict, ok := errors.AsType[*Conflict](err); !ok || fmt.Sprint(conflict.Paths) != "[a]" || len(b.results()) != 1 {
		t.Error(err)
	}
	b.holds("a=1,mine b=1")

	b.useArchive(t.TempDir())
	if _, err := b.archive.Rewind(t.Context(), b.session(), 1, Options{}); !strings.Contains(fmt.Sprint(err), "is not known") {
		t.Errorf("with no checkpoints, got %v", err)
	}
}

func TestRewindListsWhatStays(t *testing.T) {
	b := newBench(t, "git init -qb main; printf 'deps\\nidle\\n' >.gitignore; mkdir -p deps/deep idle; echo 0 >deps/deep/a")
	b.more = []*belay.Tool{belay.NewTool("mail", "", func(context.Context, struct{}) (string, error) { return "", nil })}
	mail := replay.Call("mail", "{}")
	mail.ToolCalls[0].ID = "sent"
	b.awaitTick()
	b.run(shell("echo 1 >deps/deep/a; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty"), mail, replay.Call("look", "{}"))
	if got := fmt.Sprint(b.rewind(1).Stays); got != "{[refs/heads/main] [deps] [mail (sent)]}" {
		t.Error(got)
	}
}
