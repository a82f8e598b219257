package step

import (
	"slices"
	"strings"

	"github.com/belay/belay/natural/internal/prose"
	"github.com/belay/belay/natural/internal/value"
)

// The first release digested a step's prompt and results as they were worded. To check
// what it stored, this file words them as it did. No model reads this, and it must not change.
//
// The prompt in the log cannot serve instead, because a hook may have rewritten it.

func (b *brief) legacyKey() string {
	var text strings.Builder
	text.WriteString("The step:\n\n" + b.body + "\n\n")
	if len(b.named) > 0 {
		text.WriteString("Its variables:\n")
	}
	for _, v := range b.named {
		text.WriteString(v.entry)
		if v.written {
			text.WriteString("  # to be set: " + v.accepts.legacyText())
		}
		if v.required {
			text.WriteString("; must be assigned")
		}
		text.WriteString("\n" + lines(v.fields))
	}
	if len(b.others) > 0 {
		text.WriteString("\nOther variables:\n" + lines(b.others))
	}
	if b.omitted != "" {
		text.WriteString("Not shown: " + b.omitted + "\n")
	}
	raise := "the step says to fail, or cannot be done. Give a message. All of your changes are undone."
	if len(b.errors) > 0 {
		raise += " Give an error_type if one fits: " + join(b.errors) + "."
	}
	text.WriteString("\nFinish with the kind that applies:\n")
	for _, e := range [...]struct {
		kind    prose.Kind
		meaning string
	}{
		{prose.Pass, "the step is done and the program goes on. This is the usual ending."},
		{prose.Return, "the step says to return or answer with a value. Give it as the expression. Its type: " + b.returns.legacyText() + "."},
		{prose.Break, "the step says to stop or leave the loop."},
		{prose.Continue, "the step says to skip this item, or to go on to the next."},
		{prose.Raise, raise},
	} {
		if slices.Contains(b.outcomes, e.kind) {
			text.WriteString("- " + string(e.kind) + ": " + e.meaning + "\n")
		}
	}
	return "step-" + Digest([]byte(text.String()), value.Encode(b.values))
}

func (d domain) legacyText() string {
	if d.choices != nil {
		return "one of " + join(d.choices)
	}
	return d.typeName
}

func (e effect) legacyDigest() string {
	text := e.preview
	switch {
	case e.ending != "":
		text = "The step has ended with " + string(e.ending) + "."
	case e.scratch:
		text += "  # a scratch variable, which the program will not see"
	}
	return Digest([]byte(text))
}
