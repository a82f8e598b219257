package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/skill"
)

type skillRunOptions struct {
	options
	inputs       []string
	out, session string
	events       bool
}

func skillsRunCommand(p process) *cobra.Command {
	o := skillRunOptions{options: options{process: p}}
	cmd := &cobra.Command{
		Use:   "run NAME [PROMPT]",
		Short: "Run a skill's workflow, with no model",
		Long: `Run a skill's workflow through policy and the sandbox, in a fresh folder, with no
model. A skill that has no workflow prints its instructions.

Exit codes: 0 ok or instructions, 1 failed or skipped, 2 bad usage or
configuration, 3 waiting for approval, 130 interrupted.`,
		Example: `  belay skills run csv-profile --input orders.csv --output report`,
		Args:    arguments(1, 2),
		RunE:    func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.json, "json", false, "print one JSON object")
	flags.StringArrayVar(&o.inputs, "input", nil, "a file or folder to copy in, by its `PATH`; repeatable")
	flags.StringVarP(&o.out, "output", "o", "", "a `DIR` to put the output files in")
	flags.Func("timeout", "kill the workflow after a `DURATION` (default 900s)", func(text string) error {
		o.Flags = append(o.Flags, config.Value{Name: "skill-timeout", Text: text})
		return nil
	})
	flags.BoolVar(&o.events, "events", false, "print events to stderr as they happen, one a line")
	flags.StringVar(&o.session, "session", "", "the `ID` of the session that records the run, or in which it waits")
	o.addFlags(cmd, func(key *config.Key) bool {
		return key.Confines || config.IsSkillKey(key) || slices.Contains([]string{"approve", "preset", "allow-tool", "ask-tool", "deny-tool"}, key.Name)
	})
	return cmd
}

func (o *skillRunOptions) run(ctx context.Context, args []string) error {
	report := skill.Report{Status: skill.StatusFailed, OutputFiles: []string{}, Commands: []skill.Command{}, Warnings: []string{}}
	err := o.call(ctx, args, &report)
	if exit, ok := errors.AsType[*exitError](err); ok && exit.cause != nil {
		report.Error = exit.cause.Error()
	} else if !ok && err != nil {
		report.Error = err.Error()
	}
	if o.json {
		return cmp.Or(o.printJSON(report), err)
	}
	o.showReport(&report)
	return err
}

// call fills in the report, and returns how the program is to end.
func (o *skillRunOptions) call(ctx context.Context, args []string, report *skill.Report) error {
	s, err := o.load()
	if err != nil {
		return err
	}
	tools, call, err := o.prepare(ctx, s, args)
	if err != nil {
		return err
	}
	a := &assembly{process: o.process, Settings: s, config: belay.Config{Tools: tools, MaxResultBytes: -1, ApprovalTimeout: s.ApprovalTimeout}}
	defer a.Close()
	if err := errors.Join(a.addPolicy(ctx), a.addStore(ctx)); err != nil {
		return err
	}
	agent, err := belay.New(a.config)
	if err != nil {
		return err
	}
	d := newDriver(&o.options, s, agent.Session(cmp.Or(o.session, newSessionID())).As(o.caller(ctx, agent, s)))
	result, err := o.await(ctx, d, call)
	if err != nil {
		return err
	}
	// Only a call that ran has a report. Any other text is the gate's.
	if json.Unmarshal([]byte(result.Text), report) != nil {
		report.Error = result.Text
		if result.Code.Status() == belay.StatusBlocked {
			report.Category = skill.CategorySafetyPolicy
		} else if result.Code == belay.CodeToolTimeout {
			report.Category = skill.CategoryTimeout
		}
	}
	if err := o.deliver(ctx, d.session, result.Artifacts, report); err != nil {
		report.Status = skill.StatusFailed
		return &exitError{exitFailed, err}
	}
	exit := &exitError{code: exitFailed}
	switch result.Code {
	case belay.CodeOK:
		return nil
	case belay.CodeInterrupted:
		exit.code = exitInterrupted
	case belay.CodeArgumentError, belay.CodeToolUnavailable:
		exit.code = exitUsage
	}
	if report.Error != "" {
		exit.cause = errors.New(report.Error)
	}
	return exit
}

// prepare returns run_skill for the one skill, and its arguments.
func (o *skillRunOptions) prepare(ctx context.Context, s *config.Settings, args []string) ([]*belay.Tool, json.RawMessage, error) {
	k, err := s.SkillSources()
	if err != nil {
		return nil, nil, err
	}
	set, prompt, err := o.findSkills(ctx, s, k)
	if err != nil {
		return nil, nil, err
	}
	chosen, err := set.Get(args[0])
	o.showProblems(set.Problems())
	if err != nil {
		return nil, nil, err
	}
	if len(args) == 2 {
		prompt = args[1]
	}
	cfg := skillConfig(s, k)
	cfg.JSON = true
	for _, flag := range o.Flags {
		if flag.Name == "env" { // typed for this very skill, unlike one in a config file
			cfg.Sandbox.Env = append(cfg.Sandbox.Env, flag.Text)
		}
	}
	for i, path := range o.inputs {
		if _, err := os.Stat(path); err != nil {
			return nil, nil, fmt.Errorf("--input: %w", err)
		}
		o.inputs[i] = absolute(path)
	}
	cfg.Inputs = append(cfg.Inputs, o.inputs...)
	call, err := json.Marshal(struct {
		Name   string   `json:"name"`
		Prompt string   `json:"prompt"`
		Inputs []string `json:"inputs,omitempty"`
	}{chosen.Name, prompt, o.inputs})
	chosen.Hidden = false // it is hidden from models, not from the user
	return skill.Of(chosen).Offer(cfg).Tools, call, err
}

