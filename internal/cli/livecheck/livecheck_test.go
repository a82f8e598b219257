package livecheck

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/llamatest"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

// able answers as a model that can do everything, and names the point that it answers.
func able(req *mockllm.Request) (point string, _ mockllm.Reply) {
	last := req.Messages[len(req.Messages)-1]
	door := func(name string) mockllm.Call { return mockllm.Call{Name: toolName, Args: `{"door":"` + name + `"}`} }
	switch {
	case last.Results != nil:
		return "tool result", mockllm.Say("It is " + last.Results[0].Text)
	case strings.Contains(last.Text, "north"):
		return "tool call", mockllm.Reply{Reasoning: "I need the tool.", Calls: []mockllm.Call{door("north")}}
	case strings.Contains(last.Text, "east"):
		return "two calls at once", mockllm.Reply{Calls: []mockllm.Call{door("east"), door("west")}}
	case last.Files != nil:
		return "image", mockllm.Say("Yellow, then blue.")
	case strings.Contains(last.Text, "JSON"):
		return "schema", mockllm.Say(`{"sum": 42}`)
	case len(req.Messages) > 1:
		return "cache hit", mockllm.Reply{Text: "OK", CachedTokens: 3000}
	}
	return "", mockllm.Say("OK")
}

func open(t *testing.T, name string, config provider.Config) belay.Model {
	model, err := config.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func mocked(t *testing.T, respond func(*mockllm.Request) mockllm.Reply) belay.Model {
	s := mockllm.New(t)
	s.Respond = respond
	return open(t, "anthropic/m", provider.Config{BaseURL: s.Start(), Key: provider.NewSecret("sk-test")})
}

func (r Report) with(state State) (names []string) {
	for _, p := range r.Points {
		if p.State == state {
			names = append(names, p.Name)
		}
	}
	return names
}

func TestEachBrokenPointFailsAndNoOther(t *testing.T) {
	for broken, reply := range map[string]mockllm.Reply{
		"":                  {},
		"tool call":         mockllm.Say(`<function=door_code></function>`),
		"tool result":       mockllm.Say("I was given no code."),
		"two calls at once": mockllm.Use(toolName, `{"door":"east"}`),
		"image":             mockllm.Say("I see no image."),
		"schema":            mockllm.Say("It is 42."),
		"cache hit":         mockllm.Say("OK"),
	} {
		report := Run(t.Context(), mocked(t, func(req *mockllm.Request) mockllm.Reply {
			point, right := able(req)
			if point == broken && broken != "" {
				return reply
			}
			return right
		}))
		if failed := strings.Join(report.with(Failed), ", "); failed != broken || broken == "" && len(report.with(OK)) != 8 {
			t.Errorf("with %q broken: %+v", broken, report.Points)
		}
	}
}

func TestReasoningThatIsRefusedFails(t *testing.T) {
	report := Run(t.Context(), mocked(t, func(req *mockllm.Request) mockllm.Reply {
		if slices.ContainsFunc(req.Messages, func(m mockllm.Message) bool { return m.Reasoned }) {
			return mockllm.Reply{Status: 400, Text: "messages.1.content.0: Invalid `signature` in `thinking` block"}
		}
		_, reply := able(req)
		return reply
	}))
	if !slices.Equal(report.with(Failed), []string{"reasoning sent back"}) {
		t.Errorf("%+v", report.Points)
	}
}

type uncounted struct{ belay.Model }

func (m uncounted) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	reply, err := m.Model.Generate(ctx, req, emit)
	if err == nil {
		reply.Usage.OutputTokens = 0
	}
	return reply, err
}

func TestMissingUsageFails(t *testing.T) {
	model := mocked(t, func(req *mockllm.Request) mockllm.Reply { _, reply := able(req); return reply })
	if report := Run(t.Context(), uncounted{model}); !slices.Equal(report.with(Failed), []string{"usage"}) {
		t.Errorf("%+v", report.Points)
	}
}

func TestABadKeyIsTriedOnce(t *testing.T) {
	requests := 0
	report := Run(t.Context(), mocked(t, func(*mockllm.Request) mockllm.Reply {
		requests++
		return mockllm.Reply{Status: 401, Text: "invalid key sk-test"}
	}))
	if requests != 1 || len(report.with(Skipped)) != 7 || strings.Contains(report.Points[0].Detail, "sk-test") {
		t.Errorf("after %d requests: %+v", requests, report.Points)
	}
}

// The tiny model can make one call and say one thing, so the other points are beyond it.
func TestARealLlamaServer(t *testing.T) {
	origin := llamatest.Start(t, 4096, toolName, `{"door":"north"}`)
	report := Run(t.Context(), open(t, "llamacpp/tiny", provider.Config{BaseURL: origin + "/v1"}))
	if !slices.Equal(report.with(OK), []string{"tool call", "schema", "cache hit", "usage"}) {
		t.Errorf("%+v", report.Points)
	}
}

// The extra body that makes the model call a tool takes the place of a schema.
func TestARealOllama(t *testing.T) {
	config := provider.Config{BaseURL: llamatest.StartOllama(t), ContextWindow: 8192, ExtraBody: llamatest.OllamaBody(toolName, `{"door":"north"}`)}
	report := Run(t.Context(), open(t, "ollama/tiny", config))
	if !slices.Equal(report.with(OK), []string{"tool call", "usage"}) || !slices.Contains(report.with(Skipped), "cache hit") {
		t.Errorf("%+v", report.Points)
	}
}
