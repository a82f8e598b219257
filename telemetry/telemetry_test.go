package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"pgregory.net/rapid"

	"github.com/belay/belay"
	"github.com/belay/belay/natural"
	"github.com/belay/belay/natural/script"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/skill"
	"github.com/belay/belay/subagent"
	"github.com/belay/belay/telemetry"
)

func TestARunIsATreeUnderItsCaller(t *testing.T) {
	r := newRig(t)
	first := replay.Call("build", `{}`)
	first.Usage = belay.Usage{InputTokens: 100, CachedTokens: 40, OutputTokens: 10, ReasoningTokens: 3, Cost: 0.25}
	build := tool("build", func(ctx context.Context) (belay.Result, error) {
		_, own := r.start(ctx, "the tool's own")
		own.End()
		return belay.Result{Code: belay.CodeNonZeroExit, Process: &belay.Process{ExitCode: new(2), Sandbox: "landlock"}}, nil
	})
	agent := r.agent(belay.Config{
		Model:     scripted("gemini/pro", first, replay.Turn{ErrorCode: belay.ProviderUnavailable, Usage: belay.Usage{InputTokens: 7}}),
		Fallbacks: []belay.Model{scripted("openrouter/a/b", replay.Say("done"))},
		Tools:     []*belay.Tool{build},
	})
	ctx, request := r.start(t.Context(), "request")
	_, err := agent.Session("ticket").As(belay.Caller{Tenant: "acme"}).Run(ctx, belay.Text("Go"))
	request.End()
	r.must(err)

	r.wantTree(`
request
  invoke_agent
    attempt !provider_unavailable
      chat pro
      execute_tool build !non_zero_exit
        the tool's own
      chat pro !provider_unavailable
    attempt
      chat a/b`)
	r.span("invoke_agent", 0, "gen_ai.operation.name=invoke_agent", "gen_ai.conversation.id=ticket", "belay.tenant=acme", "belay.status=success")
	r.span("attempt", 0, "belay.attempt=1", "belay.status=retry")
	r.span("attempt", 1, "belay.attempt=2", "belay.status=success")
	r.span("execute_tool build", 0, "gen_ai.tool.name=build", "process.exit.code=2", "belay.sandbox=landlock", "belay.status=error")
	chat := r.span("chat pro", 0, "gen_ai.provider.name=gcp.gemini", "gen_ai.request.model=pro", "gen_ai.usage.input_tokens=100", "gen_ai.usage.output_tokens=10",
		"gen_ai.usage.cache_read.input_tokens=40", "gen_ai.usage.reasoning.output_tokens=3", "belay.usage.cost=0.25", `gen_ai.response.finish_reasons=["tool_call"]`)
	if chat.SpanKind() != trace.SpanKindClient {
		t.Errorf("a model call is of kind %v", chat.SpanKind())
	}
	if diff := cmp.Diff([]string{
		"belay.usage.cost {USD} [chat gcp.gemini pro] 0.25",
		"gen_ai.client.operation.duration s [chat gcp.gemini pro] 1",
		"gen_ai.client.operation.duration s [chat openrouter a/b] 1",
		"gen_ai.client.operation.duration s [provider_unavailable chat gcp.gemini pro] 1",
		"gen_ai.client.operation.time_to_first_chunk s [chat openrouter a/b] 1",
		"gen_ai.client.token.usage {token} [chat gcp.gemini pro input] 107",
		"gen_ai.client.token.usage {token} [chat gcp.gemini pro output] 10",
		"gen_ai.execute_tool.duration s [non_zero_exit execute_tool build function] 1",
		"gen_ai.invoke_agent.duration s [success invoke_agent] 1",
	}, r.points()); diff != "" {
		t.Errorf("the metrics differ (-want +got):\n%s", diff)
	}
}

func TestALaterRunFindsItsParentInTheTurnsCaller(t *testing.T) {
	r := newRig(t)
	agent := r.agent(belay.Config{
		Model:  scripted("x/m", replay.Call("pay", `{"n": 1}`), replay.Call("pay", `{"n": 2}`), replay.Say("done")),
		Tools:  []*belay.Tool{returning("pay", belay.Result{})},
		Policy: func(context.Context, belay.Call) belay.Verdict { return belay.Verdict{Ask: true} },
	})
	ctx, request := r.start(t.Context(), "request")
	caller := belay.Caller{Metadata: map[string]string{}}
	propagation.TraceContext{}.Inject(ctx, propagation.MapCarrier(caller.Metadata))
	outcome, _ := agent.Session("s").As(caller).Run(ctx, belay.Text("Go"))

	afar := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, Remote: true})
	ofThisProcess, job := r.start(t.Context(), "job")
	for _, ctx := range []context.Context{trace.ContextWithSpanContext(t.Context(), afar), ofThisProcess} {
		r.must(agent.Session("s").Settle(ctx, belay.Decision{CallID: outcome.Waiting[0].CallID, Approved: true}))
		outcome, _ = belay.Finish(agent.Session("s").Resume(ctx))
	}
	job.End()
	request.End()
	r.wantTree(`
request
  invoke_agent
    attempt
      chat m
  invoke_agent
    execute_tool pay
    attempt
      chat m
job
  invoke_agent
    execute_tool pay
    attempt
      chat m`)
}

func TestASlowConsumerLengthensNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		nap := tool("nap", func(context.Context) (belay.Result, error) { time.Sleep(time.Second); return belay.Result{}, nil })
		nap.Parallel = true
		both := replay.Turn{ToolCalls: []belay.ToolCall{{Name: "nap"}, {Name: "nap"}}}
		agent := r.agent(belay.Config{Model: scripted("x/m", both, replay.Say("done")), Tools: []*belay.Tool{nap}})
		for _, err := range agent.Scratch().Send(t.Context(), belay.Text("Go")) {
			r.must(err)
			time.Sleep(time.Minute)
		}
		for n := range 2 {
			if s := r.span("execute_tool nap", n); s.EndTime().Sub(s.StartTime()) != time.Second {
				t.Errorf("call %d took %v", n, s.EndTime().Sub(s.StartTime()))
			}
		}
	})
}

func TestAChildThatWaitsForApprovalNestsUnderItsTool(t *testing.T) {
	r := newRig(t)
	tools, err := subagent.Tools(subagent.Config{Agents: []subagent.Agent{
		{Name: "clerk", Description: "Pays.", Model: scripted("x/child", replay.Call("pay", `{}`), replay.Say("paid"))},
	}})
	r.must(err)
	session := r.agent(belay.Config{
		Model: scripted("x/parent", replay.Call(tools[0].Name, `{"task": "Pay"}`), replay.Say("done")),
		Tools: append(tools, returning("pay", belay.Result{})),
		Policy: func(_ context.Context, c belay.Call) belay.Verdict {
			return belay.Verdict{Ask: c.Name == "pay"}
		},
	}).Session("s")
	outcome, err := session.Run(t.Context(), belay.Text("Go"))
	if !errors.Is(err, belay.ErrWaiting) {
		t.Fatal(err)
	}
	r.must(session.Settle(t.Context(), belay.Decision{CallID: outcome.Waiting[0].CallID, Approved: true}))
	_, err = belay.Finish(session.Resume(t.Context()))
	r.must(err)

	r.wantTree(strings.ReplaceAll(`
invoke_agent
  attempt
    chat parent
    execute_tool CLERK
      invoke_agent
        attempt
          chat child
invoke_agent
  execute_tool CLERK
    invoke_agent
      execute_tool pay
      attempt
        chat child
  attempt
    chat parent`, "CLERK", tools[0].Name))
	first := r.span("invoke_agent", 0, "belay.status=waiting", "belay.resumed=false")
	r.span("execute_tool "+tools[0].Name, 0, "belay.status=waiting")
	r.span("invoke_agent", 2, "belay.status=success", "belay.resumed=true", "belay.turn="+attributes(first)["belay.turn"])
	r.span("invoke_agent", 3, "belay.parent_session=s")
	if events := first.Events(); len(events) != 1 || events[0].Name != "approval_requested" {
		t.Errorf("the run that waits has the events %v", events)
	}
}

func TestASkillNamesItsCall(t *testing.T) {
	r := newRig(t)
	offer := skill.Of(skill.Skill{Name: "house-style", Description: "How we write.", Body: "Use short words."}).Offer(skill.Config{})
	model := scripted("x/m", replay.Call("load_skill", `{"name": "house-style"}`), replay.Say("done"))
	_, err := r.agent(belay.Config{Model: model, Tools: offer.Tools}).Run(t.Context(), "Go")
	r.must(err)
	s := r.span("execute_tool load_skill house-style", 0, "gen_ai.skill.name=house-style", "gen_ai.tool.name=load_skill")
	if !slices.ContainsFunc(s.Events(), func(e sdktrace.Event) bool { return e.Name == "skill.load.completed" }) {
		t.Errorf("the skill's events are %v", s.Events())
	}
}

