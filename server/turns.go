package server

import (
	"context"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
)

const keyHeader = "Idempotency-Key"

// maxAttachments is the most that one turn takes.
const maxAttachments = 32

func (x *exchange) readInput(branch *bool) (in belay.Input, _ error) {
	var attachments, check value
	if err := x.decode(fields{
		{"text", (*longText)(&in.Text)}, {"attachments", &attachments}, {"language", &in.Language}, {"schema", &in.Schema}, {"check", &check}, {"branch", branch},
	}); err != nil {
		return in, err
	}
	if len(in.Text) > maxText {
		return in, textTooLong("text")
	}
	if err := checkSchemaSize(in.Schema); err != nil {
		return in, err
	}
	if check != nil {
		in.Check = new(belay.Check)
		if err := (fields{{"tool", &in.Check.Tool}, {"args", &in.Check.Args}, {"tries", &in.Check.Tries}}).readExactly("check.", check); err != nil {
			return in, err
		}
	}
	items, err := attachments.items("attachments", maxAttachments)
	if err != nil {
		return in, err
	}
	for _, item := range items {
		var a belay.Attachment
		if err := (fields{{"name", &a.Name}, {"data", &a.Data}}).readExactly("attachments.", item); err != nil {
			return in, err
		}
		in.Attachments = append(in.Attachments, a)
	}
	return in, nil
}

func (x *exchange) send() error {
	var branch bool
	in, err := x.readInput(&branch)
	if err != nil {
		return err
	}
	in.Key = x.key
	isNew, release, err := x.reserve(x.id())
	if err != nil {
		return err
	}
	defer release()
	if branch {
		if err := x.branch(isNew); err != nil {
			return err
		}
	}
	// A client that hangs up must not end the reservation before the turn is stored.
	ctx := context.WithoutCancel(x.ctx)
	started, err := x.config.Host.Send(ctx, x.caller, x.id(), in)
	if s, _ := x.session(x.id()); err != nil && branch && isNew && s != nil {
		_ = s.Delete(ctx) // and so its branch. There is no session to find.
	}
	return x.accepted(started, err)
}

func (x *exchange) resume() error {
	return x.accepted(x.config.Host.Resume(x.ctx, x.caller, x.id(), belay.WithKey(x.key)))
}

func (x *exchange) accepted(s host.Started, err error) error {
	if err != nil {
		return err
	}
	return x.reply(http.StatusAccepted, s)
}

func (x *exchange) interrupt() error {
	return x.done(x.config.Host.Interrupt(x.ctx, x.caller, x.id()))
}

func (x *exchange) steer() error {
	var text longText
	if err := x.decode(fields{{"text", &text}}); err != nil {
		return err
	}
	s, err := x.session(x.id())
	if err != nil {
		return err
	}
	return x.done(s.Steer(x.ctx, string(text), belay.WithKey(x.key)))
}
