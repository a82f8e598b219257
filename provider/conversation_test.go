package provider_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/scope"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
	_ "github.com/belay/belay/provider/bedrock"
	_ "github.com/belay/belay/provider/vertex"
)

func eachWire(t *testing.T, test func(t *testing.T, w mockllm.Wire)) {
	for _, w := range mockllm.Wires {
		t.Run(string(w), func(t *testing.T) { test(t, w) })
	}
}

// connect opens a model on s, through no network.
func connect(t testing.TB, s *mockllm.Server, w mockllm.Wire, c provider.Config) belay.Model {
	t.Helper()
	return connectAs(t, s, w, c, w.Model())
}

func connectAs(t testing.TB, s *mockllm.Server, w mockllm.Wire, c provider.Config, name string) belay.Model {
	t.Helper()
	c.BaseURL, c.Client, c.Key = w.BaseURL("http://model.test"), s.Client(), provider.NewSecret(testKey)
	m, err := c.Open(name)
	check(t, err)
	return m
}

const testKey = "sk-test-0123456789abcdef"

// A talk plays the agent's part in one run.
type talk struct {
	t   testing.TB
	ctx context.Context
	belay.Request
}

func newTalk(t testing.TB, tools ...string) *talk {
	ctx, end := scope.Begin(t.Context(), false)
	t.Cleanup(func() { check(t, end()) })
	k := &talk{t: t, ctx: ctx, Request: belay.Request{Session: "s1", Instructions: "Be brief."}}
	for _, name := range tools {
		k.Tools = append(k.Tools, &belay.Tool{Name: name})
	}
	return k.user("Hi")
}

func (k *talk) user(text string, files ...belay.Attachment) *talk {
	k.Messages = append(k.Messages, &belay.Message{Role: belay.RoleUser, Text: text, Attachments: files})
	return k
}

// add appends an assistant message as a store would return it, and its results.
func (k *talk) add(m belay.Message, files ...belay.Attachment) {
	m.Role = belay.RoleAssistant
	if m.Opaque != nil {
		stored, err := json.Marshal(m.Opaque)
		check(k.t, err)
		m.Opaque = nil
		check(k.t, json.Unmarshal(stored, &m.Opaque))
	}
	k.Messages = append(k.Messages, &m)
	results := &belay.Message{Role: belay.RoleTool, Attachments: files}
	for _, c := range m.ToolCalls {
		results.ToolOutputs = append(results.ToolOutputs, belay.ToolOutput{CallID: c.ID, Tool: c.Name, Text: "result of " + c.Name})
	}
	if len(m.ToolCalls) > 0 {
		k.Messages = append(k.Messages, results)
	}
}

func (k *talk) round(m belay.Model) *belay.Reply {
	k.t.Helper()
	reply, err := m.Generate(k.ctx, &k.Request, nil)
	check(k.t, err)
	k.add(reply.Message)
	return reply
}

func last(s *mockllm.Server) *mockllm.Request {
	all := s.Requests()
	return all[len(all)-1]
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contain(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// conversationOf returns a request body up to the end of its last message.
func conversationOf(t testing.TB, body []byte) []byte {
	dec := json.NewDecoder(bytes.NewReader(body))
	_, err := dec.Token()
	for check(t, err); ; {
		key, err := dec.Token()
		check(t, err)
		check(t, dec.Decode(new(json.RawMessage)))
		if key == "messages" || key == "input" || key == "contents" {
			// Bedrock's last message stays open, and ends with a cache point that moves on.
			return bytes.TrimSuffix(body[:dec.InputOffset()-1], []byte(`,{"cachePoint":{"type":"default"}}]}`))
		}
	}
}

func TestRoundTrip(t *testing.T) {
	const args = `{"z":9007199254740993,"a":"é\n"}`
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		for _, plain := range []bool{false, true} {
			calls := []mockllm.Call{{ID: "call_a", Name: "read", Args: args}, {ID: "call_b", Name: "list", Args: "{}"}}
			s := mockllm.New(t,
				mockllm.Reply{Reasoning: "Let me see.", Text: "I will look.", Calls: calls, InputTokens: 900, CachedTokens: 800, Plain: plain},
				mockllm.Reply{Reasoning: "Now I know.", Text: "Done.", Plain: plain},
				mockllm.Say("Bye."))
			s.Key = testKey
			m, k := connect(t, s, w, provider.Config{}), newTalk(t, "list", "read")

			first := k.round(m)
			first.Message.Opaque = nil
			equal(t, "reply", first, &belay.Reply{
				Message: belay.Message{
					Role: belay.RoleAssistant, Text: "I will look.", Reasoning: "Let me see.",
					ToolCalls: []belay.ToolCall{{ID: "call_a", Name: "read", Args: []byte(args)}, {ID: "call_b", Name: "list", Args: []byte("{}")}},
				},
				Usage: belay.Usage{InputTokens: 900, CachedTokens: 800, OutputTokens: mockllm.OutputTokens, ReasoningTokens: mockllm.ReasoningTokens},
			})
			k.round(m)
			k.user("Thanks").NoTools = true
			k.round(m)

			equal(t, "history", last(s).Messages, []mockllm.Message{
				{Role: "user", Text: "Hi"},
				{Role: "assistant", Text: "I will look.", Calls: calls, Reasoned: true},
				{Role: "tool", Results: []mockllm.Result{{CallID: "call_a", Text: "result of read"}, {CallID: "call_b", Text: "result of list"}}},
				{Role: "assistant", Text: "Done.", Reasoned: true},
				{Role: "user", Text: "Thanks"},
			})
			if r := last(s); !r.NoTools || len(r.Tools) != 2 || r.Instructions != "Be brief." || r.Model != "mock" {
				t.Errorf("last request: %s", r.Body)
			}
		}
	})
}

