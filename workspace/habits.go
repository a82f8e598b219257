package workspace

// Models are trained on the tools of Claude Code and Codex, and fall back on their
// arguments. This file converts those that mean the same here.

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/belay/belay/internal/jsonx"
)

// A habit gives the argument that another product's stands for. A nil value drops it,
// and the name "" leaves it for the schema to refuse.
type habit func(value []byte) (string, []byte)

// A dialect has a tool's habits, by the names of their arguments.
type dialect map[string]habit

var replacementHabits = dialect{"old_string": named("old_text"), "new_string": named("new_text")}

var habits = map[string]dialect{
	"read":        {"file_path": named("path"), "dir_path": named("path")},
	"write":       {"file_path": named("path")},
	"edit":        {"file_path": named("path"), "old_string": named("old_text"), "new_string": named("new_text"), "edits": eachReplacement},
	"apply_patch": {"patch": named("input")},
	"grep": {
		"include": named("glob"), "type": fileType, "-i": named("ignore_case"), "-n": ignored, "head_limit": named("limit"), "output_mode": outputMode,
		"-A": named("context"), "-B": named("context"), "-C": named("context"),
	},
	"shell": {
		"command": commandLine, "cmd": commandLine, "cwd": named("workdir"), "run_in_background": named("background"),
		"timeout": timeout, "timeout_ms": milliseconds, "justification": ignored, "yield_time_ms": ignored, "max_output_tokens": ignored,
	},
}

func (d dialect) convert(args json.RawMessage) json.RawMessage {
	var widest []byte
	args = jsonx.Rewrite(args, func(name string, value []byte) (string, []byte) {
		if name == "description" || string(value) == "null" {
			return ignored(value)
		}
		if convert := d[name]; convert != nil {
			if proper, converted := convert(value); proper != "" {
				name, value = proper, converted
			}
		}
		if name == "context" && (widest == nil || number(value) > number(widest)) {
			widest = value
		}
		return name, value
	})
	given := map[string][]byte{}
	return jsonx.Rewrite(args, func(name string, value []byte) (string, []byte) {
		if name == "context" { // which covers both -A and -B
			value = widest
		}
		if bytes.Equal(given[name], value) { // two values for one argument stay, and are refused
			return name, nil
		}
		given[name] = value
		return name, value
	})
}

func named(name string) habit { return func(value []byte) (string, []byte) { return name, value } }

func ignored([]byte) (string, []byte) { return "-", nil }

func eachReplacement(value []byte) (string, []byte) {
	var quoted string
	if json.Unmarshal(value, &quoted) == nil && jsonx.Valid([]byte(quoted)) {
		value = []byte(quoted)
	}
	var edits []json.RawMessage
	if json.Unmarshal(value, &edits) != nil {
		return "", nil
	}
	for i := range edits {
		edits[i] = replacementHabits.convert(edits[i])
	}
	value, _ = jsonx.Marshal(edits) // what was decoded encodes
	return "edits", value
}

func outputMode(value []byte) (string, []byte) {
	switch string(value) {
	case `"content"`:
		return ignored(value)
	case `"files_with_matches"`:
		return "files_only", []byte("true")
	}
	return "", nil
}

// fileTypes are ripgrep's commonest.
var fileTypes = map[string]string{
	`"go"`: "*.go", `"py"`: "*.{py,pyi}", `"python"`: "*.{py,pyi}", `"rust"`: "*.rs", `"java"`: "*.java",
	`"js"`: "*.{js,jsx,mjs,cjs,vue}", `"ts"`: "*.{ts,tsx,mts,cts}",
}

func fileType(value []byte) (string, []byte) {
	if glob, ok := fileTypes[string(value)]; ok {
		return "glob", jsonx.Quote(glob)
	}
	return "", nil
}

// commandLine makes a line of a list of words, and takes the script out of ["bash", "-lc", SCRIPT].
func commandLine(value []byte) (string, []byte) {
	var words []string
	if json.Unmarshal(value, &words) != nil || len(words) == 0 {
		return "command", value
	}
	if len(words) == 3 && words[0] == shellProgram() && (words[1] == "-lc" || words[1] == "-c") {
		return "command", jsonx.Quote(words[2])
	}
	for i, word := range words {
		var err error
		if words[i], err = syntax.Quote(word, syntax.LangBash); err != nil {
			return "", nil
		}
	}
	return "command", jsonx.Quote(strings.Join(words, " "))
}

func number(value []byte) float64 {
	n, _ := strconv.ParseFloat(strings.Trim(string(value), `"`), 64)
	return n
}

func milliseconds(value []byte) (string, []byte) {
	seconds, err := json.Marshal(number(value) / 1000)
	if err != nil {
		return "", nil
	}
	return "timeout_sec", seconds
}

// timeout is in milliseconds, but nobody gives a command less than a second.
func timeout(value []byte) (string, []byte) {
	if number(value) < 1000 {
		return "timeout_sec", value
	}
	return milliseconds(value)
}
