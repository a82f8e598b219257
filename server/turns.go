package server

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
)

const keyHeader = "Idempotency-Key"

func (x *exchange) send() error {
	var body struct {
		Text        string `json:"text"`
		Attachments []struct {
			Name string `json:"name"`
			Data []byte `json:"data"`
		} `json:"attachments"`
		Language string           `json:"language"`
		Schema   *json.RawMessage `json:"schema"`
		Check    *belay.Check     `json:"check"`
	}
	if err := x.decode(&body); err != nil {
		return err
	}
	in := belay.Input{Text: body.Text, Language: body.Language, Check: body.Check, Key: x.r.Header.Get(keyHeader)}
	if !isLine(in.Key) {
		return invalid("%s must be one line of UTF-8 text", keyHeader)
	}
	if body.Schema != nil {
		in.Schema = *body.Schema
	}
	for _, a := range body.Attachments {
		in.Attachments = append(in.Attachments, belay.Attachment{Name: a.Name, Data: a.Data})
	}
	_, release, err := x.reserve(x.id())
	if err != nil {
		return err
	}
	defer release()
	// A client that hangs up must not end the reservation before the turn is stored.
	return x.accepted(x.config.Host.Send(context.WithoutCancel(x.ctx), x.caller, x.id(), in))
}

func (x *exchange) resume() error {
	return x.accepted(x.config.Host.Resume(x.ctx, x.caller, x.id()))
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
	var body struct {
		Text string `json:"text"`
	}
	if err := x.decode(&body); err != nil {
		return err
	}
	s, err := x.session(x.id())
	if err != nil {
		return err
	}
	return x.done(s.Steer(x.ctx, body.Text))
}
