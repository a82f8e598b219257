package skill

import (
	"fmt"
	"strings"

	"github.com/belay/belay"
)

// A Report is what a run came to. The host builds it from what it measured, and
// nothing that a script prints can set a field other than its own streams.
type Report struct {
	Status Status `json:"status"`
	// Skill is empty if no skill was found to run.
	Skill        string `json:"executed_skill"`
	InvocationID string `json:"skill_invocation_id,omitempty"`
	// Instructions is the body of a skill that has no workflow.
	Instructions string `json:"instructions"`
	// OutputFiles are copies, under [Config.Dir]. The session keeps them too, as artifacts.
	OutputFiles []string `json:"output_files"`
	// OutputText is the contents of those that are text, by their extensions.
	OutputText          string    `json:"output_text"`
	OutputTextTruncated bool      `json:"output_text_truncated"`
	Commands            []Command `json:"commands"`
	Warnings            []string  `json:"warnings"`
	Error               string    `json:"error"`
	Category            Category  `json:"error_category,omitempty"`
}

// A Status says how a run ended.
type Status string

// The statuses. A skill with neither a workflow nor a body is skipped.
const (
	StatusOK           Status = "ok"
	StatusFailed       Status = "failed"
	StatusInstructions Status = "instructions"
	StatusSkipped      Status = "skipped"
)

// A Category is the kind of a failure. A plain non-zero exit has none.
type Category string

// The categories of a run that failed. One whose skill could not be loaded may have others.
const (
	CategoryTimeout       Category = "timeout"
	CategorySafetyPolicy  Category = "safety_policy" // policy or a rule about paths refused it
	CategoryOutputLimit   Category = "output_limit"  // it printed more than [Config.MaxOutput]
	CategoryResourceLimit Category = "resource_limit"
)

// A Command is one script that a run started, with its process facts.
type Command struct {
	Command string `json:"command"`
	// Dir is relative to the work folder.
	Dir string `json:"cwd"`
	belay.Process
	OutputLimitExceeded bool `json:"output_limit_exceeded,omitempty"`
	// Stdout and Stderr hold up to 16 KiB each, of the stream's start and end.
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
}

// prose is the report for a model, which says each thing once.
func (r *Report) prose() string {
	var text strings.Builder
	section := func(heading, body string) {
		if strings.TrimSpace(body) != "" {
			fmt.Fprintf(&text, "\n\n%s:\n%s", heading, strings.TrimRight(body, "\n"))
		}
	}
	if r.Status == StatusOK {
		fmt.Fprintf(&text, "The skill %s ran.", r.Skill)
	} else {
		fmt.Fprintf(&text, "The skill %s failed: %s", r.Skill, r.Error)
	}
	section("Output files, which you can read or copy", strings.Join(r.OutputFiles, "\n"))
	if r.OutputTextTruncated {
		section("The start of their text", r.OutputText)
	} else {
		section("Their text", r.OutputText)
	}
	for _, c := range r.Commands {
		section("Stdout of "+c.Command, c.Stdout)
		section("Stderr of "+c.Command, c.Stderr)
	}
	return text.String()
}
