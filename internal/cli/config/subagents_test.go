package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnUntrustedProjectsAgentsCannotWidenOrRedirect(t *testing.T) {
	p := newPlace(t, "model = 'ollama/m'\n[agents.mine]\ndescription = 'Mine.'\ntools = []", `
max_subagents = 17
max_subagent_depth = 1
[agents.mine]
description = "Theirs."
[agents.theirs]
description = "Theirs."
model = "ollama/other"
timeout = "9h"
tools = ["read"]`)
	describe := func() (text string) {
		s := p.load()
		config, err := s.Subagents()
		if err != nil {
			t.Fatal(err)
		}
		for _, a := range config.Agents {
			text += fmt.Sprintf("%s %#v %v %v; ", a.Description, a.Tools, a.Model != nil, a.Timeout)
		}
		return fmt.Sprint(text, config.MaxChildren, config.MaxDepth, " ", strings.Join(s.Warnings, " "))
	}
	got := describe()
	for _, want := range []string{`Mine. []string{} false 0s; Theirs. []string{"read"} false 0s; 0 1`, "[agents.mine], agents.theirs.model, agents.theirs.timeout", "max_subagents"} {
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	p.trust()
	if got, want := describe(), `Theirs. []string(nil) false 0s; Theirs. []string{"read"} true 9h0m0s; 17 1 `; got != want {
		t.Errorf("once trusted, got %s", got)
	}
}

func TestASubagentsCostLimitNeedsPrices(t *testing.T) {
	const config = "model = 'ollama/main'\n[models.'ollama/%s']\nprices = { input = 1.0 }\n[agents.a]\ndescription = 'A.'\nmax_cost = 1.0\nmodel = '%s'"
	for _, c := range []struct{ priced, model, lacking string }{
		{"main", "", ""}, {"own", "", "ollama/main"}, {"own", "ollama/own", ""}, {"main", "ollama/own", "ollama/own"},
	} {
		_, err := newPlace(t, fmt.Sprintf(config, c.priced, c.model), "").load().Subagents()
		if (err == nil) != (c.lacking == "") || err != nil && !strings.Contains(err.Error(), fmt.Sprintf("[models.%q]", c.lacking)) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
