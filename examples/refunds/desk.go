package main

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/url"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
)

// A desk serves tickets and approvals. It holds no state: all of that is in the log.
type desk struct {
	agent *belay.Agent
	host  *host.Host
}

func (d desk) routes(appToken, staffToken string) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /customers/{customer}/tickets/{ticket}", route(appToken, d.write))
	mux.Handle("GET /customers/{customer}/tickets/{ticket}", route(appToken, d.read))
	mux.Handle("GET /approvals", route(staffToken, d.waiting))
	mux.Handle("POST /approvals", route(staffToken, d.settle))
	return http.MaxBytesHandler(mux, 64<<10)
}

// sessionOf names a ticket's session so that no two customers can share one.
func sessionOf(r *http.Request) string {
	return url.PathEscape(r.PathValue("customer")) + "/" + r.PathValue("ticket")
}

// write returns once the message is stored. The model answers it after that.
func (d desk) write(r *http.Request) (host.Started, error) {
	var body struct{ Text string }
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return host.Started{}, fmt.Errorf("%w: %w", errBody, err)
	}
	in := belay.Input{Text: body.Text, Key: r.Header.Get("Idempotency-Key")}
	return d.host.Send(r.Context(), belay.Caller{User: r.PathValue("customer")}, sessionOf(r), in)
}

type ticket struct {
	Status   belay.RunStatus `json:"status"`
	Messages []message       `json:"messages"`
}

type message struct {
	From string `json:"from"`
	Text string `json:"text"`
}

func (d desk) read(r *http.Request) (t ticket, _ error) {
	for e, err := range d.agent.Session(sessionOf(r)).Events(r.Context(), 0) {
		switch {
		case err != nil:
			return t, err
		case e.Type == belay.EventRunStarted || e.Type == belay.EventApprovalSettled:
			t.Status = belay.RunUnfinished
		case e.Type == belay.EventRunFinished:
			t.Status = e.Outcome.Status
		case e.Type == belay.EventMessage && e.Message.Text != "":
			t.Messages = append(t.Messages, message{string(e.Message.Role), e.Message.Text})
		}
	}
	return t, nil
}

func (d desk) waiting(r *http.Request) ([]belay.Approval, error) {
	waiting, err := d.agent.Waiting(r.Context(), belay.Filter{})
	return append([]belay.Approval{}, waiting...), err // so that none is [], and not null
}

// A decision is not a belay.Decision, whose Always would approve later refunds unseen.
type decision struct {
	Session  string `json:"session"`
	CallID   string `json:"call_id"`
	Digest   string `json:"digest"`
	Approved bool   `json:"approved"`
	By       string `json:"by"`
	Reason   string `json:"reason"`
}

// settle stores a decision, once. The digest binds it to the refund that was shown.
func (d desk) settle(r *http.Request) (in decision, _ error) {
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil || in.Session == "" || in.Digest == "" || in.By == "" {
		return in, fmt.Errorf("%w: give session, call_id, digest, approved and by", errBody)
	}
	return in, d.host.Settle(r.Context(), belay.Caller{User: in.By}, in.Session,
		belay.Decision{CallID: in.CallID, Digest: in.Digest, Approved: in.Approved, Reason: in.Reason})
}

var errBody = errors.New("the body is not the JSON that this route takes, of 64 KiB at most")

// route checks the token, and sends what handle returns as JSON.
func route[T any](token string, handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "this route needs another bearer token", http.StatusUnauthorized)
			return
		}
		answer, err := handle(r)
		switch {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer) // the client has gone
		case errors.Is(err, errBody), errors.Is(err, belay.InputInvalid):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, belay.ErrNotFound):
			http.Error(w, err.Error(), http.StatusNotFound)
		case errors.Is(err, belay.ErrBusy), errors.Is(err, belay.ErrWaiting), errors.Is(err, belay.ErrSettled), errors.Is(err, belay.ErrMismatch):
			http.Error(w, err.Error(), http.StatusConflict)
		case errors.Is(err, host.ErrFull), errors.Is(err, host.ErrDraining):
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			log.Printf("%s: %v", r.Pattern, err)
			http.Error(w, "see the service's log", http.StatusInternalServerError)
		}
	}
}
