// Package modelname reads the names that vendors and clouds give to one model.
package modelname

import (
	"regexp"
	"strings"
	"sync"
)

var (
	snapshot = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(-0|-00\d|-latest|-20\d\d-?\d\d-?\d\d)?(-v\d+(:\w+)*)?(@\w+)?$`)
	})
	budgeted = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(claude-3-7-sonnet|claude-(haiku|sonnet|opus)-4(-[15])?|gemini-2\.5-.*)$`)
	})
	thinking = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^claude-[a-z]+-([5-9]|\d\d)\b`) })
)

// Base strips a name of its path, region, date and revision: both
// us.anthropic.claude-haiku-4-5-20251001-v1:0 and claude-haiku-4-5@20251001 become claude-haiku-4-5.
func Base(id string) string {
	id = strings.ToLower(id[strings.LastIndexByte(id, '/')+1:])
	if _, rest, ok := strings.Cut(id, "anthropic."); ok {
		id = rest
	}
	return id[:snapshot().FindStringIndex(id)[0]]
}

// TakesBudget reports whether the model wants a number of thinking tokens in place of an effort.
// The set is closed: Claude from 4.6 on and Gemini from 3 on take an effort.
func TakesBudget(id string) bool { return budgeted().MatchString(Base(id)) }

// ThinksUnasked reports whether the model is Claude from 5 on, which reasons by default, but
// shows that only on request.
func ThinksUnasked(id string) bool { return thinking().MatchString(Base(id)) }
