package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

func resumeCommand(p process) *cobra.Command {
	o := options{process: p}
	cmd := &cobra.Command{
		Use:   "resume SESSION",
		Short: "Go on after a crash, an interrupt, a failure or an approval",
		Long: `Go on with a session's last turn, in its workspace and with the flags that it
was started with. Only --approve all, --sandbox off and values that may be secret
must be given again.`,
		Example: "  belay resume k3xq7w2mfa\n  belay resume k3xq7w2mfa --max-cost 10 --model openai/gpt-6-sol",
		Args:    arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return o.resume(cmd.Context(), args[0]) },
	}
	cmd.Flags().BoolVar(&o.json, "json", false, "print events, one a line")
	o.check.addFlags(cmd)
	o.addFlags(cmd, everyKey)
	return cmd
}

func (o *options) resume(ctx context.Context, id string) error {
	var result error // which has its exit code already
	err := o.withSessions(func(a *belay.Agent) error {
		err := o.recall(ctx, a.Session(id))
		if err == nil {
			o.store = a.Config().Store
			result = o.resumeTurn(ctx, id)
		}
		return err
	})
	return cmp.Or(err, result)
}

func (o *options) resumeTurn(ctx context.Context, id string) error {
	last := o.lastTurn
	var script scriptCall
	switch {
	case called(last, "script") && json.Unmarshal(last.Call.Args, &script) == nil && script.File != "":
		if o.check != (checkOptions{}) {
			return errors.New("--check is for a model's turn, and this session is a script's")
		}
		return o.runScript(ctx, id, script.File, script.Args)
	// Only the server has that tool, so a resume would close the call and lose the agent's work.
	case called(last, "run_agent"):
		return fmt.Errorf("session %q is an MCP client's call to run_agent: have that client send the call again", id)
	}
	if err := o.check.validate(); err != nil {
		return err
	}
	s, err := o.load()
	if err != nil {
		return err
	}
	if call := (triesCall{}); called(last, triesTool) && json.Unmarshal(last.Call.Args, &call) == nil {
		if o.check != (checkOptions{}) {
			return errors.New("the tries have their check: to use another, start them anew")
		}
		return o.runTries(ctx, s, id, call, nil, true)
	}
	models, err := s.Models()
	if err != nil {
		return err
	}
	return o.drive(ctx, s, models, id, func(d *driver) iter.Seq2[belay.Event, error] {
		for _, call := range last.Open {
			d.view.Remember(call)
		}
		for _, a := range last.Waiting {
			d.decide(ctx, a)
		}
		switch {
		case called(last, checkTool) && !last.Closed:
			return d.resumeChain(ctx)
		case o.check.Command == "" || last.Check != nil && o.check == checkOf(last):
			return d.session.Resume(ctx)
		}
		return d.session.ResumeWith(ctx, *o.check.check())
	})
}
