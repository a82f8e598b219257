package review

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/belay/belay/internal/text/clip"
)

// control starts the last line of a result. That is for readers: it has no authority.
const control = "PLAN_REVIEW_CONTROL_JSON"

const maxFieldChars = 400

// oneLine is what all text from a reviewer, its provider or the planner passes. It leaves no kind of
// line break, and no control marker for a later cut or a careless reader to find.
func oneLine(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
	return clip.Line(strings.ReplaceAll(text, control, "(control line)"), maxFieldChars)
}

func (v *verdict) render() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s, by a quorum of %d of %d.\n", v.Outcome, v.Quorum, len(v.Reports))
	if len(v.Reports) == 1 {
		b.WriteString("There was a single reviewer, and so no second opinion.\n")
	}
	for i, r := range v.Reports {
		if r.Failure != "" {
			fmt.Fprintf(&b, "Reviewer %d gave nothing usable:\n> %s\n", i+1, r.Failure)
		}
		for _, f := range r.Findings {
			b.WriteString(f.render())
		}
		if r.Omitted > 0 {
			fmt.Fprintf(&b, "Reviewer %d had %d more findings, none graver than these.\n", i+1, r.Omitted)
		}
	}
	return b.String() + v.conclusion()
}

func (v *verdict) conclusion() string {
	return fmt.Sprintf("%s\n%s: {\"outcome\":%q,\"closed\":%t}", v.advice(), control, v.Outcome, v.Closed)
}

func (f finding) render() string {
	text := fmt.Sprintf("Finding %s, %s", f.ID, f.Class)
	if f.Demoted != "" {
		text += " (demoted: " + f.Demoted + ")"
	}
	text += ":\n"
	for _, field := range [][2]string{{"", f.Summary}, {"Step: ", f.Breaks}, {"See: ", f.Locator}, {"Recommended: ", f.Recommendation}} {
		if field[1] != "" {
			text += "> " + field[0] + field[1] + "\n"
		}
	}
	return text
}