// await makes the call, or goes on with the same one where it had to wait.
func (o *skillRunOptions) await(ctx context.Context, d *driver, call json.RawMessage) (result *belay.Result, _ error) {
	events := d.session.CallTool(ctx, "run_skill", call)
	if o.session != "" && waitsWith(ctx, d.session, call) {
		waiting, _ := d.session.Waiting(ctx) // Resume reports what went wrong
		for _, a := range waiting {
			d.decide(ctx, a)
		}
		events = d.session.Resume(ctx)
	}
	for e, err := range events {
		if err != nil && result == nil {
			return nil, sessionError(err)
		} else if err != nil {
			break
		}
		if o.events {
			_ = printEvent(o.stderr, e) // the report matters more
		}
		switch {
		case e.Approval != nil:
			d.decide(ctx, *e.Approval)
		case e.Type == belay.EventToolResult:
			result = e.Result
		case e.Outcome != nil && len(e.Outcome.Waiting) > 0:
			a, id := e.Outcome.Waiting[0], term.Quote(d.session.ID())
			return nil, &exitError{exitWaiting, fmt.Errorf("the run needs approval (%s). Pass --approve all, or run belay approve %s %s and repeat this command with --session %[2]s",
				a.Reason, id, term.Quote(a.CallID))}
		}
	}
	if result == nil {
		return nil, &exitError{exitFailed, errors.New("the run ended without a result")}
	}
	return result, nil
}

func waitsWith(ctx context.Context, session *belay.Session, call json.RawMessage) bool {
	last, err := session.LastTurn(ctx)
	return err == nil && last.Status == belay.RunWaiting && called(last, "run_skill") &&
		bytes.Equal(jsonx.Canonical(last.Call.Args), jsonx.Canonical(call))
}

// deliver copies the output files to --output. It replaces no file.
func (o *skillRunOptions) deliver(ctx context.Context, session *belay.Session, artifacts []belay.Artifact, report *skill.Report) error {
	if o.out == "" {
		return nil
	}
	for i, a := range artifacts {
		name := filepath.FromSlash(strings.TrimPrefix(a.Path, "artifacts/"))
		path := filepath.Join(absolute(o.out), name)
		if err := checkOutName(absolute(o.out), name); err != nil {
			report.Warnings = append(report.Warnings, fmt.Sprintf("--output: %v; the file is at %s", err, report.OutputFiles[i]))
			continue
		}
		if err := saveArtifact(context.WithoutCancel(ctx), session, a, path); err != nil {
			return fmt.Errorf("--output: %w; the file is at %s", err, report.OutputFiles[i])
		}
		report.OutputFiles[i] = path
	}
	return nil
}

// checkOutName refuses a name by which a skill could reach past the folder, or
// configure git, a shell or Belay in it. The script chose it, not the user.
func checkOutName(dir, name string) error {
	path := dir
	for _, part := range fspath.Names(name) {
		path = filepath.Join(path, part)
		if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeSymlink != 0 {
			return fmt.Errorf("%s is a link, and nothing is copied through one", path)
		}
		if strings.EqualFold(part, ".git") || path == filepath.Join(dir, part) && (part[0] == '.' || strings.EqualFold(part, "belay.toml")) {
			return fmt.Errorf("%s could configure a program of yours, so read it and copy it yourself", name)
		}
	}
	return nil
}

func saveArtifact(ctx context.Context, session *belay.Session, a belay.Artifact, path string) error {
	from, err := session.Open(ctx, a.SHA256)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// showReport puts what the skill made on stdout, and the rest on stderr.
func (o *skillRunOptions) showReport(r *skill.Report) {
	stdout, stderr := term.New(o.stdout), term.New(o.stderr)
	text := r.Instructions + r.OutputText
	for _, c := range r.Commands {
		if r.OutputText == "" {
			text += c.Stdout
		} else {
			stderr.Write(term.Dim, c.Stdout).EndLine()
		}
		stderr.Write(term.Dim, c.Stderr).EndLine()
	}
	if stdout.IsTerminal() {
		stdout.Write(term.Plain, text).EndLine()
	} else if text != "" {
		_, _ = o.stdout.WriteString(strings.TrimSuffix(text, "\n") + "\n")
	}
	if r.OutputTextTruncated {
		stderr.Line(term.Yellow, "belay: that is only the start of the text")
	}
	for _, path := range r.OutputFiles {
		stderr.Line(term.Plain, "output: %s", path)
	}
	for _, warning := range r.Warnings {
		stderr.Line(term.Yellow, "belay: %s", warning)
	}
}
