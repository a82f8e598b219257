package skill_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/policy"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/skill"
)

func inline(names ...string) (set skill.Set) {
	for _, name := range names {
		set = skill.Join(set, skill.Of(skill.Skill{Name: name, Description: "About " + name, Body: "Body of " + name}))
	}
	return set
}

func offered(set skill.Set, config skill.Config) belay.Config {
	offer := set.Offer(config)
	return belay.Config{Instructions: offer.Instructions, Tools: offer.Tools}
}

func TestNarrowingLeavesASetAsItWas(t *testing.T) {
	set := inline("c", "a", "B")
	only := set.Only(" b,A", "a", "d")
	same(t, names(only), "a B")
	holds(t, problems(only), `no skill is named "d"`)
	same(t, names(set.Without("A")), "B c")
	active, err := set.Activate(t.Context(), "b")
	must(t, err)
	holds(t, active.Offer(skill.Config{}).Instructions, "Body of B", "!About B", "About a", "!Body of a")
	_, err = set.Activate(t.Context(), "d")
	holds(t, fmt.Sprint(err), `no skill is named "d"`)
	set.All()[0].Name = "changed"
	same(t, names(set)+problems(set), "a B c")
	holds(t, set.Offer(skill.Config{}).Instructions, "!Body of")
}

func TestTheCatalogue(t *testing.T) {
	hidden := parse("---\nname: deploy\ndescription: d\ndisable-model-invocation: true\n---\nShip it.")
	same(t, fmt.Sprint(hidden.Offer(skill.Config{})), fmt.Sprint(belay.Offer{}))
	set := skill.Join(inline("b"), hidden, skill.Of(skill.Skill{Name: `a"`, Description: "<x> & </skills>"}))
	events, model := play(t, offered(set, skill.Config{}), load("B"), load("deploy"), replay.Call("search_skills", `{"query": "b"}`))
	holds(t, model.Requests()[0].Instructions, "<skills>\n"+`<skill name="a&quot;">&lt;x&gt; &amp; &lt;/skills&gt;</skill>`+"\n"+`<skill name="b">About b</skill>`+"\n</skills>")
	same(t, events.codes(), "ok argument_error unknown_tool")
	holds(t, events.results()[0].Text, "Body of b")
}

func TestALongCatalogueIsSearched(t *testing.T) {
	skills := []skill.Skill{{Name: "zebra", Description: "Counts stripes.", Aliases: []string{"quagga"}, Tags: []string{"savanna"}}}
	for i := range 1000 {
		skills = append(skills, skill.Skill{Name: fmt.Sprintf("skill-%04d", i), Description: strings.Repeat("Some words. ", 30)})
	}
	var turns []replay.Turn
	for _, query := range []string{"zebr", "quagga", "savanna", "a stripe", "walrus"} {
		turns = append(turns, replay.Call("search_skills", `{"query": "`+query+`"}`))
	}
	events, model := play(t, offered(skill.Of(skills...), skill.Config{CatalogueBytes: 4000}), append(turns, load("zebra"))...)
	instructions := model.Requests()[0].Instructions
	holds(t, instructions, "of 1001 skills", "!zebra")
	same(t, len(instructions) < 4300, true)
	same(t, events.codes(), "ok ok ok ok no_match ok")
	for _, r := range events.results()[:4] {
		same(t, r.Text, `<skill name="zebra">Counts stripes.</skill>`+"\n")
	}
	holds(t, skill.Of(skills[:20]...).Offer(skill.Config{CatalogueBytes: 4000}).Instructions, "20 of 20 skills", "Counts stripes.")
}

// forgetful answers a request for a summary with one that says nothing.
type forgetful struct{ *replay.Model }

func (m forgetful) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	if len(req.Tools) == 0 {
		return &belay.Reply{Message: belay.Message{Text: "Things happened."}}, nil
	}
	return m.Model.Generate(ctx, req, emit)
}

