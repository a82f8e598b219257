package mcp

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/text/textfile"
)

// variables are what the references in a file stand for.
type variables struct {
	workspace, folder string // the second holds the file
	// inputs are the defaults of the values that an editor would prompt for.
	inputs map[string]string
}

func (v *variables) addInputs(list json.RawMessage) {
	var inputs []struct {
		ID      string
		Default *string
	}
	_ = json.Unmarshal(list, &inputs) // what is missing is reported where it is used
	for _, in := range inputs {
		if in.Default != nil {
			put(&v.inputs, in.ID, *in.Default)
		}
	}
}

// reference matches ${NAME}, ${KIND:NAME}, {env:NAME} and {file:PATH}. Those with
// a dollar may have a default, which may hold references without one.
var reference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{(/|[A-Za-z_]\w*|[a-z]+:[A-Za-z_~./][^{}:]*)(:-(?:[^{}]|\{[^{}]*\})*)?\}|\{((?:env|file):[^{}\s][^{}]*)\}`)
})

// expand replaces each reference once, and returns the values that may be secret.
// All else stays as it is, be it a $ in a password or a shell's own ${1}.
func (v *variables) expand(s string) (expanded string, secrets []string, err error) {
	grown := 0
	expanded = reference().ReplaceAllStringFunc(s, func(match string) (value string) {
		parts := reference().FindStringSubmatch(match)
		name, fallback := parts[1]+parts[3], parts[2]
		if place, ok := v.place(name); ok || err != nil {
			return place
		}
		var more []string
		if value, err = v.lookUp(name); value == "" && fallback != "" {
			value, more, err = v.expand(fallback[len(":-"):])
		} else {
			more = []string{value}
		}
		if grown += len(value); grown > maxFileSize {
			err = fmt.Errorf("a value grows past the limit of %d MiB", maxFileSize>>20)
		}
		secrets = append(secrets, more...)
		return value
	})
	return expanded, secrets, err
}

// place returns the references that stand for folders, which are no secret.
func (v *variables) place(name string) (string, bool) {
	switch name {
	case "workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR":
		return v.workspace, true
	case "workspaceFolderBasename":
		return filepath.Base(v.workspace), true
	case "CLAUDE_PLUGIN_ROOT":
		return v.folder, true
	case "userHome", "HOME", "env:HOME":
		home, err := os.UserHomeDir()
		return home, err == nil
	case "pathSeparator", "/":
		return string(filepath.Separator), true
	}
	return "", false
}

func (v *variables) lookUp(ref string) (string, error) {
	kind, name, qualified := strings.Cut(ref, ":")
	if !qualified {
		kind, name = "env", ref
	}
	switch kind {
	case "env":
		if value, ok := os.LookupEnv(name); ok {
			return value, nil
		}
		return "", fmt.Errorf("it needs the environment variable %s, which is not set", name)
	case "input":
		variable := strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(ruleSafe(name)))
		if value, ok := os.LookupEnv(variable); ok {
			return value, nil
		} else if value, ok := v.inputs[name]; ok {
			return value, nil
		}
		return "", fmt.Errorf("it needs the input %q: set the environment variable %s", name, variable)
	case "file":
		if name = expandHome(name); !filepath.IsAbs(name) {
			name = filepath.Join(v.folder, name)
		}
		data, err := textfile.Read(name, maxFileSize)
		return strings.TrimSpace(string(data)), err
	}
	return "", fmt.Errorf("only an editor knows ${%s}: use ${NAME} and an environment variable", ref)
}

// braced makes a reference of a value that is just $NAME, or a scheme and $NAME,
// provided that the name is in capitals and is set.
func braced(value string) string {
	before, name, _ := strings.Cut(value, "$")
	if _, set := os.LookupEnv(name); set && isVariable(name) && name == strings.ToUpper(name) && (before == "" || before == "Bearer ") {
		return before + "${" + name + "}"
	}
	return value
}

func isVariable(name string) bool {
	return name != "" && ruleSafe(name) == name && !strings.ContainsAny(name, "-.")
}

// path starts a relative path at the workspace.
func (v *variables) path(path string) string {
	if path = expandHome(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(v.workspace, path)
}

func expandHome(path string) string {
	home, _ := os.UserHomeDir()
	return fspath.ExpandHome(home, path)
}
