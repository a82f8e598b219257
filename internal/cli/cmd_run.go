package cli

import (
	"cmp"
	"context"
	"iter"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

type runOptions struct {
	options
	inputOptions
	session   string
	latest    bool
	record    string
	tries     int
	tryModels []string
}

func runCommand(p process) *cobra.Command {
	o := runOptions{options: options{process: p}}
	cmd := &cobra.Command{
		Use:   "run [PROMPT]",
		Short: "Carry out one task in the workspace",
		Long: `Carry out one task in the workspace. Piped input is added to the prompt.
The answer goes to stdout, and progress to stderr.

Exit codes: 0 success, 1 the run failed, 2 bad usage or configuration,
3 waiting for approval, 130 interrupted.`,
		Example: `  belay run "Find out why the tests fail, and fix it"
  belay run --check "go test ./..." "Make the tests pass"
  belay run --tries 3 --check "go test ./..." "Fix the flaky test"
  git diff | belay run --deny-tool write --deny-tool edit "Review this change"
  belay run --session release --ask-tool shell "Prepare the changelog"`,
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.session, "session", "", "the session's `ID`, made if it is new")
	o.addContinueFlag(cmd)
	flags.BoolVar(&o.json, "json", false, "print events, one a line")
	flags.StringArrayVar(&o.attach, "attach", nil, "an image, PDF or text `FILE` for the model; repeatable")
	flags.StringVar(&o.schema, "schema", "", "a JSON Schema `FILE` that the answer must fit")
	flags.StringVar(&o.language, "language", "", "the `LANGUAGE` of the reply")
	flags.BoolVar(&o.noStdin, "no-stdin", false, "do not read standard input, even if it is a pipe")
	flags.StringVar(&o.record, "record", "", "write the model's turns to a `FILE` for --model replay/FILE")
	flags.BoolVar(&o.branch, "branch", false, "work in a private copy, for belay sessions diff and merge")
	flags.IntVar(&o.tries, "tries", 0, "make `N` attempts in branches, and merge the smallest that passes --check")
	flags.Func("try-model", "a `MODEL` for the tries, which take them by turns; repeatable", func(name string) error {
		o.tryModels = append(o.tryModels, absoluteModel(name))
		return nil
	})
	cmd.MarkFlagsMutuallyExclusive("branch", "tries")
	o.check.addFlags(cmd)
	o.addFlags(cmd, everyKey)
	return cmd
}

func (o *runOptions) run(ctx context.Context, args []string) error {
	if err := cmp.Or(o.check.validate(), o.validateTries()); err != nil {
		return err
	}
	if err := o.chooseLatest(ctx); err != nil {
		return err
	}
	s, err := o.load()
	if err != nil {
		return err
	}
	var models []belay.Model
	if o.tryModels == nil {
		if models, err = s.Models(); err != nil {
			return err
		}
	}
	in, err := o.input(ctx, o.process, args, &s.Budget)
	if err != nil {
		return err
	}
	in.Check = o.check.check()
	if o.record != "" {
		file, err := os.OpenFile(o.record, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		defer file.Close()
		recording := &overwriter{file: file}
		for i := range models {
			models[i] = replay.Record(models[i], recording)
		}
	}
	if o.session == "" {
		o.session = newSessionID()
	} else if err := o.checkCanBranch(ctx, o.session); err != nil {
		return err
	}
	if o.tries > 0 {
		call := triesCall{in.Text, o.tries, o.tryModels, o.check, in.Language, in.Schema, len(in.Attachments) > 0}
		return o.runTries(ctx, s, o.session, call, in.Attachments, false)
	}
	if o.branch {
		defer o.dropUnused(ctx, o.session)
	}
	return o.drive(ctx, s, models, o.session, func(d *driver) iter.Seq2[belay.Event, error] {
		in.Situation = situation{dirs: d.parts.dirs, check: o.check.Command}.String()
		return d.session.As(o.caller(ctx, d.agent, s)).Send(ctx, in)
	})
}

// An overwriter empties its file only once there is something to put in it.
type overwriter struct {
	file *os.File
	once sync.Once
}

func (w *overwriter) Write(p []byte) (int, error) {
	w.once.Do(func() { _ = w.file.Truncate(0) }) // fails harmlessly on a pipe
	return w.file.Write(p)
}
