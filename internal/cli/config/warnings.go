package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/suggest"
)

// warnOfUnusedKeys warns of a flag or a variable that does nothing without another
// setting. A config file is exempt, since other runs may supply that setting.
func (s *Settings) warnOfUnusedKeys() {
	for _, rule := range []struct{ key, needs, remedy string }{
		{"reviewer", "review", "--review advisory or --review blocking"},
		{"recall", "memory", "--memory"},
	} {
		key, needed := lookup(rule.key), lookup(rule.needs).show(s)
		for _, source := range []string{key.spelling("flag"), key.Variable()} {
			if slices.Contains(s.sources[key.Name], source) && key.show(s) != "" && (needed == "" || needed == "off") {
				s.Warnings = append(s.Warnings, source+" does nothing without "+rule.remedy)
			}
		}
	}
}

// warnOfMisspeltVariables skips names that resemble no setting, since other code may read them.
func (s *Settings) warnOfMisspeltVariables() {
	for _, variable := range s.env {
		name, _, _ := strings.Cut(variable, "=")
		rest, ours := strings.CutPrefix(name, "BELAY_")
		if !ours || rest == "HOME" || lookup(flagName(rest)) != nil {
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
