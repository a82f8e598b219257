package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/policy"
)

// Policy returns the user's policy, narrowed by an untrusted project's.
func (s *Settings) Policy() (belay.Policy, error) {
	rules := policy.Permissive()
	if s.Preset == "strict" {
		rules = policy.Strict()
	}
	if s.user.Policy != nil {
		rules = mergeRules(rules, *s.user.Policy)
	}
	all := []policy.Rules{mergeRules(rules, s.Rules)}
	if s.untrusted != nil {
		project := *s.untrusted
		project.AllowElevation = project.AllowElevation || all[0].AllowElevation // a project that omits it does not forbid it
		all = append(all, project)
	}
	var policies []belay.Policy
	for _, rules := range all {
		p, err := s.compile(rules)
		if err != nil {
			return nil, fmt.Errorf("policy: %w", err)
		}
		policies = append(policies, p)
	}
	return policy.Join(policies...), nil
}

// mergeRules adds b's rules to a's. Where only one value can hold, it is b's.
func mergeRules(a, b policy.Rules) policy.Rules {
	for _, list := range [][2]*[]string{
		{&a.AllowTools, &b.AllowTools}, {&a.AskTools, &b.AskTools}, {&a.DenyTools, &b.DenyTools},
		{&a.AllowCommands, &b.AllowCommands}, {&a.AskCommands, &b.AskCommands}, {&a.DenyCommands, &b.DenyCommands},
		{&a.Protect, &b.Protect},
	} {
		*list[0] = slices.Concat(*list[0], *list[1])
	}
	for _, list := range [][2]*[]string{
		{&a.OnlyTools, &b.OnlyTools}, {&a.OnlyCommands, &b.OnlyCommands}, {&a.Workdirs, &b.Workdirs},
		{&a.Read, &b.Read}, {&a.Write, &b.Write}, {&a.AskRead, &b.AskRead}, {&a.AskWrite, &b.AskWrite},
	} {
		if *list[1] != nil {
			*list[0] = *list[1]
		}
	}
	a.AskChanges, a.AllowElevation = a.AskChanges || b.AskChanges, a.AllowElevation || b.AllowElevation
	a.MaxArgBytes, a.MaxTimeoutSec = cmp.Or(b.MaxArgBytes, a.MaxArgBytes), cmp.Or(b.MaxTimeoutSec, a.MaxTimeoutSec)
	return a
}
