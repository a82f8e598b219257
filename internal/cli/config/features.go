package config

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/belay/belay"
	"github.com/belay/belay/review"
)

// Features are the settings of subagents, memory, plan review and the browser.
type Features struct {
	Agents                map[string]AgentSection
	MaxDepth, MaxChildren int
	Memory, Recall        bool
	Review                string // "off", "advisory" or "blocking", or empty for off
	Reviewers             []string
	Browser               bool
	BrowserProgram        string
}

func featureKeys() []*Key {
	return []*Key{
		scalarKey(Key{Name: "max-subagent-depth", Arg: "N", Usage: "how deep subagents can nest (default 2)"},
			func(s *Settings) *int { return &s.Features.MaxDepth }, parseCount, lowerThan(2)),
		scalarKey(Key{Name: "max-subagents", Arg: "N", Usage: "the subagents that one turn can ask for (default 16)"},
			func(s *Settings) *int { return &s.Features.MaxChildren }, parseCount, lowerThan(16)),
		scalarKey(Key{Name: "memory", Usage: "give the model a wiki that lasts across sessions"},
			func(s *Settings) *bool { return &s.Features.Memory }, parseSwitch, stricter(true, false)),
		scalarKey(Key{Name: "recall", Usage: "with --memory, add what the wiki has on each prompt to it"},
			func(s *Settings) *bool { return &s.Features.Recall }, parseSwitch, stricter(true, false)),
		scalarKey(Key{Name: "review", Arg: "off|advisory|blocking", Usage: "have plans reviewed; blocking holds tools with effects until one passes (default off)"},
			func(s *Settings) *string { return &s.Features.Review }, oneOf("off", "advisory", "blocking"), stricter("advisory", "blocking")),
		replaceKey(Key{Name: "reviewer", Arg: "PROVIDER/NAME", Usage: "one reviewer's model (default: three of the model itself)"},
			func(s *Settings) *[]string { return &s.Features.Reviewers }, parseModel),
		scalarKey(Key{Name: "browser", Usage: "give the model a confined Chromium"},
			func(s *Settings) *bool { return &s.Features.Browser }, parseSwitch, stricter(true, false)),
		scalarKey(Key{Name: "browser-program", Arg: "PROGRAM", Usage: "its name or absolute path (default: Chromium or Chrome on PATH)"},
			func(s *Settings) *string { return &s.Features.BrowserProgram }, parseText, nil),
	}
}

// Memory is the folder of the wiki.
func (h Home) Memory() string { return filepath.Join(h.Dir, "memory") }

// lowerThan lets an untrusted file lower a limit where zero means standard.
func lowerThan(standard int) func(*Settings, int, int) bool {
	return func(_ *Settings, from, to int) bool { return to <= cmp.Or(from, standard) }
}

// Review returns nil where plans are not reviewed.
func (s *Settings) Review() (*review.Config, error) {
	if s.Features.Review == "" || s.Features.Review == "off" {
		return nil, nil
	}
	config := &review.Config{Blocking: s.Features.Review == "blocking"}
	for _, name := range s.Features.Reviewers {
		model, err := s.otherModel(name)
		if err != nil {
			return nil, fmt.Errorf("reviewer: %w", err)
		}
		config.Reviewers = append(config.Reviewers, review.Reviewer{Model: model})
	}
	return config, nil
}

// otherModel opens a subagent's or a reviewer's model, as it would a fallback.
func (s *Settings) otherModel(name string) (belay.Model, error) {
	name, err := parseModel(name)
	if err != nil {
		return nil, err
	}
	other := *s
	other.Fallbacks = []string{name}
	models, err := other.Models()
	if err != nil {
		return nil, err
	}
	return models[1], nil
}
