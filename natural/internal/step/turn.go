package step

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/belay/belay"
)

const maxDepth = 16

// Execute has a model carry the step out, or goes on from its log. Whatever comes
// of it, the changes in place stay until the caller rolls Undo back.
func (r *Run) Execute(ctx context.Context) (*Commit, error) {
	if r.Scope.agent == nil {
		return nil, errors.New("the scope has neither an agent nor an executor")
	}
	if r.Depth > maxDepth {
		return nil, &belay.Error{Code: belay.ToolLoopGuard, Reason: fmt.Sprintf("steps can nest only %d deep", maxDepth)}
	}
	in, err := r.input()
	if err != nil {
		return nil, err
	}
	enclosing := Enclosing(ctx)
	ctx, r.halt = context.WithCancelCause(context.WithValue(ctx, runKey{}, r))
	defer r.halt(nil)
	if r.Durable {
		if err := r.rebuild(ctx, r.Session(r.Scope.agent), in.Key); err != nil {
			return nil, err
		}
		if r.end != nil && r.past.succeeded {
			return r.end, nil
		}
	}
	if r.end == nil {
		if err := cmp.Or(r.Failure, r.Scope.Exhausted()); err != nil {
			return nil, err
		}
	}
	agent, err := r.Scope.Derive(r.Scope.agent, r.past.spent, r.configure)
	if err != nil {
		return nil, err
	}
	session := r.Session(agent)
	if r.past.turns > 0 && !r.past.succeeded {
		end, err := r.drive(session.Resume(ctx), enclosing)
		if end != nil || err != nil {
			return end, err
		}
	}
	if r.past.turns > 0 { // which ended in words, as the first release let a step's turn do
		in = belay.Input{Text: reminder, Key: fmt.Sprint(in.Key, "-", r.past.turns)}
	}
	in.RequireFinal = true
	end, err := r.drive(session.Send(ctx, in), enclosing)
	if end == nil && err == nil {
		err = Mismatch("the turn has ended, but no call of finish took effect")
	}
	return end, err
}

func (r *Run) configure(c *belay.Config) {
	c.Instructions = paragraphs(instructions, c.Instructions)
	if len(c.Tools) == 0 && c.Roles == nil {
		c.MaxResultBytes = -1 // previews are bounded, and there is nothing to page through
	}
	// Only finish ends a step.
	c.Tools = withoutFinal(c.Tools)
	for role, o := range c.Roles {
		o.Tools = withoutFinal(o.Tools)
		c.Roles[role] = o
	}
	offer(c, r.tools()...)
}

func withoutFinal(tools []*belay.Tool) []*belay.Tool {
	for i, t := range tools {
		if t != nil && t.Final {
			plain := *t
			plain.Final = false
			tools[i] = &plain
		}
	}
	return tools
}

// drive follows a run of the step's turn, and returns the step's end if it came to one.
func (r *Run) drive(events iter.Seq2[belay.Event, error], enclosing *Run) (_ *Commit, err error) {
	var counted *Scope
	if enclosing != nil {
		counted = enclosing.Scope
	}
	followed := func(yield func(belay.Event, error) bool) {
		for e, err := range events {
			if e.Usage != nil {
				r.Scope.Charge(*e.Usage, counted)
			}
			if err == nil {
				r.Lock.Lock()
				r.follow(e, false)
				r.Lock.Unlock()
			}
			if !yield(e, err) {
				return
			}
		}
	}
	r.unlocked(func() { _, err = belay.Finish(followed) })
	if err := cmp.Or(r.halted, err); err != nil {
		return nil, err
	}
	return r.end, nil
}

// follow notes what the gate made of each call. A finish that was written together
// with a call that then failed was written in the belief that it would not.
func (r *Run) follow(e belay.Event, replayed bool) {
	if r.Observe != nil {
		r.Observe(e, replayed)
	}
	switch e.Type {
	case belay.EventMessage:
		r.reply = e.Message.ToolCalls
		clear(r.failed)
	case belay.EventToolResult:
		var args arguments
		for _, c := range r.reply {
			if c.ID == e.Call.ID && c.Name == "assign" {
				_ = json.Unmarshal(c.Args, &args) // what is not JSON has no target
			}
		}
		switch ok := e.Result.Code.Status() == belay.StatusOK; {
		case ok && args.Target != "":
			delete(r.failed, args.Target)
		case !ok && e.Call.Name != "finish":
			r.failed[args.Target] = true
		case e.Result.Code == belay.CodeResultWithheld:
			r.end = nil // the turn goes on
		}
	}
}

// Stored returns a session's events, or none if it is new. It releases the lock to read them.
func Stored(ctx context.Context, session *belay.Session, lock sync.Locker) (events []belay.Event, _ error) {
	lock.Unlock()
	defer lock.Lock()
	for e, err := range session.Events(ctx, 0) {
		if errors.Is(err, belay.ErrNotFound) {
			break
		} else if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	return events, nil
}

// SessionOf returns the session of an id, or one that is not kept if there is no id.
func SessionOf(a *belay.Agent, id string) *belay.Session {
	if id == "" {
		return a.Scratch()
	}
	return a.Session(id)
}
