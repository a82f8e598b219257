package cli

import (
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/provider/replay"
)

const (
	demoTask = "sh check.sh fails. Find out why, and fix it."

	demoProgram = `# total prints the sum of its arguments.
total() {
	sum=1
	for n in "$@"; do
		sum=$((sum + n))
	done
	echo "$sum"
}
`
	demoCheck = `. ./total.sh
got=$(total 2 3 5)
if [ "$got" != 10 ]; then
	echo "FAIL: total 2 3 5 is $got, want 10"
	exit 1
fi
echo PASS
`
)

func demoModel() belay.Model {
	say := func(text string, turn replay.Turn) replay.Turn { turn.Text = text; return turn }
	check := replay.Call("shell", `{"command": "sh check.sh"}`)
	model := replay.New(
		say("I will run the check first.", check),
		say("The total is one too high. Where is it worked out?", replay.Call("grep", `{"pattern": "total\\(\\)"}`)),
		replay.Call("read", `{"path": "total.sh"}`),
		say("The sum starts at 1.", replay.Call("edit", `{"path": "total.sh", "old_text": "sum=1", "new_text": "sum=0"}`)),
		check,
		replay.Say("The sum in total.sh started at 1 instead of 0. I changed that, and check.sh now passes."),
	)
	model.Name = "replay/demo"
	return model
}

func demoCommand(p process) *cobra.Command {
	o := options{process: p}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a scripted model fix a failing check, with no key and no network",
		Args:  arguments(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.demo(cmd.Context()) },
	}
	cmd.Flags().BoolVar(&o.json, "json", false, "print events, one a line")
	o.addSettings(cmd, func(key *config.Key) bool { return key.Name == "sandbox" })
	return cmd
}

func (o *options) demo(ctx context.Context) (err error) {
	if o.Workspace, err = os.MkdirTemp("", "belay-demo-"); err != nil {
		return err
	}
	defer os.RemoveAll(o.Workspace)
	for name, text := range map[string]string{"total.sh": demoProgram, "check.sh": demoCheck} {
		if err := os.WriteFile(filepath.Join(o.Workspace, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	o.Config = os.DevNull // the user's own rules could stop the script
	s, err := o.load()
	if err != nil {
		return err
	}
	s.Sandbox.Cache = ""

	stderr, id := term.New(o.stderr), "demo-"+newSessionID()[:5]
	stderr.Line(term.Yellow, "This model is scripted. The loop, the tools, the sandbox and the log are real.")
	stderr.Line(term.Bold, "> %s", demoTask)
	passed := false
	err = o.drive(ctx, s, []belay.Model{demoModel()}, id, func(d *driver) iter.Seq2[belay.Event, error] {
		return func(yield func(belay.Event, error) bool) {
			for e, err := range d.session.As(o.caller(ctx, d.agent, s)).Send(ctx, belay.Text(demoTask)) {
				if e.Type == belay.EventToolResult {
					passed = e.Result.Code == belay.CodeOK
				}
				if !yield(e, err) {
					return
				}
			}
		}
	})
	if err != nil {
		return err
	}
	// The scripted answer always claims success, so the last tool result decides.
	if !passed {
		return &exitError{exitFailed, errors.New("the scripted answer is wrong: the check did not pass")}
	}
	stderr.Line(term.Plain, "\nEvery step was stored. To see them: belay sessions show %s", id)
	return nil
}