func TestNaturalStepsOfGoAndOfAScript(t *testing.T) {
	r := newRig(t)
	agent := r.agent(belay.Config{Model: scripted("x/m", replay.Call("finish", `{"kind": "pass"}`))})
	scope := natural.New(agent, natural.Config{})
	_, err := scope.Do(t.Context(), natural.Step{Session: "triage", Text: "Think."})
	r.must(err)
	program, err := script.Compile("job.star", []byte("def think():\n    \"\"\"natural\n    Think.\n    \"\"\"\n\nthink()\n"))
	r.must(err)
	_, err = program.Run(t.Context(), agent, script.Config{})
	r.must(err)

	r.wantTree(`
invoke_agent natural_step
  attempt
    chat m
    execute_tool finish
invoke_agent
  execute_tool script
    invoke_agent natural_step
      attempt
        chat m
        execute_tool finish`)
	r.span("invoke_agent natural_step", 0, "gen_ai.agent.name=natural_step", "belay.natural.step="+scope.ID()+"/triage")
}

func TestASummaryIsAModelCall(t *testing.T) {
	r := newRig(t)
	look := replay.Call("look", `{}`)
	turns := []replay.Turn{look, replay.Call("look", `{"again": 1}`), {ErrorCode: belay.ContextOverflow}, {Text: "a summary", Usage: belay.Usage{InputTokens: 55}}}
	model := modelFunc(func(context.Context) replay.Turn {
		if len(turns) == 0 {
			return replay.Say("done")
		}
		next := turns[0]
		turns = turns[1:]
		return next
	})
	_, err := r.agent(belay.Config{Model: model, Tools: []*belay.Tool{returning("look", belay.Result{Text: strings.Repeat("long ", 2000)})}}).Run(t.Context(), "Go")
	r.must(err)
	r.span("chat own", 3, "belay.compaction=true", "gen_ai.usage.input_tokens=55", "gen_ai.provider.name=_OTHER")
}

// A modelFunc plays whatever turn it returns.
type modelFunc func(context.Context) replay.Turn

func (modelFunc) Info() belay.ModelInfo { return belay.ModelInfo{Name: "own"} }

func (f modelFunc) Generate(ctx context.Context, _ *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	return replay.New(f(ctx)).Generate(ctx, &belay.Request{}, emit)
}

func TestContentIsLeftOutUnlessAskedFor(t *testing.T) {
	secrets := []string{"SECRET-instructions", "SECRET-prompt", "SECRET-thought", "SECRET-text", "SECRET-argument", "SECRET-result", "SECRET-tool-error", "SECRET-model-error", "SECRET_name"}
	for variable, shown := range map[string]bool{"": false, "false": false, "NO_CONTENT": false, "EVENT_ONLY": false, "True": true, "SPAN_ONLY": true} {
		t.Setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", variable)
		r := newRig(t)
		first := replay.Call("look", `{"at": "SECRET-argument"}`)
		first.Reasoning, first.Text = "SECRET-thought", "SECRET-text"
		_, err := r.agent(belay.Config{
			Instructions: "SECRET-instructions",
			Model:        scripted("x/m", first, replay.Call("fail", `{}`), replay.Call("SECRET_name", `not JSON`), replay.Turn{ErrorCode: belay.AuthInvalid, Reason: "SECRET-model-error"}),
			Tools: []*belay.Tool{
				returning("look", belay.Result{Text: "SECRET-result"}),
				tool("fail", func(context.Context) (belay.Result, error) { return belay.Result{}, errors.New("SECRET-tool-error") }),
			},
		}).Run(t.Context(), "SECRET-prompt")
		if err == nil {
			t.Fatal("the run has succeeded")
		}
		r.span("execute_tool _OTHER", 0, "error.type=unknown_tool")
		all := r.everything()
		for _, secret := range secrets {
			if strings.Contains(all, secret) != shown {
				t.Errorf("with the variable at %q, %s is shown: %v", variable, secret, !shown)
			}
		}
	}
}

