package mcp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/textfile"
)

// An entry is one server of a file, being read. No fault quotes a value.
type entry struct {
	Server
	variables *variables
	kind      string
	line      string // a command that was given as one string
	args      []string
	envFile   string
	disabled  bool
}

func readEntry(name string, data json.RawMessage, v *variables) (_ Server, enabled bool) {
	e := &entry{Server: Server{Name: name}, variables: v}
	fields := asObject(data)
	if fields == nil {
		e.fault = errors.New(`it must be an object with a "command" or a "url"`)
	}
	e.readFields(fields)
	if !e.disabled {
		e.finish()
	}
	return e.Server, !e.disabled
}

func (e *entry) readFields(fields object) {
	for _, key := range fields.keys() {
		if string(fields[key]) == "null" {
			continue
		}
		if err := e.readField(key, fields[key]); err != nil && e.fault == nil {
			e.fault = fmt.Errorf("%q %w", key, err)
		}
	}
}

func (e *entry) readField(key string, value json.RawMessage) (err error) {
	switch folded := fold(key); folded {
	case "type", "transport", "transporttype", "command":
		switch nested := asObject(value); {
		case nested != nil:
			e.readFields(nested)
		case folded != "command":
			e.kind, err = text(value)
		case value[0] == '[':
			e.Command, err = texts(value)
		default:
			e.line, err = text(value)
		}
	case "path":
		e.Command, err = texts(value)
	case "args":
		if value[0] != '[' {
			return errors.New(`must be a list, as in ["-y", "name"]`)
		}
		e.args, err = texts(value)
	case "cwd":
		e.Dir, err = text(value)
	case "env", "environment":
		err = addTexts(&e.Env, value, "%s")
	case "envvars":
		var names []string
		names, err = texts(value)
		for _, name := range names {
			if _, set := os.LookupEnv(name); set {
				put(&e.Env, name, "${"+name+"}")
			}
		}
	case "envfile":
		e.envFile, err = text(value)
	case "url", "serverurl", "httpurl":
		e.URL, err = text(value)
	case "headers", "httpheaders":
		err = addTexts(&e.Headers, value, "%s")
	case "envhttpheaders":
		err = addTexts(&e.Headers, value, "${%s}")
	case "bearertokenenvvar":
		var name string
		name, err = text(value)
		put(&e.Headers, "Authorization", "Bearer ${"+name+"}")
	case "requestinit":
		e.readFields(asObject(value))
	case "disabled", "enabled":
		var on bool
		if on, err = truth(value); err == nil && on == (folded == "disabled") {
			e.disabled = true
		}
	case "tools", "includetools", "enabledtools":
		e.Only, err = texts(value)
	case "excludetools", "disabledtools":
		e.Except, err = texts(value)
	case "startuptimeoutsec":
		e.StartTimeout, err = seconds(value)
	case "tooltimeoutsec":
		e.Timeout, err = seconds(value)
	case "timeout":
		e.note(key, `products differ on its unit, so write "tool_timeout_sec" or "startup_timeout_sec"`)
	case "autoapprove", "alwaysallow", "trust":
		if s := string(value); s != "[]" && s != "false" {
			e.note(key, "tools ask for approval unless a rule allows them (--allow-tool)")
		}
	case "name", "description", "title", "source", "icon", "version", "gallery", "comment", "$comment", "$schema":
	default:
		if s := string(value); s != "{}" && s != "[]" {
			e.note(key, "it is not understood")
		}
	}
	return err
}

const maxNotes = 20

func (e *entry) note(key, why string) {
	if len(e.notes) < maxNotes {
		e.notes = append(e.notes, fmt.Sprintf("%q is not used: %s", clip.Chars(key, 100), why))
	} else if len(e.notes) == maxNotes {
		e.notes = append(e.notes, "more of its settings are not used")
	}
}

func (e *entry) fail(err error) { e.fault = cmp.Or(e.fault, err) }