// Whatever a history holds, each wire must accept it, each request must extend
// the one before byte for byte, and the kept encoding must equal a fresh one.
func TestAnyHistoryIsLegal(t *testing.T) {
	text := rapid.OneOf(rapid.SampledFrom([]string{"", " \n", "plain", "\xff\x00</script>\u2028"}), rapid.String())
	name := rapid.SampledFrom([]string{"read", "docs.create", "docs_create", "9lives", "", "工具", strings.Repeat("long", 20)})
	id := rapid.SampledFrom([]string{"call_", "functions.Bash:", "a b|", strings.Repeat("x", 70)})
	args := rapid.SampledFrom([]string{"", "{}", `{"a":1}`, `{"path":"a","content":"ab`, "[1]", "null", "{\"a\":\"\xff\"}", `{}{}`})
	files := rapid.SliceOfN(rapid.SampledFrom([]belay.Attachment{image, pdf, notes}), 0, 2)
	vendors := []string{"", "deepseek", "groq", "mistral"}

	rapid.Check(t, func(rt *rapid.T) {
		s, w := mockllm.New(t), rapid.SampledFrom(mockllm.AllWires).Draw(rt, "wire")
		s.ExpectRefusals, s.Respond = true, func(*mockllm.Request) mockllm.Reply { return mockllm.Say("ok") }
		model := w.Model()
		s.Vendor = rapid.SampledFrom(vendors).Draw(rt, "vendor")
		if w == mockllm.Chat && s.Vendor != "" {
			model = s.Vendor + "/mock"
		}
		m := connectAs(t, s, w, provider.Config{}, model)
		k := newTalk(t, rapid.SliceOfDistinct(name, rapid.ID).Draw(rt, "tools")...)
		k.Instructions, k.Messages = text.Draw(rt, "instructions"), nil

		var before []byte
		for step := range rapid.IntRange(1, 6).Draw(rt, "steps") {
			if rapid.Bool().Draw(rt, "from user") {
				k.user(text.Draw(rt, "text"), files.Draw(rt, "files")...)
			} else {
				reply := belay.Message{Text: text.Draw(rt, "text"), Opaque: &belay.Opaque{Origin: "elsewhere", Data: []byte(`[{"kind":"data","data":{"x":1}}]`)}}
				for i := range rapid.IntRange(0, 3).Draw(rt, "calls") {
					reply.ToolCalls = append(reply.ToolCalls, belay.ToolCall{
						ID: fmt.Sprint(id.Draw(rt, "id"), step, i), Name: name.Draw(rt, "name"), Args: []byte(args.Draw(rt, "args")),
					})
				}
				k.add(reply, files.Draw(rt, "files")...)
			}
			k.NoTools = rapid.Bool().Draw(rt, "no tools")
			var bodies [][]byte
			for _, ctx := range []context.Context{k.ctx, t.Context()} {
				if _, err := m.Generate(ctx, &k.Request, nil); err != nil || last(s).Refusal != "" {
					rt.Fatalf("%v\n%s", err, last(s).Body)
				}
				bodies = append(bodies, last(s).Body)
			}
			// A request that ends with the assistant gets a bridge, which a resumed
			// run may not repeat. The agent never sends one.
			if k.Messages[len(k.Messages)-1].Role == belay.RoleAssistant {
				return
			}
			if !bytes.Equal(bodies[0], bodies[1]) || !bytes.HasPrefix(bodies[0], before) {
				rt.Fatalf("before: %s\nkept:   %s\nfresh:  %s", before, bodies[0], bodies[1])
			}
			before = conversationOf(t, bodies[0])
		}
	})
}

