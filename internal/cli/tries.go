package cli

// This file is belay run --tries: one call of the program's own, whose children are the attempts.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
)

const (
	triesTool = "tries"
	maxTries  = 16
)

// A triesCall is all that a resume needs to know. The prompt comes first, for the session's title.
type triesCall struct {
	Prompt   string          `json:"prompt"`
	Tries    int             `json:"tries"`
	Models   []string        `json:"models,omitempty"`
	Check    checkOptions    `json:"check"`
	Language string          `json:"language,omitempty"`
	Schema   json.RawMessage `json:"schema,omitempty"`
	// Attached is set where the prompt had files, which only the attempts' own sessions keep.
	Attached bool `json:"attached,omitempty"`
}

// triesResult is the text of the call's result.
type triesResult struct {
	Tries  []checkpoint.Try `json:"tries"`
	Merged string           `json:"merged,omitempty"`
	// Conflict says why the best was not merged.
	Conflict string `json:"conflict,omitempty"`
}

func (o *runOptions) validateTries() error {
	switch {
	case o.tries == 0 && len(o.tryModels) == 0:
		return nil
	case o.tries < max(1, len(o.tryModels)) || o.tries > maxTries:
		return fmt.Errorf("--tries must be from 1 to %d, and at least the number of --try-model flags", maxTries)
	case o.check.Command == "":
		return errors.New("--tries needs --check, which says whether an attempt has passed")
	case o.record != "":
		return errors.New("--record keeps one conversation, and --tries has several: export each try's session instead")
	}
	return nil
}

// runTries begins the call, or with resume goes on with it.
func (o *options) runTries(ctx context.Context, s *config.Settings, id string, call triesCall, attachments []belay.Attachment, resume bool) error {
	o.check = call.Check
	var models [][]belay.Model
	for _, name := range slices.Concat(call.Models, []string{""})[:max(1, len(call.Models))] {
		own := withModel(*o, name)
		settings, err := own.settings()
		if err != nil {
			return err
		}
		chain, err := settings.Models()
		if err != nil {
			return err
		}
		models = append(models, chain)
	}
	s, err := o.forSession(ctx, s, id)
	if err != nil {
		return err
	}
	agent, parts, err := o.assemble(ctx, s, o.store, models[0])
	if err != nil {
		return err
	}
	defer parts.Close()
	brancher, err := parts.brancher()
	if err != nil {
		return err
	}
	agents := make([]*belay.Agent, call.Tries)
	for i := range agents {
		chain := models[i%len(models)]
		if agents[i], err = agent.With(func(c *belay.Config) { c.Model, c.Fallbacks = chain[0], chain[1:] }); err != nil {
			return err
		}
	}
	in := belay.Input{Text: call.Prompt, Attachments: attachments, Language: call.Language, Schema: call.Schema, Check: call.Check.check()}
	tool := &belay.Tool{Name: triesTool, Repeatable: true, Delegates: true, Timeout: 365 * 24 * time.Hour}
	tool.Handler = func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		if call.Attached && attachments == nil {
			in.Text = "" // so that an attempt that had not begun fails, and does not go without its files
		}
		return resultOfTries(brancher.Tries(ctx, agents, in))
	}
	// The call is the user's own. What the attempts do passes the gate call by call.
	front, err := agent.With(func(c *belay.Config) {
		c.Tools, c.Policy = []*belay.Tool{tool}, nil
		c.Hooks = slices.DeleteFunc(c.Hooks, func(h belay.Hook) bool { return h.Measure == nil })
	})
	if err != nil {
		return err
	}
	d := newDriver(o, s, front.Session(id))
	if !resume {
		call.Prompt = agent.Masker(ctx)(call.Prompt)
		args, _ := jsonx.Marshal(call) // its schema has been read as JSON
		return d.followTries(ctx, front, d.session.As(o.caller(ctx, agent, s)).CallTool(ctx, triesTool, args))
	}
	for _, a := range o.lastTurn.Waiting {
		d.decide(ctx, a)
	}
	return d.followTries(ctx, front, d.session.Resume(ctx))
}

