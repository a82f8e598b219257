package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tidwall/jsonc"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/textfile"
	"github.com/belay/belay/internal/text/tomlscan"
)

const (
	maxFileSize = 4 << 20
	maxServers  = 100
	// maxSettingsDepth bounds "mcp" within "mcp", since each level is parsed again.
	maxSettingsDepth = 2
)

// Load reads the enabled servers of a configuration file, in the forms that other
// products write: JSON with comments, or TOML if its name says so. Variables come
// from this process's environment, and ${workspaceFolder} is workspace.
//
// Such a file starts programs, so load only one that the user has chosen. The
// error is for a file that cannot be read at all. A fault in one server's entry
// fails that server alone, and [Client.Status] reports it.
func Load(path, workspace string) ([]Server, error) {
	data, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	v := &variables{}
	if v.workspace, err = filepath.Abs(workspace); err == nil {
		v.folder, err = filepath.Abs(filepath.Dir(path))
	}
	if err == nil && strings.EqualFold(filepath.Ext(path), ".toml") {
		data, err = fromTOML(data)
	}
	var servers []Server
	if err == nil {
		servers, err = parse(data, v)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return servers, nil
}

func fromTOML(data []byte) ([]byte, error) {
	if err := tomlscan.Check(data, func([]string) error { return nil }); err != nil {
		return nil, err
	}
	var document map[string]any
	err := toml.Unmarshal(data, &document)
	if e, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := e.Position()
		return nil, fmt.Errorf("line %d is not valid TOML", line) // the message may quote a secret
	} else if err != nil {
		return nil, err
	}
	return json.Marshal(document)
}

// An object is a JSON object whose values are yet to be read.
type object map[string]json.RawMessage

func asObject(data json.RawMessage) (o object) {
	if json.Unmarshal(data, &o) != nil {
		return nil
	}
	return o
}

// fold makes serverUrl, serverURL and server_url the same key.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(key))
}

func (o object) keys() []string { return slices.Sorted(maps.Keys(o)) }

func (o object) get(folded string) json.RawMessage {
	for _, key := range o.keys() {
		if fold(key) == folded {
			return o[key]
		}
	}
	return nil
}

// isEntry reports whether o describes a server, and so is no list of them.
func (o object) isEntry() bool {
	for _, key := range []string{"command", "url", "serverurl", "httpurl", "transport"} {
		if o.get(key) != nil {
			return true
		}
	}
	return false
}

func parse(data []byte, v *variables) (servers []Server, err error) {
	top, err := decode(data)
	if err != nil {
		return nil, err
	}
	entries := object{}
	found, err := gather(top, entries, v, maxSettingsDepth)
	switch {
	case err != nil:
		return nil, err
	case !found && top.isEntry():
		return nil, errors.New(`its server has no name: wrap it, as in {"mcpServers": {"NAME": ...}}`)
	case !found && len(top) > 0 && !slices.ContainsFunc(top.keys(), func(name string) bool { return asObject(top[name]).isEntry() }):
		return nil, fmt.Errorf(`it has no servers, only %s: put them under "mcpServers"`, clip.Line(strings.Join(top.keys(), ", "), 200))
	case !found:
		entries = top
		maps.DeleteFunc(entries, func(name string, _ json.RawMessage) bool { return name == "$schema" || name == "inputs" })
	}
	if len(entries) > maxServers {
		return nil, fmt.Errorf("it has %d servers, and the limit is %d", len(entries), maxServers)
	}
	for _, name := range entries.keys() {
		if server, enabled := readEntry(name, entries[name], v); enabled {
			servers = append(servers, server)
		}
	}
	return servers, nil
}

func decode(data []byte) (top object, err error) {
	// A guide's code fence may have been pasted too. Each line stays where it was.
	if fenced, ok := bytes.CutPrefix(bytes.TrimRight(data, "` \t\r\n"), []byte("```")); ok {
		data = bytes.TrimLeft(fenced, "jsoncJSONC5")
	}
	data = jsonc.ToJSON(data)
	switch text := bytes.TrimSpace(data); {
	case len(text) == 0:
		return nil, nil
	case text[0] == '"': // pasted from a guide, without the outer braces
		data = jsonc.ToJSON(slices.Concat([]byte("{"), data, []byte("}")))
	}
	err = json.Unmarshal(data, &top)
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, jsonx.Explain(data, err)
	} else if err != nil {
		return nil, errors.New(`it must hold one object, as in {"mcpServers": {...}}`)
	}
	return top, nil
}

// gather adds the servers under each of the keys where products keep them.
func gather(o, entries object, v *variables, depth int) (found bool, err error) {
	besideServers := o.get("mcpservers") != nil
	v.addInputs(o.get("inputs"))
	for _, key := range o.keys() {
		inner := asObject(o[key])
		switch folded := fold(key); {
		case !slices.Contains([]string{"mcpservers", "servers", "mcp", "contextservers", "mcp.servers", "amp.mcpservers"}, folded):
			continue
		case inner.isEntry() && asObject(inner.get("command")) == nil && asObject(inner.get("url")) == nil:
			continue // a server of that name
		case folded == "mcp" && depth > 0 && (besideServers || inner.get("servers") != nil):
			// An editor's whole settings, or options that stand beside the servers.
			_, err = gather(inner, entries, v, depth-1)
		default:
			err = entries.add(key, o[key])
		}
		found = true
		if err != nil {
			return true, err
		}
	}
	return found, nil
}

// add takes servers by name, or a list of servers that each have one.
func (o object) add(key string, data json.RawMessage) error {
	var named object
	var list []json.RawMessage
	if json.Unmarshal(data, &named) != nil && json.Unmarshal(data, &list) != nil {
		return fmt.Errorf("%q must be an object with a server under each name", key)
	}
	maps.Copy(o, named)
	for i, entry := range list {
		var name string
		if json.Unmarshal(asObject(entry).get("name"), &name) != nil {
			return fmt.Errorf(`server %d of %q has no "name"`, i+1, key)
		}
		o[name] = entry
	}
	return nil
}