func TestChangedHistoryIsEncodedAnew(t *testing.T) {
	for name, change := range map[string]func(*talk){
		"message":      func(k *talk) { k.Messages[0] = &belay.Message{Role: belay.RoleUser, Text: "CHANGED"} },
		"shorter":      func(k *talk) { k.Messages = nil; k.user("CHANGED") },
		"instructions": func(k *talk) { k.Instructions = "CHANGED" },
		"tools":        func(k *talk) { k.Tools = []*belay.Tool{{Name: "read", Description: "CHANGED"}} },
	} {
		s := mockllm.New(t, mockllm.Use("read", "{}"), mockllm.Use("read", "{}"), mockllm.Say("ok"))
		m, k := connect(t, s, mockllm.Chat, provider.Config{}), newTalk(t, "read")
		k.round(m)
		k.round(m)
		change(k)
		k.round(m)
		if !bytes.Contains(last(s).Body, []byte("CHANGED")) {
			t.Errorf("%s: stale request %s", name, last(s).Body)
		}
	}
}

var (
	image = belay.Attachment{Name: "a.png", MediaType: "image/png", Data: []byte("\x89PNG...")}
	pdf   = belay.Attachment{MediaType: "application/pdf", Data: []byte("%PDF-...")}
	notes = belay.Attachment{Name: "notes.txt", MediaType: "text/plain", Data: []byte("remember the milk")}
)

func TestAttachments(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		s, k := mockllm.New(t, mockllm.Say("ok")), newTalk(t, "shot")
		k.Messages = nil
		k.user("Look", image, pdf, notes)
		k.add(belay.Message{ToolCalls: []belay.ToolCall{{ID: "a", Name: "shot"}, {ID: "b", Name: "shot"}}}, image)
		k.round(connect(t, s, w, provider.Config{}))

		got := last(s).Messages
		equal(t, "prompt's files", got[0].Files, []mockllm.File{{MediaType: "image/png", Data: image.Data}, {MediaType: "application/pdf", Data: pdf.Data}})
		contain(t, got[0].Text, "Look", "notes.txt", "remember the milk")
		equal(t, "results", len(got[2].Results), 2)
		equal(t, "tool's files", got[3].Files, []mockllm.File{{MediaType: "image/png", Data: image.Data}})
	})
}

func TestToolNamesComeBackAsDeclared(t *testing.T) {
	long := strings.Repeat("n", 66)
	declared := []string{"9lives", "docs.create", "docs:create", "docs_create", long + "a", long + "b"}
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		s := mockllm.New(t)
		s.Respond = func(r *mockllm.Request) (reply mockllm.Reply) {
			equal(t, "the legal name", r.Tools[3].Name, "docs_create")
			for _, tool := range r.Tools {
				reply.Calls = append(reply.Calls, mockllm.Call{Name: tool.Name, Args: "{}"})
			}
			return reply
		}
		m, k := connect(t, s, w, provider.Config{}), newTalk(t, declared...)
		var called []string
		for _, c := range k.round(m).Message.ToolCalls {
			called = append(called, c.Name)
		}
		equal(t, "names", called, declared)
		k.round(m)
		if r := last(s); !slices.EqualFunc(r.Messages[1].Calls, r.Tools, func(c mockllm.Call, tool mockllm.Tool) bool { return c.Name == tool.Name }) {
			t.Errorf("calls are replayed under other names: %s", r.Body)
		}
	})
}

func TestOneBadSchemaSparesTheRest(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		s, k := mockllm.New(t, mockllm.Say("ok"), mockllm.Say("ok")), newTalk(t)
		k.Tools = []*belay.Tool{
			{Name: "hopeless", Schema: []byte(`{"type":"string"}`)},
			{Name: "odd", Schema: []byte(`{"required":null,"anyOf":[{"properties":{"list":{"type":"array"},"any":true}}]}`)},
		}
		m := connect(t, s, w, provider.Config{})
		contain(t, fmt.Sprint(k.round(m).Warnings), "hopeless", "left out")
		if tools := last(s).Tools; len(tools) != 1 || tools[0].Name != "odd" {
			t.Errorf("offered %s", tools)
		}
		equal(t, "later warnings", k.user("More").round(m).Warnings, nil)
	})
}