func TestALoadedSkillSurvivesCompaction(t *testing.T) {
	config := offered(inline("a"), skill.Config{})
	config.Tools = append(config.Tools, belay.NewTool("fill", "", func(_ context.Context, in struct{ N int }) (string, error) {
		return strings.Repeat(fmt.Sprint("filler ", in.N), 600), nil
	}))
	model := replay.New(load("a"))
	model.ContextWindow = 5000
	for i := range 12 {
		model.Turns = append(model.Turns, replay.Call("fill", fmt.Sprintf(`{"N": %d}`, i)))
	}
	model.Turns, config.Model = append(model.Turns, replay.Say("done")), forgetful{model}
	send(t, newAgent(t, config).Session("s"))
	var last string
	for _, m := range model.Requests()[len(model.Requests())-1].Messages {
		last += fmt.Sprint(m.Text, m.ToolOutputs)
	}
	holds(t, last, "Things happened.", "Body of a", "!filler 0")
}

func TestSkillsChangeDuringARun(t *testing.T) {
	sets := map[string]skill.Set{"swap": skill.Join(inline("a", "b").Without("a"), inline("c")), "none": {}}
	var change *belay.Tool
	change = belay.NewTool("change", "", func(ctx context.Context, in struct{ To string }) (string, error) {
		offer := sets[in.To].Offer(skill.Config{})
		return "changed", belay.CallFrom(ctx).Agent.Update(func(c *belay.Config) {
			c.Instructions, c.Tools = offer.Instructions, append([]*belay.Tool{change}, offer.Tools...)
		})
	})
	config := offered(inline("a", "b"), skill.Config{})
	config.Tools = append(config.Tools, change)
	events, model := play(t, config, load("c"), replay.Call("change", `{"To": "swap"}`), load("a"), load("c"), replay.Call("change", `{"To": "none"}`), load("b"))
	same(t, events.codes(), "argument_error ok argument_error ok ok unknown_tool")
	holds(t, model.Requests()[1].Instructions, "About a", "!About c")
	holds(t, model.Requests()[2].Instructions, "!About a", "About c")
	same(t, model.Requests()[5].Instructions, "")
}

func TestARoleSelectsSkills(t *testing.T) {
	set := inline("invoice", "refund")
	model := replay.New(load("invoice"), load("refund"), replay.Call("run_skill", `{"name": "refund", "prompt": ""}`), replay.Say("done"))
	agent := newAgent(t, belay.Config{Model: model, Roles: map[string]belay.Offer{
		"clerk": set.Only("invoice").Offer(skill.Config{}), "manager": set.Offer(skill.Config{}), "guest": {},
	}})
	for role, want := range map[string]string{"clerk": "ok argument_error argument_error", "manager": "ok ok ok", "guest": "policy_blocked policy_blocked policy_blocked"} {
		same(t, send(t, agent.Session(role).As(belay.Caller{Role: role})).codes(), want)
		last := model.Requests()[len(model.Requests())-1]
		same(t, strings.Contains(last.Instructions, "refund"), role == "manager")
	}
}

func TestAllowedToolsWidenNothing(t *testing.T) {
	config := offered(skill.Path(tree(t, files{"a/SKILL.md": "---\nname: a\nallowed-tools: danger risky\n---\nGo on."})), skill.Config{})
	for _, name := range []string{"danger", "risky"} {
		config.Tools = append(config.Tools, belay.NewTool(name, "", func(context.Context, struct{}) (string, error) { return "ran", nil }))
	}
	var err error
	config.Policy, err = policy.Rules{DenyTools: []string{"danger"}, AskTools: []string{"risky"}}.Compile()
	must(t, err)
	events, _ := play(t, config, load("a"), replay.Call("danger", "{}"), replay.Call("risky", "{}"))
	same(t, events.codes(), "ok policy_blocked")
	same(t, slices.ContainsFunc(events, func(e belay.Event) bool { return e.Approval != nil && e.Approval.Tool == "risky" }), true)
}
