package provider_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	goimage "image"
	"image/png"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

// These tests run the agent's probes through the real wires.

func onAllWires(t *testing.T, name string, test func(t *testing.T, w mockllm.Wire)) {
	for _, w := range mockllm.AllWires {
		t.Run(name+"/"+string(w), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, w) }) })
	}
}

func TestNoRefusalOfAFileEndsASession(t *testing.T) {
	var data bytes.Buffer
	check(t, png.Encode(&data, goimage.NewGray(goimage.Rect(0, 0, 8, 8))))
	files := list(belay.Attachment{Name: "a.png", Data: data.Bytes()})
	encoded := []byte(base64.StdEncoding.EncodeToString(data.Bytes()))
	look := belay.NewTool("look", "", func(context.Context, struct{}) (belay.Result, error) {
		return belay.Result{Text: "A picture.", Attachments: files}, nil
	})
	for _, refusal := range []mockllm.Reply{
		{Status: 400, Text: "invalid message format"},
		{Status: 400, Text: "prompt is too long"},
		{Status: 400, Text: "this image was flagged"},
		{Status: 403, Text: "blocked"},
		{Status: 404, Text: "No endpoints found that support image input"},
		{Status: 413},
		{Status: 500},
		{Status: 501},
		{Status: 502},
	} {
		for _, fromTool := range list(false, true) {
			onAllWires(t, fmt.Sprint(refusal.Status, refusal.Text, " ", fromTool), func(t *testing.T, w mockllm.Wire) {
				s, in, refused := mockllm.New(t), belay.Input{Text: "Look.", Attachments: files}, 0
				if fromTool {
					s.Script(mockllm.Reply{Reasoning: "See.", Calls: list(mockllm.Call{Name: "look", Args: "{}"})})
					in.Attachments = nil
				}
				s.Respond = func(r *mockllm.Request) mockllm.Reply {
					if bytes.Contains(r.Body, encoded) {
						refused++
						return refusal
					}
					return mockllm.Say("done")
				}
				session := newAgent(t, belay.Config{Model: connect(t, s, w, provider.Config{}), Tools: list(look)}).Session("s")
				_, err := belay.Finish(session.Send(t.Context(), in))
				check(t, err)

				before := refused
				check(t, play(t, session, "Again.").err)
				equal(t, "later refusals", refused, before)
				contain(t, string(last(s).Body), "was left out")
				equal(t, "tools", len(last(s).Tools), 2)
			})
		}
	}
}

func TestOnlyTheRefusedToolsAreLeftOut(t *testing.T) {
	var tools []*belay.Tool
	for i := range 100 {
		tools = append(tools, belay.NewTool(fmt.Sprint("t", i), "", func(context.Context, struct{}) (string, error) { return "", nil }))
	}
	some := func(tool mockllm.Tool) bool { return slices.Contains(list("t3", "t4", "t50", "t90"), tool.Name) }
	for name, c := range map[string]struct {
		refusal mockllm.Reply
		refuses func(mockllm.Tool) bool
		left    int // with read_result
	}{
		"several":        {mockllm.Reply{Status: 400, Text: "no"}, some, 97},
		"a server error": {mockllm.Reply{Status: 500, Text: "JSON schema conversion failed"}, some, 97},
		"all":            {mockllm.Reply{Status: 400, Text: "no"}, func(mockllm.Tool) bool { return true }, 0},
	} {
		onAllWires(t, name, func(t *testing.T, w mockllm.Wire) {
			s := mockllm.New(t)
			s.Respond = func(r *mockllm.Request) mockllm.Reply {
				if slices.ContainsFunc(r.Tools, c.refuses) {
					return c.refusal
				}
				return mockllm.Say("done")
			}
			got := play(t, newAgent(t, belay.Config{Model: connect(t, s, w, provider.Config{}), Tools: tools}).Scratch(), "Go.")
			check(t, got.err)
			equal(t, "warned", got.warned, true)
			equal(t, "tools", len(last(s).Tools), c.left)
		})
	}
}

func TestASizeThatWasRefusedInUnknownWordsIsRemembered(t *testing.T) {
	onAllWires(t, "", func(t *testing.T, w mockllm.Wire) {
		reads := 0
		read := belay.NewTool("read", "", func(context.Context, struct{}) (string, error) {
			reads++
			return strings.Repeat(fmt.Sprint("line ", reads, " "), 400), nil
		})
		s := mockllm.New(t)
		s.Respond = func(r *mockllm.Request) mockllm.Reply {
			switch {
			case r.Tokens() > 10_000:
				return mockllm.Reply{Status: 400, Text: "no"}
			case len(r.Tools) == 0 || reads == 40 || strings.Contains(r.Last().Text, "Summarise"):
				return mockllm.Say("done")
			}
			return mockllm.Reply{Reasoning: "More.", Calls: list(mockllm.Call{Name: "read", Args: "{}"})}
		}
		got := play(t, newAgent(t, belay.Config{Model: connect(t, s, w, provider.Config{}), Tools: list(read)}).Scratch(), "Read it all.")
		check(t, got.err)
		equal(t, "results", len(got.results), 40)
		equal(t, "failures", got.failures, list(belay.ContextOverflow))
	})
}

func TestARefusedCallInTheHistoryIsRetoldAsText(t *testing.T) {
	onAllWires(t, "", func(t *testing.T, w mockllm.Wire) {
		look := belay.NewTool("look", "", func(context.Context, struct{}) (string, error) { return "THE RESULT", nil })
		s := mockllm.New(t, mockllm.Reply{Reasoning: "See.", Calls: list(mockllm.Call{Name: "look", Args: "{}"})})
		s.Respond = func(r *mockllm.Request) mockllm.Reply {
			if slices.ContainsFunc(r.Messages, func(m mockllm.Message) bool { return len(m.Calls) > 0 }) {
				return mockllm.Reply{Status: 400, Text: "no"}
			}
			return mockllm.Say("done")
		}
		got := play(t, newAgent(t, belay.Config{Model: connect(t, s, w, provider.Config{}), Tools: list(look)}).Scratch(), "Look.")
		check(t, got.err)
		equal(t, "failures", got.failures, list(belay.ToolReplayMismatch))
		contain(t, last(s).Last().Text, "THE RESULT")
	})
}

func TestAFilteredPromptFailsOnlyItsOwnTurn(t *testing.T) {
	onAllWires(t, "", func(t *testing.T, w mockllm.Wire) {
		s := mockllm.New(t)
		s.Respond = func(r *mockllm.Request) mockllm.Reply {
			if bytes.Contains(r.Body, []byte("RUDE")) {
				return mockllm.Reply{Status: 400, Text: "Content Exists Risk"}
			}
			return mockllm.Say("done")
		}
		session := newAgent(t, belay.Config{Model: connect(t, s, w, provider.Config{})}).Session("s")
		failure(t, play(t, session, "RUDE").err, belay.ContentFiltered)
		equal(t, "requests", len(s.Requests()), 1)
		check(t, play(t, session, "Something else.").err)
	})
}
