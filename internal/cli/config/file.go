package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/internal/text/textfile"
	"github.com/belay/belay/internal/text/tomlscan"
	"github.com/belay/belay/policy"
)

const (
	projectFile = "belay.toml"
	maxFileSize = 1 << 20
)

// tables are the parts of a config file that no flag has.
type tables struct {
	Policy    *policy.Rules              `toml:"policy"`
	Providers map[string]providerSection `toml:"providers"`
	Models    map[string]modelSection    `toml:"models"`
	Agents    map[string]AgentSection    `toml:"agents"`
}

// readFiles returns the user's config and then the project's, where they exist.
func (s *Settings) readFiles(named string) ([]layer, error) {
	var layers []layer
	path := cmp.Or(named, s.Home.Config)
	data, err := textfile.Read(path, maxFileSize)
	if err == nil {
		l, err := s.addFile(path, data, false)
		if err != nil {
			return nil, err
		}
		layers, s.ConfigSum = append(layers, l), hash(data)
	} else if named != "" || !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("config: %w", err)
	}

	project, data, err := readProjectFile(s.Workspace, projectFile, maxFileSize)
	if errors.Is(err, fs.ErrNotExist) || err == nil && sameFile(project, path) {
		return layers, nil
	} else if err != nil {
		return nil, err
	}
	s.Trusted = s.Home.trusts(project, data)
	l, err := s.addFile(project, data, !s.Trusted)
	return append(layers, l), err
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// readProjectFile reads a text file at the top of a workspace, whatever the case
// of its name. The workspace may be a stranger's, so the file cannot be a link
// to something outside it, nor a pipe that never ends.
func readProjectFile(workspace, name string, limit int) (path string, data []byte, err error) {
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return "", nil, err
	}
	defer root.Close()
	if _, err := root.Lstat(name); err != nil {
		entries, _ := fs.ReadDir(root.FS(), ".")
		if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), name) }); i >= 0 {
			name = entries[i].Name()
		}
	}
	path = filepath.Join(workspace, name)
	info, err := root.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return path, nil, err
	} else if err != nil || !info.Mode().IsRegular() {
		return path, nil, fmt.Errorf("%s is not a regular file inside the workspace", path)
	}
	f, err := root.Open(name)
	if err != nil {
		return path, nil, err
	}
	defer f.Close()
	data, err = textfile.ReadFrom(f, path, limit)
	return path, data, err
}

func (s *Settings) addFile(path string, data []byte, untrusted bool) (layer, error) {
	values, t, err := parseFile(data)
	if err != nil {
		return layer{}, fmt.Errorf("%s: %w", path, err)
	}
	if untrusted {
		s.untrusted = t.Policy
		var ignored []string
		if t.Providers != nil {
			ignored = append(ignored, "[providers]")
		}
		if t.Models != nil {
			ignored = append(ignored, "[models]")
		}
		s.ignore(path, ignored...)
	} else {
		s.user.merge(t)
	}
	s.addAgents(path, t.Agents, untrusted)
	return layer{source: path, values: values, untrusted: untrusted, shared: true}, nil
}

// merge lets each section of a later file replace the one of the same name.
func (t *tables) merge(later tables) {
	if t.Providers == nil {
		t.Providers, t.Models = map[string]providerSection{}, map[string]modelSection{}
	}
	for name, section := range later.Providers {
		t.Providers[strings.ToLower(name)] = section
	}
	for name, section := range later.Models {
		t.Models[modelKey(name)] = section
	}
	if later.Policy != nil {
		t.Policy = new(mergeRules(*cmp.Or(t.Policy, &policy.Rules{}), *later.Policy))
	}
}

func parseFile(data []byte) ([]Value, tables, error) {
	var top map[string]any
	var t tables
	if err := tomlscan.Check(data, checkKey); err != nil {
		return nil, t, err
	}
	if err := cmp.Or(toml.Unmarshal(data, &top), toml.Unmarshal(data, &t)); err != nil {
		return nil, t, withLine(err)
	}

	var values []Value
	for _, name := range slices.Sorted(maps.Keys(top)) {
		key := lookup(flagName(name))
		if key == nil {
			continue
		}
		items, isList := top[name].([]any)
		if !isList || !key.Repeatable {
			items = []any{top[name]}
		}
		for _, item := range items {
			switch item.(type) {
			case string, int64, float64, bool:
				values = append(values, Value{key.Name, fmt.Sprint(item)})
			default:
				return nil, t, fmt.Errorf("%s takes a plain value: %s = %q", name, key.FileKey(), cmp.Or(key.Arg, "true"))
			}
		}
	}
	return values, t, nil
}

func flagName(fileKey string) string { return strings.ReplaceAll(strings.ToLower(fileKey), "_", "-") }

// checkKey refuses a key that is neither a flag's nor one of the tables'.
func checkKey(key []string) error {
	if lookup(flagName(key[0])) != nil {
		return nil
	}
	for i, part := range key {
		known := keysOf(reflect.TypeFor[tables](), key[:i]) // none where the names are the user's own
		if known != nil && !slices.Contains(known, strings.ToLower(part)) {
			return errors.New(unknownKey(key))
		}
	}
	return nil
}

func unknownKey(key []string) string {
	name, last := clip.Line(strings.Join(key, "."), 200), key[len(key)-1]
	if len(key) > 1 && lookup(flagName(last)) != nil {
		return fmt.Sprintf("%s is not a setting: move %s above the first [table]", name, last)
	}
	var known []string
	if len(key) == 1 {
		for _, k := range Keys() {
			known = append(known, k.FileKey())
		}
	}
	known = append(known, keysOf(reflect.TypeFor[tables](), key[:len(key)-1])...)
	near := suggest.Nearest(last, known)
	switch {
	case last == "key" || strings.HasSuffix(flagName(last), "api-key"):
		return name + " is not a setting: a key is never written in a file. Export the provider's variable, such as ANTHROPIC_API_KEY, or use key_env or key_command"
	case near != "":
		return fmt.Sprintf("%s is not a setting: did you mean %s?", name, near)
	case len(key) > 1 && known != nil:
		return fmt.Sprintf("%s is not a setting: that table takes %s", name, strings.Join(known, ", "))
	}
	return name + " is not a setting: see belay run --help"
}

// keysOf returns the keys of the table at a path below t.
func keysOf(t reflect.Type, path []string) (keys []string) {
	switch {
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice:
		return keysOf(t.Elem(), path)
	case t.Kind() == reflect.Map && len(path) > 0:
		return keysOf(t.Elem(), path[1:])
	case t.Kind() != reflect.Struct:
		return nil
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
		if len(path) > 0 && strings.EqualFold(name, path[0]) {
			return keysOf(field.Type, path[1:])
		} else if len(path) == 0 && name != "" && name != "-" {
			keys = append(keys, name)
		}
	}
	return keys
}

// withLine gives an error its line number, but not the line's text, which may be secret.
func withLine(err error) error {
	if e, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := e.Position()
		problem := strings.TrimPrefix(e.Error(), "toml: ")
		if strings.HasSuffix(problem, "at start of value") {
			problem += `: text needs quotes, as in model = "ollama/qwen3"`
		}
		return fmt.Errorf("line %d: %s", line, problem)
	}
	return errors.New(strings.TrimPrefix(err.Error(), "toml: "))
}
