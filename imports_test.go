package belay_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

const module = "github.com/belay/belay"

// betweenAdapters lists each import of one adapter by another, with its reason.
// Any adapter that starts processes may import sandbox.
var betweenAdapters = map[string]string{
	"store -> provider": "storetest crashes a turn of the scripted model",
	"cluster -> host":   "a worker runs sessions through a host",
	"server -> host":    "it puts HTTP in front of a host",
	"server -> skill":   "it lists a tenant's skills",
}

var forTests = []string{"llamatest", "manual", "mockllm", "pairing", "pgtest", "pinned", "temporaltest", "testenv"}

// TestImportsRunOneWay holds cmd → adapters → root → internal.
func TestImportsRunOneWay(t *testing.T) {
	out, err := exec.Command(testenv.Program(t, "go"), "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	// adapter returns the top folder of one of the module's public packages.
	adapter := func(path string) string {
		rest, ok := strings.CutPrefix(path, module+"/")
		if top, _, _ := strings.Cut(rest, "/"); ok && top != "internal" {
			return top
		}
		return ""
	}
	used := map[string]bool{}
	for line := range strings.Lines(string(out)) {
		deps := strings.Fields(line)
		pkg, from := deps[0], adapter(deps[0])
		for _, dep := range deps[1:] {
			to, edge := adapter(dep), from+" -> "+adapter(dep)
			outside := strings.Contains(strings.Split(dep, "/")[0], ".") && !strings.HasPrefix(dep, module)
			switch {
			case pkg == module && (to != "" || outside && !strings.HasPrefix(dep, "github.com/google/jsonschema-go/") || dep == "net/http"):
				t.Errorf("the root package depends on %s", dep)
			case from == "cmd" && slices.Contains(forTests, strings.TrimPrefix(dep, module+"/internal/")):
				t.Errorf("the binary links %s, which is for tests", dep)
			case from == "" || from == "cmd" || from == "examples" || to == "" || to == from || to == "sandbox":
			case betweenAdapters[edge] == "":
				t.Errorf("%s depends on %s: list %q with its reason, or undo it", pkg, dep, edge)
			default:
				used[edge] = true
			}
		}
	}
	for edge := range betweenAdapters {
		if !used[edge] {
			t.Errorf("%q is listed, and no longer so", edge)
		}
	}
}
