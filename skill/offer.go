package skill

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/sandbox"
)

// Config says how skills are offered and run. The zero value is ready to use.
type Config struct {
	// CatalogueBytes bounds the list of skills in the instructions: 16 KiB if
	// zero. A longer list is shortened, and the model gets the tool search_skills.
	CatalogueBytes int

	// Workspace is where a run's input files may come from: by default the Sandbox's, or
	// else the current folder. Inputs lists more such paths. A skill sees only the copies.
	Workspace string
	Inputs    []string
	// Sandbox confines a run. Its Workspace is replaced by a fresh folder, and the
	// skill's own is added for reading. Whatever it grants, any skill gets, so put
	// no secret in its Env. Relative paths start at Workspace. Hide binds inputs too.
	Sandbox sandbox.Config
	// Dir holds work folders while they are in use, and the files that runs
	// delivered, for a week. It defaults to belay/runs in the user's cache folder.
	Dir string
	// Timeout is a run's deadline, unless the call sets another: 900 s if zero.
	Timeout time.Duration
	// MaxOutput is the bytes that a script may print before it is killed: 64 MiB if zero.
	MaxOutput int64
	// MaxOutputText bounds [Report.OutputText]: 64 KiB if zero, none if negative, 1 MiB at most.
	MaxOutputText int
	// Project names the folder that a two-step builder makes: "ksadk-artifact" by default.
	Project string
	// JSON makes run_skill answer with a [Report], for programs, in place of prose.
	JSON bool
}

// Offer returns what an agent needs to use the skills: instructions, which hold
// the catalogue and the bodies of activated skills, and the tools load_skill and
// run_skill. Those tools reach no skill outside the set, and no hidden one. With
// no skill to reach, the offer is empty.
func (set Set) Offer(config Config) belay.Offer {
	set = set.Where(func(s Skill) bool { return !s.Hidden || s.active })
	if len(set.skills) == 0 {
		return belay.Offer{}
	}
	catalogue, whole := set.Where(func(s Skill) bool { return !s.active }).catalogue(cmp.Or(config.CatalogueBytes, 16<<10))
	offer := belay.Offer{Tools: []*belay.Tool{set.loadTool(), (&runner{config, set}).tool()}}
	if !whole {
		offer.Tools = append(offer.Tools, set.searchTool())
	}
	parts := []string{catalogue}
	for _, s := range set.skills {
		if s.active {
			parts = append(parts, "This skill is loaded already.\n"+s.instructions())
		}
	}
	offer.Instructions = strings.TrimSpace(strings.Join(parts, "\n\n"))
	return offer
}

const cataloguePreface = "Skills hold instructions for particular tasks. When one fits the task, call load_skill with its name before you start."

// catalogue gives up the ends of descriptions first, then the descriptions, and only then names.
func (set Set) catalogue(budget int) (text string, whole bool) {
	if len(set.skills) == 0 {
		return "", true
	}
	const longest = 1024
	for _, chars := range []int{longest, 240, 100, 0} {
		var list strings.Builder
		shown := 0
		for _, s := range set.skills {
			line := s.entry(chars)
			if list.Len()+len(line) > budget {
				break
			}
			list.WriteString(line)
			shown++
		}
		text = cataloguePreface + "\n<skills>\n" + list.String() + "</skills>"
		if shown == len(set.skills) && chars == longest {
			return text, true
		}
		text += fmt.Sprintf("\nThat is a shortened list, with %d of %d skills. Use search_skills to find the right one.", shown, len(set.skills))
		if shown == len(set.skills) {
			break
		}
	}
	return text, false
}

func (s *Skill) entry(chars int) string {
	if chars == 0 {
		return "<skill name=" + attribute(s.Name) + "/>\n"
	}
	return "<skill name=" + attribute(s.Name) + ">" + escape(s.summary(chars)) + "</skill>\n"
}

// escape keeps a description from closing its element.
func escape(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;")
}

func attribute(text string) string {
	return `"` + strings.ReplaceAll(escape(text), `"`, "&quot;") + `"`
}
