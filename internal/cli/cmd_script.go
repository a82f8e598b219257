package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/textfile"
	"github.com/belay/belay/natural/script"
)

func scriptCommand(p process) *cobra.Command {
	o := options{process: p}
	var session string
	cmd := &cobra.Command{
		Use:   "script FILE.star [ARG...]",
		Short: "Run a Starlark script in which prose is a statement",
		Long: `Run a Starlark script from the top. A string statement that opens with the line
"natural" is a step for the model, which reads <name> and sets <:name>. What the
script prints goes to stdout, and progress to stderr.

Run it again with the same --session to go on after a crash, a failure or an
approval: what is finished is replayed, with no model call and no repeated effect.
Put -- before arguments that start with a dash.`,
		Example: `  cat > sort.star <<'END'
  """natural
  Set <:language> to the language that <args> are in.
  """
  print(language)
  END
  belay script sort.star "Guten Morgen"`,
		Args: arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			if session == "" {
				session = newSessionID()
			}
			return o.runScript(cmd.Context(), session, args[0], args[1:])
		},
	}
	cmd.Flags().StringVar(&session, "session", "", "the session's `ID`, made if it is new")
	cmd.Flags().BoolVar(&o.json, "json", false, "print events, one a line")
	o.addFlags(cmd, everyKey)
	return cmd
}

// A scriptCall is how the log says which script a session runs.
type scriptCall struct {
	File string
	Args []string
}

func (o *options) runScript(ctx context.Context, id, path string, args []string) error {
	source, err := textfile.Read(path, script.MaxSize)
	if err != nil {
		return err
	}
	program, err := script.Compile(path, source)
	if err != nil {
		return err
	}
	for _, warning := range program.Warnings {
		o.warn("%s", warning)
	}
	s, err := o.load()
	if err != nil {
		return err
	}
	if s, err = o.forSession(ctx, s, id); err != nil {
		return err
	}
	if err := refuseBlockingReview(s, "a script"); err != nil {
		return err
	}
	// The step tools have no effects of their own: each tool that they call passes the gate.
	s.Rules.AllowTools = append(s.Rules.AllowTools, stepTools...)
	models := &scriptModels{settings: s, byName: map[string]belay.Model{}}
	var first []belay.Model
	if program.NeedsModel() {
		if first, err = models.of(s); err != nil {
			return err
		}
	}
	agent, parts, err := o.assemble(ctx, s, o.store, first)
	if err != nil {
		return err
	}
	defer parts.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	v := &scriptView{driver: newDriver(o, s, agent.Session(id)), stop: stop, always: map[string]bool{}, quiet: map[string]belay.ToolCall{}}
	v.view.Stream = false // several steps may be speaking at once
	if agent, err = agent.With(func(c *belay.Config) { c.OnApproval = v.onApproval }); err != nil {
		return err
	}
	waiting, _ := v.session.Waiting(ctx) // the run reports what went wrong
	for _, a := range waiting {
		v.decide(ctx, a)
	}
	outcome, err := program.Run(ctx, agent, script.Config{
		Session: id, Caller: o.caller(ctx, agent, s), Path: absolute(path), Args: args, Print: v.print, OpenModel: models.open,
		Observe: func(e belay.Event, replayed bool) {
			if replayed {
				models.skip(e)
			} else {
				v.observe(e)
			}
		},
	})
	return v.end(outcome, err)
}
