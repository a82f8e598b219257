package cli

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
)

// A driver shows a run, and answers for the user where the run asks.
type driver struct {
	*options
	session *belay.Session
	approve config.Approve
	answers *term.Console // on stdout
	view    *term.View
	started time.Time
	named   bool // the session's id has been printed
	// agent and parts are set by drive.
	agent *belay.Agent
	parts *assembly
}

func newDriver(o *options, s *config.Settings, session *belay.Session) *driver {
	d := &driver{options: o, session: session, approve: s.Approve, answers: term.New(o.stdout), view: &term.View{Console: term.New(o.stderr)}}
	// Text streams only to a terminal. A failed attempt voids its text, and a pipe cannot take it back.
	d.view.Stream, d.started = d.view.IsTerminal(), time.Now()
	return d
}

func (d *driver) follow(ctx context.Context, events iter.Seq2[belay.Event, error]) error {
	var outcome *belay.Outcome
	for e, err := range d.withProgress(events) {
		if err != nil {
			if outcome == nil {
				return d.refused(ctx, err)
			}
			break // the outcome reports the same error
		}
		if err := d.show(e); err != nil {
			return &exitError{exitFailed, err}
		}
		if e.Approval != nil {
			d.decide(ctx, *e.Approval)
		}
		if e.Outcome != nil {
			outcome = e.Outcome
		}
	}
	if outcome == nil {
		return &exitError{code: exitFailed}
	}
	return d.conclude(outcome)
}

// refused reports a run that did not start.
func (d *driver) refused(ctx context.Context, err error) error {
	if !errors.Is(err, belay.ErrWaiting) || d.json {
		return sessionError(err)
	}
	waiting, _ := d.session.Waiting(ctx) // on an error, the resume that is advised lists the calls
	d.view.Line(term.Plain, "belay: the prompt was not sent, since the session's last turn is waiting for approval.")
	for _, a := range waiting {
		d.view.Approval(a)
	}
	d.advise(&belay.Outcome{Status: belay.RunWaiting, Waiting: waiting})
	return &exitError{code: exitWaiting}
}

// withProgress shows that work goes on while the next event is long in coming.
func (d *driver) withProgress(events iter.Seq2[belay.Event, error]) iter.Seq2[belay.Event, error] {
	if d.json {
		return events
	}
	return func(yield func(belay.Event, error) bool) {
		stop := func() {}
		defer func() { stop() }()
		for e, err := range events {
			stop()
			stop = func() {}
			if !yield(e, err) {
				return
			}
			stop = d.view.Wait()
		}
	}
}

func (d *driver) show(e belay.Event) error {
	if d.json {
		return printEvent(d.stdout, e)
	}
	if e.Type == belay.EventRunStarted && !d.named {
		d.named = true
		d.view.Line(term.Dim, "session %s", e.Session)
	}
	d.view.Show(e)
	return nil
}

// decide settles a call by --approve, or else by asking. It leaves the call waiting
// where nobody can be asked.
func (d *driver) decide(ctx context.Context, a belay.Approval) {
	decision, decided := d.approve.Decide(a)
	if !decided {
		decision, decided = d.ask(ctx, a)
	}
	if !decided {
		return
	}
	if err := d.session.Settle(ctx, decision); err != nil && !errors.Is(err, context.Canceled) {
		d.view.Line(term.Yellow, "belay: %v", err)
	}
}

// ask reports false if the person gave no answer.
func (d *driver) ask(ctx context.Context, a belay.Approval) (belay.Decision, bool) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if d.view.IsTerminal() {
		go func() {
			defer stop()
			d.awaitOthers(ctx, a)
		}()
	}
	decision := belay.Decision{CallID: a.CallID, Digest: a.Digest, By: userName()}
	answered := d.view.Ask(ctx, d.stdin, a, &decision)
	return decision, answered
}

// awaitOthers returns when another process decides the call or interrupts the run.
func (d *driver) awaitOthers(ctx context.Context, a belay.Approval) {
	for e, err := range d.session.Follow(ctx, 0) {
		if err != nil { // the person can still answer
			<-ctx.Done()
			return
		}
		settled := e.Decision != nil && e.Decision.CallID == a.CallID && e.Decision.Digest == a.Digest
		if (settled || e.Type == belay.EventInterruptRequested) && e.Time.After(d.started) {
			return
		}
	}
}

func (d *driver) conclude(o *belay.Outcome) error {
	if !d.json {
		if err := d.printAnswer(o.Text); err != nil {
			return &exitError{exitFailed, err}
		}
		for _, a := range o.Waiting {
			d.view.Approval(a)
		}
		d.view.Outcome(o)
		d.advise(o)
	}
	switch o.Status {
	case belay.RunSuccess:
		return nil
	case belay.RunWaiting:
		return &exitError{code: exitWaiting}
	case belay.RunInterrupted:
		return &exitError{code: exitInterrupted}
	}
	return &exitError{code: exitFailed}
}

func (d *driver) printAnswer(text string) (err error) {
	switch {
	case text == "":
	case !d.answers.IsTerminal():
		_, err = d.stdout.WriteString(strings.TrimSuffix(text, "\n") + "\n")
	case d.view.Said != text:
		d.answers.Write(term.Plain, text).EndLine()
	}
	return err
}

// advise prints the commands that go on from an outcome.
func (d *driver) advise(o *belay.Outcome) {
	id := term.Quote(d.session.ID())
	if o.Status == belay.RunSuccess {
		if d.parts != nil && d.parts.Branch() != nil {
			d.view.Line(term.Plain, "The work is in the branch %s. To see it, take it or drop it:", d.parts.Workspace)
			d.view.Line(term.Bold, "  belay sessions diff %[1]s\n  belay sessions merge %[1]s\n  belay sessions rm %[1]s", id)
		}
		return
	}
	d.view.Line(term.Plain, "To go on%s:", resumeCondition(o.ErrorCode))
	for _, a := range o.Waiting {
		d.view.Line(term.Bold, "  belay approve %[1]s %[2]s    # or: belay deny %[1]s %[2]s", id, term.Quote(a.CallID))
	}
	resume := "belay resume " + id
	_, retyped := config.Remember(d.Flags)
	for _, flag := range retyped {
		resume += " --" + flag.Name + " " + term.Quote(flag.Text)
	}
	d.view.Line(term.Bold, "  %s", resume)
}

// resumeCondition says what must change first, for failures that a plain resume would repeat.
func resumeCondition(code belay.ErrorCode) string {
	switch code {
	case belay.BudgetExceeded:
		return ", with a higher --max-tokens, --max-cost or --max-time"
	case belay.AuthInvalid:
		return ", once the key is right"
	case belay.ProviderUnavailable:
		return ", once the server is up, or with another --base-url or --model"
	case belay.ProviderQuotaExhausted, belay.ContextOverflow, belay.InputInvalid:
		return ", perhaps with another --model or --base-url"
	}
	return ""
}

// drive wires an agent and shows one run of it.
func (o *options) drive(ctx context.Context, s *config.Settings, models []belay.Model, id string, start func(*driver) iter.Seq2[belay.Event, error]) error {
	s, err := o.forSession(ctx, s, id)
	if err != nil {
		return err
	}
	agent, parts, err := o.assemble(ctx, s, o.store, models)
	if err != nil {
		return err
	}
	defer parts.Close()
	d := newDriver(o, s, agent.Session(id))
	d.agent, d.parts = agent, parts
	return d.follow(ctx, start(d))
}
