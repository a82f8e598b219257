package skill

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/suggest"
)

// A Set is some skills with distinct names, and the problems met in finding them.
// It never changes, so agents and goroutines can share it. The zero Set is empty.
//
// Names are compared without regard to case, and wherever several are taken,
// one string may hold a list with commas.
type Set struct {
	skills   []*Skill // by name
	problems []Problem
}

// Of returns the set of skills that are defined in Go, or taken from other sets
// and changed. A name and a body are enough.
func Of(skills ...Skill) Set {
	var set Set
	for _, s := range skills {
		s.Aliases, s.Tags, s.Examples = slices.Clone(s.Aliases), slices.Clone(s.Tags), slices.Clone(s.Examples)
		s.defined = true
		if !fspath.Within(s.within, s.Dir) {
			s.within = ""
		}
		err := checkName(s.Name)
		if err == nil && s.Dir != "" && s.pkg == nil {
			s.Dir, err = resolve(s.Dir)
		}
		if err != nil {
			set.fail(cmp.Or(s.Path, fmt.Sprintf("skill %q", clip.Chars(s.Name, 80))), err)
		} else {
			set.skills = append(set.skills, &s)
		}
	}
	return Join(set)
}

func (set *Set) fail(path string, err error) {
	set.problems = append(set.problems, Problem{path, err})
}

// Join returns the skills of all the sets. Of several with one name the first
// stays, and each other that is not a mere copy becomes a problem.
func Join(sets ...Set) Set {
	var joined Set
	byName := map[string]*Skill{}
	for _, set := range sets {
		joined.problems = append(joined.problems, set.problems...)
		for _, s := range set.skills {
			switch first := byName[key(s.Name)]; {
			case first == nil:
				byName[key(s.Name)] = s
				joined.skills = append(joined.skills, s)
			case first.Body != s.Body || first.Description != s.Description || first.Hash != s.Hash:
				joined.fail(cmp.Or(s.Path, s.Name), fmt.Errorf("it is shadowed: %s is named %s too, and comes first", cmp.Or(first.Path, "another skill"), s.Name))
			}
		}
	}
	slices.SortFunc(joined.skills, func(a, b *Skill) int { return strings.Compare(key(a.Name), key(b.Name)) })
	return joined
}

// All returns the skills, sorted by name.
func (set Set) All() []Skill {
	all := make([]Skill, len(set.skills))
	for i, s := range set.skills {
		all[i] = *s
	}
	return all
}

// Problems says what could not be loaded, and why.
func (set Set) Problems() []Problem { return slices.Clone(set.problems) }

// Get returns the skill with a name. The error suggests what may have been meant.
func (set Set) Get(name string) (Skill, error) {
	if s := set.find(name); s != nil {
		return *s, nil
	}
	var names []string
	for _, s := range set.skills {
		names = append(names, s.Name)
	}
	hint := "there are none"
	if near := suggest.Nearest(clip.Chars(name, maxName), names); near != "" {
		hint = "did you mean " + near + "?"
	} else if names != nil {
		hint = "there are " + clip.Chars(strings.Join(names, ", "), 1000)
	}
	return Skill{}, fmt.Errorf("no skill is named %q: %s", clip.Chars(name, maxName), hint)
}

func (set Set) find(name string) *Skill {
	i, ok := slices.BinarySearchFunc(set.skills, key(name), func(s *Skill, k string) int { return strings.Compare(key(s.Name), k) })
	if !ok {
		return nil
	}
	return set.skills[i]
}

// Where returns the skills that keep accepts.
func (set Set) Where(keep func(Skill) bool) Set {
	set.skills = slices.DeleteFunc(slices.Clone(set.skills), func(s *Skill) bool { return !keep(*s) })
	return set
}

// Only returns the skills with these names. A name that no skill has is a problem.
func (set Set) Only(names ...string) Set {
	wanted := split(names)
	set.problems = slices.Clip(set.problems)
	for _, name := range wanted {
		if _, err := set.Get(name); err != nil {
			set.fail("the selection", err)
		}
	}
	return set.Where(func(s Skill) bool { return slices.Contains(wanted, key(s.Name)) })
}

// Without returns the skills with other names.
func (set Set) Without(names ...string) Set {
	unwanted := split(names)
	return set.Where(func(s Skill) bool { return !slices.Contains(unwanted, key(s.Name)) })
}

func split(lists []string) (keys []string) {
	for _, list := range lists {
		for name := range strings.SplitSeq(list, ",") {
			if k := key(name); k != "" && !slices.Contains(keys, k) {
				keys = append(keys, k)
			}
		}
	}
	return keys
}

// Activate returns the set with these skills loaded ahead of time: their bodies
// are part of the offer's instructions. It fetches those that are packages.
func (set Set) Activate(ctx context.Context, names ...string) (Set, error) {
	set.skills = slices.Clone(set.skills)
	for _, name := range split(names) {
		s, err := set.Get(name)
		if err == nil {
			s, err = s.Fetch(ctx)
		}
		if err != nil {
			return Set{}, err
		}
		s.active = true
		set.skills[slices.Index(set.skills, set.find(name))] = &s
	}
	return set, nil
}