func TestContentHasTheConventionsFormAndALimit(t *testing.T) {
	r := newRig(t)
	r.config.Content = true
	call := replay.Turn{ToolCalls: []belay.ToolCall{{ID: "c1", Name: "look", Args: []byte(`{"at":1}`)}}}
	model := scripted("x/m", call, replay.Say(strings.Repeat("é", 1<<20)))
	_, err := r.agent(belay.Config{Model: model, Instructions: "Be brief.", Tools: []*belay.Tool{returning("look", belay.Result{Text: "seen"})}}).Run(t.Context(), "Go")
	r.must(err)
	r.span("chat m", 0, `gen_ai.system_instructions=[{"type":"text","content":"Be brief."}]`,
		`gen_ai.input.messages=[{"role":"user","parts":[{"type":"text","content":"Go"}]}]`,
		`gen_ai.output.messages=[{"role":"assistant","parts":[{"type":"tool_call","id":"c1","name":"look","arguments":{"at":1}}],"finish_reason":"tool_call"}]`)
	r.span("execute_tool look", 0, `gen_ai.tool.call.arguments={"at":1}`, "gen_ai.tool.call.result=seen", "gen_ai.tool.call.id=c1")
	last := r.span("chat m", 1, `gen_ai.input.messages=[{"role":"tool","parts":[{"type":"tool_call_response","id":"c1","response":"seen"}]}]`)
	if n := len(attributes(last)["gen_ai.output.messages"]); n < 15<<10 || n > 17<<10 {
		t.Errorf("an answer of 2 MiB takes %d bytes", n)
	}
}

// failingStore refuses appends once it has taken so many.
type failingStore struct {
	belay.Store
	left chan struct{}
}

func (s failingStore) Append(ctx context.Context, key belay.SessionKey, b belay.Batch) (int64, error) {
	if _, ok := <-s.left; !ok {
		return 0, belay.ErrFenced
	}
	return s.Store.Append(ctx, key, b)
}

func TestEverySpanEndsHoweverTheRunDoes(t *testing.T) {
	both := replay.Turn{ToolCalls: []belay.ToolCall{{Name: "ok"}, {Name: "ok"}, {Name: "blocked"}}}
	kinds := []replay.Turn{both, replay.Call("stop", `{}`), replay.Call("ask", `{}`), replay.Call("none", `{}`), {ErrorCode: belay.ProviderTemporary}, {ErrorCode: belay.AuthInvalid}}
	rapid.Check(t, func(rt *rapid.T) {
		turns := rapid.SliceOfN(rapid.SampledFrom(kinds), 0, 5).Draw(rt, "turns")
		appends, read := rapid.IntRange(1, 30).Draw(rt, "appends"), rapid.IntRange(0, 40).Draw(rt, "events read")
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			store := failingStore{belay.NewMemoryStore(), make(chan struct{}, appends)}
			for range appends {
				store.left <- struct{}{}
			}
			close(store.left)
			ok, stop := returning("ok", belay.Result{}), tool("stop", func(ctx context.Context) (belay.Result, error) { cancel(); return belay.Result{}, ctx.Err() })
			ok.ReadOnly, stop.ReadOnly = true, true
			modelCalls := 0
			agent := r.agent(belay.Config{
				Store: store, Tools: []*belay.Tool{ok, stop, returning("ask", belay.Result{}), returning("blocked", belay.Result{})},
				Model: modelFunc(func(ctx context.Context) replay.Turn {
					_, own := r.start(ctx, "POST")
					own.End()
					modelCalls++
					return append(turns, replay.Say("done"))[modelCalls-1]
				}),
				Policy: func(_ context.Context, c belay.Call) belay.Verdict {
					if c.Name == "blocked" {
						return belay.Block("no")
					}
					return belay.Verdict{Ask: c.Name == "ask"}
				},
			})
			for _, err := range agent.Session("s").Send(ctx, belay.Text("Go")) {
				read--
				if read < 0 || err != nil {
					break
				}
			}
			tree := r.tree()
			if strings.Count(tree, "invoke_agent") != 1 || strings.Count(tree, "\n    chat own") != modelCalls || strings.Count(tree, "\n      POST") != modelCalls {
				t.Errorf("for %d model calls:\n%s", modelCalls, tree)
			}
		})
	})
}

func BenchmarkHundredRounds(b *testing.B) {
	var turns []replay.Turn
	for i := range 100 {
		turns = append(turns, replay.Call("look", fmt.Sprintf(`{"at": %d}`, i)))
	}
	for _, name := range []string{"untraced", "traced"} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b)
			config := belay.Config{MaxRounds: 101, Tools: []*belay.Tool{returning("look", belay.Result{Text: "seen"})}}
			if name == "traced" {
				provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter()))
				defer func() { r.must(provider.Shutdown(context.Background())) }()
				config.Trace = telemetry.Trace(telemetry.Config{TracerProvider: provider, MeterProvider: r.config.MeterProvider})
			}
			b.ReportAllocs()
			for b.Loop() {
				config.Model = scripted("x/m", append(turns, replay.Say("done"))...)
				agent, err := belay.New(config)
				r.must(err)
				_, err = agent.Run(b.Context(), "Go")
				r.must(err)
			}
		})
	}
}
