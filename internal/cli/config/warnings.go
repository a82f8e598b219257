package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/suggest"
)

// warnOfIdleKeys speaks up where a flag or a variable is in vain without another
// setting. A config file may hold one for the runs that are given the other.
func (s *Settings) warnOfIdleKeys() {
	for _, idle := range []struct{ key, needs, remedy string }{
		{"reviewer", "review", "--review advisory or --review blocking"},
		{"recall", "memory", "--memory"},
	} {
		key, needed := lookup(idle.key), lookup(idle.needs).show(s)
		for _, source := range []string{key.spelling("flag"), key.Variable()} {
			if slices.Contains(s.sources[key.Name], source) && key.show(s) != "" && (needed == "" || needed == "off") {
				s.Warnings = append(s.Warnings, source+" does nothing without "+idle.remedy)
			}
		}
	}
}

// warnOfMisspeltVariables passes over those that are near no setting, which others may read.
func (s *Settings) warnOfMisspeltVariables() {
	for _, variable := range s.env {
		name, _, _ := strings.Cut(variable, "=")
		rest, ours := strings.CutPrefix(name, "BELAY_")
		if !ours || lookup(flagName(rest)) != nil {
			continue
		}
		var known []string
		for _, key := range Keys() {
			known = append(known, key.FileKey())
		}
		if near := suggest.Nearest(rest, known); near != "" && len(rest) > 3 {
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s is not a setting: did you mean BELAY_%s?", name, strings.ToUpper(near)))
		}
	}
}