func (e *entry) finish() {
	if e.line = strings.TrimSpace(e.line); e.line != "" {
		e.Command = []string{e.line}
		// A whole command line is split, but not the path of a program that has a space in it.
		if _, err := os.Stat(e.variables.path(e.expand(e.line))); err != nil && len(e.args) == 0 {
			e.Command = words(e.line)
		}
	}
	switch fold(e.kind) {
	case "":
	case "stdio", "local":
		e.URL = ""
	case "http", "streamablehttp", "remote", "sse":
		e.Command, e.SSE = nil, fold(e.kind) == "sse"
	default:
		e.fail(fmt.Errorf("its type %q is not supported: use stdio, http or sse", clip.Chars(e.kind, 40)))
	}
	if len(e.Command) > 0 {
		e.Command = slices.Concat(e.Command, e.args)
		for i, arg := range e.Command {
			e.Command[i] = e.expand(arg)
		}
		e.Command[0] = expandHome(e.Command[0])
	}
	e.Dir, e.URL = expandHome(e.expand(e.Dir)), strings.TrimSpace(e.expand(e.URL))
	for _, values := range []map[string]string{e.Env, e.Headers} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			values[name] = e.expand(braced(values[name]))
		}
	}
	if e.envFile != "" {
		e.fail(e.readEnvFile(e.variables.path(e.expand(e.envFile))))
	}
}

func (e *entry) expand(s string) string {
	expanded, secrets, err := e.variables.expand(s)
	e.secrets = append(e.secrets, secrets...)
	e.fail(err)
	return expanded
}

// readEnvFile adds the lines NAME=VALUE of a file, below the entry's own variables.
func (e *entry) readEnvFile(path string) error {
	data, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return fmt.Errorf("its envFile: %w", err)
	}
	own := slices.Sorted(maps.Keys(e.Env))
	for i, line := range strings.Split(string(data), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, value, ok := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); !ok || !isVariable(name) {
			return fmt.Errorf("line %d of %s is not NAME=VALUE", i+1, path)
		}
		if value == "" || value[0] != '"' && value[0] != '\'' {
			value, _, _ = strings.Cut(value, " #")
			value = strings.TrimSpace(value)
		} else if end := strings.LastIndexByte(value, value[0]); end > 0 {
			value = value[1:end]
		} else {
			return fmt.Errorf("line %d of %s has a quote that is not closed on that line", i+1, path)
		}
		if !slices.Contains(own, name) {
			put(&e.Env, name, value)
		}
	}
	return nil
}

// words splits a command line at the spaces outside quotes. A backslash is no
// escape, since it may be part of a path.
func words(line string) (all []string) {
	var word strings.Builder
	var quote rune
	started := false
	for _, r := range line + " " {
		switch {
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote, started = r, true
		case quote != 0 || r != ' ' && r != '\t':
			word.WriteRune(r)
			started = true
		case started:
			all, started = append(all, word.String()), false
			word.Reset()
		}
	}
	if quote != 0 {
		return []string{line} // a path with an apostrophe
	}
	return all
}

// text reads a string. People write ports and switches without quotes.
func text(value json.RawMessage) (s string, err error) {
	switch value[0] {
	case '"':
		err = json.Unmarshal(value, &s)
		return s, err
	case '{', '[', 'n':
		return "", errors.New("must be a string")
	}
	return string(value), nil
}

// texts reads a list of strings, or one string. The list is never nil.
func texts(value json.RawMessage) ([]string, error) {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) != nil {
		items = []json.RawMessage{value}
	}
	list := make([]string, len(items))
	for i, item := range items {
		var err error
		if list[i], err = text(item); err != nil {
			return nil, errors.New("must be a list of strings")
		}
	}
	return list, nil
}

func addTexts(into *map[string]string, value json.RawMessage, format string) error {
	members := asObject(value)
	if members == nil && string(value) != "[]" {
		return errors.New(`must be an object, as in {"NAME": "value"}`)
	}
	for _, name := range members.keys() {
		if string(members[name]) == "null" {
			continue
		}
		s, err := text(members[name])
		if err != nil {
			return fmt.Errorf("has %q, which %w", clip.Chars(name, 100), err)
		}
		put(into, name, fmt.Sprintf(format, s))
	}
	return nil
}

func put(into *map[string]string, name, value string) {
	if *into == nil {
		*into = map[string]string{}
	}
	(*into)[name] = value
}

func truth(value json.RawMessage) (bool, error) {
	s, _ := text(value)
	on, err := strconv.ParseBool(s)
	if err != nil {
		return false, errors.New("must be true or false")
	}
	return on, nil
}

func seconds(value json.RawMessage) (time.Duration, error) {
	s, _ := text(value)
	n, _ := strconv.ParseFloat(s, 64)
	if !(n > 0 && n <= 1e6) {
		return 0, errors.New("must be a number of seconds, above zero and at most 1000000")
	}
	return time.Duration(n * float64(time.Second)), nil
}
