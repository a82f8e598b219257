package provider_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

// starts returns the second at which each request reached s.
func starts(s *mockllm.Server) (seconds []int) {
	all := s.Requests()
	for _, r := range all {
		seconds = append(seconds, int(r.Time.Sub(all[0].Time)/time.Second))
	}
	return seconds
}

func TestLimits(t *testing.T) {
	for _, c := range []struct {
		name   string
		limits provider.Limits
		used   int // by each request, whose estimate is 1,000 tokens
		want   []int
	}{
		{"none", provider.Limits{}, 0, list(0, 0, 0, 0, 0)},
		{"concurrency", provider.Limits{Concurrent: 2}, 0, list(0, 0, 10, 10, 20)},
		{"requests", provider.Limits{RequestsPerMinute: 2}, 0, list(0, 0, 60, 60, 120)},
		{"tokens", provider.Limits{TokensPerMinute: 2500}, 1000, list(0, 0, 60, 60, 120)},
		{"fewer tokens than estimated", provider.Limits{TokensPerMinute: 2500}, 100, list(0, 0, 10, 10, 20)},
		{"a request above the allowance", provider.Limits{TokensPerMinute: 500}, 1000, list(0, 60, 120, 180, 240)},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := mockllm.New(t)
			s.Respond = func(*mockllm.Request) mockllm.Reply {
				return mockllm.Reply{Text: "ok", InputTokens: c.used, Delay: 10 * time.Second}
			}
			// Time in the line is not silence.
			m := connect(t, s, mockllm.Chat, provider.Config{Limits: c.limits, IdleTimeout: 11 * time.Second})
			var callers sync.WaitGroup
			for range 5 {
				callers.Go(func() {
					equal(t, c.name, describe(m.Generate(t.Context(), ask(strings.Repeat("word", 1000)), nil)), "ok")
				})
			}
			callers.Wait()
			equal(t, c.name, starts(s), c.want)
		})
	}
}

func TestOneRateLimitPausesAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mockllm.New(t, status(429, "", "Retry-After", "7")...)
		s.Respond = sayOK
		m := connect(t, s, mockllm.Anthropic, provider.Config{})
		_, err := m.Generate(t.Context(), ask("Hi"), nil)
		equal(t, "hint", failure(t, err, belay.ProviderRateLimited).RetryAfter, 7*time.Second)

		agent := newAgent(t, belay.Config{Model: m, MaxAttempts: 1})
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() { equal(t, "answer", play(t, agent.Scratch(), "Hi").outcome.Text, "ok") })
		}
		callers.Wait()
		equal(t, "starts", starts(s), list(0, 7, 7, 7))
	})
}

func TestLeavingTheLineFreesThePlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mockllm.New(t, mockllm.Say("ok"), mockllm.Say("ok"))
		m := connect(t, s, mockllm.Chat, provider.Config{Limits: provider.Limits{Concurrent: 1, RequestsPerMinute: 1}})
		for _, want := range list("ok", "control_interrupted", "ok") {
			ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
			equal(t, "reply", describe(m.Generate(ctx, ask("Hi"), nil)), want)
			cancel()
		}
		equal(t, "starts", starts(s), list(0, 60))
	})
}

func TestSlowReaderIsNotSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mockllm.New(t, mockllm.Say("a slow reader"))
		var sent context.Context
		client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			sent = r.Context()
			return s.Client().Transport.RoundTrip(r)
		})}
		m := openAt(t, mockllm.Chat, "http://model.test", provider.Config{Client: client, IdleTimeout: time.Second})
		_, err := m.Generate(t.Context(), ask("Hi"), func(belay.Delta) {
			time.Sleep(time.Minute)
			check(t, sent.Err())
		})
		check(t, err)
	})
}