func resultOfTries(tries []checkpoint.Try, report checkpoint.Report, err error) (belay.Result, error) {
	out, code := triesResult{Tries: tries, Merged: report.String()}, belay.CodeOK
	_, isConflict := errors.AsType[*checkpoint.Conflict](err)
	switch {
	case isConflict:
		out.Merged, out.Conflict, code = "", err.Error(), checkpoint.CodeMergeConflict
	case err != nil:
		return belay.Result{}, err
	case !slices.ContainsFunc(tries, func(t checkpoint.Try) bool { return t.Best }):
		out.Merged, code = "", belay.CodeToolReportedFailure
	}
	text, err := jsonx.Marshal(out)
	return belay.Result{Code: code, Text: string(text)}, err
}

// followTries shows the run as [driver.follow] does, with a table in place of the call's result.
func (d *driver) followTries(ctx context.Context, agent *belay.Agent, events iter.Seq2[belay.Event, error]) error {
	var out triesResult
	code := belay.CodeOK
	err := d.follow(ctx, func(yield func(belay.Event, error) bool) {
		for e, err := range events {
			if e.Type == belay.EventToolResult {
				code = e.Result.Code
				if json.Unmarshal([]byte(e.Result.Text), &out) == nil && !d.json {
					d.showTries(out)
					continue
				}
			}
			if e.Outcome != nil && !d.json {
				e.Outcome = new(*e.Outcome)
				e.Outcome.Text, e.Outcome.Unrecovered = "", nil
				if i := slices.IndexFunc(out.Tries, func(t checkpoint.Try) bool { return t.Best }); code == belay.CodeOK && i >= 0 {
					e.Outcome.Text = answerOf(ctx, agent, out.Tries[i])
				} else if e.Outcome.Status == belay.RunSuccess {
					return
				}
			}
			if !yield(e, err) {
				return
			}
		}
	})
	if code != belay.CodeOK && err == nil {
		return &exitError{code: exitFailed}
	}
	return err
}

// answerOf returns the whole answer, of which the table may have a part.
func answerOf(ctx context.Context, agent *belay.Agent, t checkpoint.Try) string {
	turn, err := agent.Session(t.Session).LastTurn(ctx)
	if err != nil || turn.Outcome == nil {
		return t.Outcome.Text
	}
	return turn.Outcome.Text
}

func (d *driver) showTries(out triesResult) {
	rows := [][]string{{"TRY", "MODEL", "RESULT", "FILES", "LINES", "USAGE", "SESSION"}}
	var best string
	for i, t := range out.Tries {
		result := "passed"
		if t.Outcome.Status != belay.RunSuccess {
			reason, _, _ := strings.Cut(t.Outcome.Reason, "\n")
			result = "failed: " + clip.Line(reason, 50)
		} else if t.Best {
			result, best = "passed, smallest", t.Session
		}
		rows = append(rows, []string{fmt.Sprint(i + 1), t.Model, result, fmt.Sprint(t.Files), fmt.Sprint(t.Lines), cmp.Or(term.Usage(t.Outcome.Usage), "-"), t.Session})
	}
	d.view.EndLine()
	_ = writeTable(d.stderr, rows) // progress is not worth a failure
	switch {
	case out.Conflict != "":
		d.view.Line(term.Red, "belay: the best try was not merged: %s", out.Conflict)
		d.view.Line(term.Plain, "To merge it once that is put right: belay sessions merge %s", best)
	case best == "":
		d.view.Line(term.Red, "belay: no try has passed, so the workspace is as it was.")
		d.view.Line(term.Plain, "To look at one, or take it: belay sessions diff SESSION, belay sessions merge SESSION")
	default:
		d.view.Line(term.Plain, "%s", out.Merged)
	}
}
