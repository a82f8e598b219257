package belay_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

const module = "github.com/belay/belay"

// A layer may import only the layers below it.
type layer int

const (
	leafLayer layer = iota
	rootLayer
	adapterLayer
	cliLayer
	programLayer
)

// exceptions lists each import against that rule, with its reason. Besides these,
// any adapter that starts processes may import sandbox.
var exceptions = map[string]string{
	"cluster -> host":            "a worker runs sessions through a host",
	"server -> host":             "it puts HTTP in front of a host",
	"server -> skill":            "it lists a tenant's skills",
	"store -> provider":          "storetest crashes a turn of the scripted model",
	"store -> internal/testing":  "storetest is itself for tests, and checks that calls and results pair up",
	"internal/narrow -> root":    "it narrows an agent's Config for a child",
	"internal/runbox -> root":    "it reads what a session has been granted, for the workspace and the browser",
	"internal/runbox -> sandbox": "it keeps one sandbox for the length of a run",
}

// part returns the folder that a package counts under, and its layer.
func part(pkg string) (string, layer) {
	if pkg == module {
		return "root", rootLayer
	}
	path := strings.Split(strings.TrimPrefix(pkg, module+"/"), "/")
	switch {
	case path[0] == "cmd", path[0] == "examples":
		return path[0], programLayer
	case path[0] != "internal":
		return path[0], adapterLayer
	case path[1] == "cli":
		return "internal/cli", cliLayer
	}
	return "internal/" + path[1], leafLayer
}

// brokenRule returns the rule that an import breaks, or "".
func brokenRule(importer, imported string) string {
	from, fromLayer := part(importer)
	to, toLayer := part(imported)
	switch {
	case from == to:
		return ""
	case to == "internal/cli" && from != "cmd":
		return "only cmd imports internal/cli"
	case to == "internal/testing":
		return "only tests import internal/testing"
	case from == "internal/testing":
		return ""
	case toLayer > fromLayer:
		return "imports run cmd -> internal/cli -> adapters -> root -> leaves"
	case toLayer == adapterLayer && fromLayer == adapterLayer && to != "sandbox":
		return "adapters do not import each other"
	}
	return ""
}

func goList(t *testing.T, format, pattern string) string {
	out, err := exec.Command(testenv.Program(t, "go"), "list", "-f", format, pattern).Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func TestImportsRunOneWay(t *testing.T) {
	used := map[string]bool{}
	for line := range strings.Lines(goList(t, `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if !strings.HasPrefix(imported, module) {
				continue
			}
			rule := brokenRule(paths[0], imported)
			if rule == "" {
				continue
			}
			from, _ := part(paths[0])
			to, _ := part(imported)
			edge := from + " -> " + to
			used[edge] = true
			if exceptions[edge] == "" {
				t.Errorf("%s imports %s, but %s: undo that, or list %q with its reason", paths[0], imported, rule, edge)
			}
		}
	}
	for edge := range exceptions {
		if !used[edge] {
			t.Errorf("no package needs the exception %q: remove it", edge)
		}
	}
}

// Every program that uses Belay links what the root package does.
func TestTheRootPackageIsLight(t *testing.T) {
	for dep := range strings.FieldsSeq(goList(t, `{{join .Deps " "}}`, ".")) {
		host, _, _ := strings.Cut(dep, "/")
		thirdParty := strings.Contains(host, ".") && !strings.HasPrefix(dep, module)
		// The standard library has no ECMAScript patterns, which JSON Schema uses.
		// Of x/text, only what decodes a UTF-16 attachment: its other packages carry large tables.
		light := regexp.MustCompile(`^github.com/dlclark/regexp2/|^golang.org/x/text/(encoding$|encoding/(unicode|internal)|internal/utf8internal|runes|transform)`)
		if dep == "net/http" || thirdParty && !light.MatchString(dep) {
			t.Errorf("the root package depends on %s", dep)
		}
	}
}
