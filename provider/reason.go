package provider

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/sse"
)

// Limits in characters.
const (
	maxReason  = 12000
	maxSummary = 600
)

// explain turns f into an error for a person: what happened and what to do on
// the first line, then the server's own words.
func (x *exchange) explain(f *fault.Failure) *belay.Error {
	secrets := slices.Clone(x.endpoint.secrets)
	for _, key := range [...]*Secret{x.key, x.refusedKey, x.endpoint.keys.current.Load()} {
		if key != nil {
			secrets = append(secrets, *key)
		}
	}
	clean := func(text string) string { return redact(readable(text), secrets) }

	body, summary := clean(string(f.Body)), clean(f.Summary)
	switch {
	case strings.HasPrefix(body, "<"): // its start has the title, and the rest is noise
		summary, body = "the response is a web page", clip.Chars(body, maxSummary)
	case summary == body && utf8.RuneCountInString(body) <= maxSummary:
		body = ""
	}
	summary = clip.Chars(strings.Join(strings.Fields(summary), " "), maxSummary)
	if f.Status != 0 {
		summary = strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", f.Status, summary), ": ")
	} else if summary == "" {
		summary = "the server reported an error"
	}
	reason := x.info.Name + ": " + summary
	if advice := strings.TrimSpace(x.suggestNames(f) + " " + x.advice(f)); advice != "" {
		if !strings.ContainsAny(reason[len(reason)-1:], ".?!") {
			reason += "."
		}
		reason += " " + clean(advice)
	}
	if body != "" {
		reason += "\n\n" + body
	}

	e := &belay.Error{Code: f.Code, Reason: clip.Chars(reason, maxReason), RetryAfter: f.RetryAfter, Final: f.Final, Usage: x.usage}
	e.Refused, e.Advice = f.Refused && !x.streamed, f.Advice
	if f.Code == belay.ContextOverflow {
		e.ContextWindow = f.Window
	}
	if f.Err != nil && redact(f.Err.Error(), secrets) == f.Err.Error() {
		e.Err = f.Err
	}
	return e
}

func (x *exchange) advice(f *fault.Failure) string {
	e := x.endpoint
	switch {
	case f.Code == belay.AuthInvalid && f.Status != 0 && x.key.value() == "" && !e.hasCredential():
		return "No key was sent: set one in " + e.keys.source + "."
	case f.Code == belay.AuthInvalid && f.Status != 0:
		return "Check the key from " + e.keys.source + ", and that it may use this model."
	case f.Code == belay.ProviderQuotaExhausted:
		return "Add credit or raise the limit with the provider, or use another model."
	case f.Code == belay.InputInvalid && (f.Status == http.StatusNotFound || f.Status == http.StatusMethodNotAllowed || f.Status == http.StatusOK):
		return fmt.Sprintf("Check the model's name and the base URL, which %s (the request went to %s).", e.route.BaseForm, e.display+e.urlNote)
	}
	return ""
}

func interrupted(ctx context.Context) *fault.Failure {
	return &fault.Failure{Code: belay.ControlInterrupted, Summary: "the request was stopped: " + ctx.Err().Error(), Err: ctx.Err()}
}

// transportFailure classifies an error of the connection.
func transportFailure(err error) *fault.Failure {
	f := &fault.Failure{Code: belay.ProviderUnavailable, Summary: err.Error(), Err: err}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	netErr, _ := errors.AsType[net.Error](err)
	opErr, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, sse.ErrTooLarge) || errors.Is(err, errResponseTooLarge):
		f.Code, f.Final = belay.ProviderTemporary, true
	case untrusted:
		f.Summary += ". If the server has a private authority, name that as the CA file."
		f.Final = true
	case errors.Is(err, http.ErrSchemeMismatch):
		f.Summary += ". Begin the base URL with http://."
		f.Final = true
	case netErr != nil && netErr.Timeout():
		f.Code = belay.ProviderTimeout
	case opErr != nil && opErr.Op == "dial":
		f.Summary += ". Check that the server is running and that the base URL is right."
	}
	return f
}
