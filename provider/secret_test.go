package provider_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

func TestKeyNeverPrints(t *testing.T) {
	key := provider.NewSecret(testKey)
	c := provider.Config{Key: key, BaseURL: "http://model.test"}
	m, err := provider.Config{Key: key, BaseURL: "http://model.test?key=" + testKey, Header: http.Header{"X-Key": {testKey}}}.Open("compat/m")
	check(t, err)
	var out bytes.Buffer
	for _, v := range list[any](key, &key, c, &c, struct{ hidden provider.Config }{c}, m, list(m)) {
		for _, verb := range list("%v", "%+v", "%#v", "%s", "%q", "%d") {
			fmt.Fprintf(&out, verb, v)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
		_ = json.NewEncoder(&out).Encode(v)
	}
	contain(t, out.String(), `"[redacted]"`, "compat/m")
	if strings.Contains(out.String(), testKey) {
		t.Error(out.String())
	}
}

func TestSecretsStayOutOfErrors(t *testing.T) {
	c := provider.Config{
		BaseURL: "http://user:SECRET-password@model.test/SECRET0123456789abcdefgh/v1?code=SECRET-in-url",
		Query:   url.Values{"sig": {"SECRET a+b"}, "api-version": {"2024-10-21"}},
		Header:  http.Header{"X-Gateway": {"Bearer SECRET-header"}},
		Key:     provider.NewSecret("SECRET/key=="),
	}
	echo := func(r *http.Request) string {
		return fmt.Sprint(r.URL, r.URL.Query(), r.Header, ` SECRET-header SECRET\/key\u003d\u003D SECRET\\/key\\u003d=`)
	}
	quoted := func(r *http.Request) string {
		data, _ := json.Marshal(map[string]any{"error": map[string]string{"message": echo(r)}})
		return string(data)
	}
	for name, respond := range map[string]func(*http.Request) (int, string){
		"as text":     func(r *http.Request) (int, string) { return 404, echo(r) },
		"as JSON":     func(r *http.Request) (int, string) { return 401, quoted(r) },
		"in a stream": func(r *http.Request) (int, string) { return 200, streamOf(quoted(r)) },
		"in a page":   func(r *http.Request) (int, string) { return 200, "<p>" + echo(r) },
		"by a client": func(r *http.Request) (int, string) { return 0, echo(r) },
	} {
		c.Client = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			code, body := respond(r)
			if code == 0 {
				return nil, errors.New(body)
			}
			return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader(body))}, nil
		})}
		m, err := c.Open("compat/m")
		check(t, err)
		_, err = m.Generate(t.Context(), ask("Hi"), nil)
		contain(t, fmt.Sprint(err), "[redacted]", "2024-10-21")
		for ; err != nil; err = errors.Unwrap(err) {
			if strings.Contains(err.Error(), "SECRET") {
				t.Errorf("echoed %s: %v", name, err)
			}
		}
	}
}

func TestReasons(t *testing.T) {
	reason := func(key string, reply mockllm.Reply) string {
		c := provider.Config{BaseURL: "http://model.test/v1", Client: mockllm.New(t, reply, reply).Client(), Key: provider.NewSecret(key)}
		m, err := c.Open("compat/m")
		check(t, err)
		_, err = m.Generate(t.Context(), ask("Hi"), nil)
		e, _ := errors.AsType[*belay.Error](err)
		return e.Reason
	}
	t.Setenv("BELAY_API_KEY", "")
	equal(t, "no key", reason("", mockllm.Reply{Status: 401, Body: `{"error":"Who are you?"}`}),
		"compat/m: HTTP 401: Who are you? No key was sent: set one in BELAY_API_KEY.\n\n"+`{"error":"Who are you?"}`)
	equal(t, "a short key", reason("test", mockllm.Reply{Status: 400, Body: "\x1b[2J test cannot use m-latest"}),
		"compat/m: HTTP 400: [2J [redacted] cannot use m-latest")
	contain(t, reason("", mockllm.Reply{Status: 404, Body: "<html>"}), "HTTP 404: the response is a web page", "ends in /v1", "http://model.test/v1/chat/completions")

	// The key lies across the place of the cut.
	long := reason(testKey, mockllm.Reply{Status: 500, Body: strings.Repeat("é"+testKey, 5000)})
	if n := utf8.RuneCountInString(long); n != 12000 || strings.Contains(long, "sk-") {
		t.Errorf("%d characters, ending in %q", n, long[len(long)-40:])
	}
}

func TestKeyFunc(t *testing.T) {
	var fetches, oldest atomic.Int32
	s := mockllm.New(t)
	s.Respond = func(r *mockllm.Request) mockllm.Reply {
		if key := r.Header.Get("Authorization"); key < fmt.Sprint("Bearer token-no-", oldest.Load()) {
			return mockllm.Reply{Status: 401, Text: "Expired: " + key}
		}
		return mockllm.Say("ok")
	}
	m := connect(t, s, mockllm.Chat, provider.Config{KeyFunc: func(context.Context) (string, error) {
		return fmt.Sprintln("token-no-" + fmt.Sprint(fetches.Add(1))), nil
	}})
	for want := range int32(2) {
		oldest.Store(want + 1)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { equal(t, "reply", describe(m.Generate(t.Context(), ask("Hi"), nil)), "ok") })
		}
		callers.Wait()
		equal(t, "fetches", fetches.Load(), want+1)
	}

	oldest.Store(9)
	_, err := m.Generate(t.Context(), ask("Hi"), nil)
	if e := failure(t, err, belay.AuthInvalid); fetches.Load() != 3 || strings.Contains(e.Reason, "token-no") {
		t.Errorf("after %d fetches: %v", fetches.Load(), e)
	}

	broken := errors.New("not logged in")
	m = connect(t, s, mockllm.Chat, provider.Config{KeyFunc: func(context.Context) (string, error) { return "", broken }})
	_, err = m.Generate(t.Context(), ask("Hi"), nil)
	failure(t, err, belay.AuthInvalid)
	if !errors.Is(err, broken) {
		t.Errorf("the cause is lost: %v", err)
	}
}
