// Package config works out the binary's settings from its flags, the
// environment, the project's belay.toml and the user's config, in that order of
// precedence. One table, in keys.go, defines all three spellings of each.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/policy"
	"github.com/belay/belay/sandbox"
)

// Settings are those in force.
type Settings struct {
	Home      Home
	Workspace string

	Model           string
	BaseURL         string
	Fallbacks       []string
	ContextWindow   int
	Temperature     *float64
	MaxOutputTokens int
	Effort          string
	WebSearch       bool

	Instructions []string
	MaxRounds    int
	MaxAttempts  int
	MaxMessages  int
	RetryOn      []string
	Budget       belay.Budget

	Approve         Approve
	ApprovalTimeout time.Duration
	Rules           policy.Rules // from the flags that name tools
	Preset          string
	RequireOutputs  bool
	// FixedAccess leaves out the tool request_access.
	FixedAccess bool
	publish     []string
	NoSnapshots bool

	Sandbox           sandbox.Config
	AskRead, AskWrite []string

	Skills   Skills
	MCP      MCP
	Features Features

	// ConfigSum is the hash of the user's config, which may lie where a model can write.
	ConfigSum string
	// Trusted reports that the user has trusted the workspace's belay.toml.
	Trusted bool
	// Servers are the base URLs that flags have given in this session, by provider.
	Servers map[string]string
	// Warnings name what an untrusted project asked for and did not get.
	Warnings []string

	// project is set where the workspace is the last of branches, each of the one before.
	project  string
	branches []*checkpoint.Branch

	env       Env
	tenants   string
	sources   map[string][]string
	typed     map[string]bool   // the settings that a flag or the environment gives
	servers   map[string]string // every base URL, by the provider that it was given for
	urlPrefix string            // the provider that BaseURL was set together with, if any
	urlPinned bool              // a flag or the environment sets BaseURL
	user      tables            // of the user's config, and of a trusted project's
	untrusted *policy.Rules
}

// A Value is a setting as it was typed, under its flag's name.
type Value struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// A Request says where settings come from.
type Request struct {
	Env       Env
	Workspace string
	// Config replaces the user's config file.
	Config string
	Flags  []Value
	// Remembered are the flags of the turn that is being resumed. They rank just
	// below Flags.
	Remembered []Value
	// Servers are the [Settings.Servers] of the session so far.
	Servers map[string]string
	// ConfigSum, if set, is what [Settings.ConfigSum] must still be.
	ConfigSum string
	// Postgres and Tenants are a service's flags, which no file can set.
	Postgres, Tenants string
}

type layer struct {
	source    string
	values    []Value
	untrusted bool
	// shared is set where model and base-url were written down as a pair.
	shared bool
}

const firstRun = "the turn's first run"

// Load reads the settings.
func Load(req Request) (*Settings, error) {
	s := &Settings{env: req.Env, MaxRounds: 100, MaxAttempts: 5, Approve: ApproveAsk, Preset: "permissive", sources: map[string][]string{}, servers: map[string]string{}}
	var err error
	if s.Home, err = FindHome(req.Env); err != nil {
		return nil, err
	}
	s.Home.Postgres, s.tenants = cmp.Or(req.Postgres, s.Home.Postgres), cmp.Or(req.Tenants, req.Env.Get("BELAY_TENANTS"))
	if s.Workspace, err = resolveWorkspace(req.Workspace); err != nil {
		return nil, err
	}
	files, err := s.readFiles(req.Config)
	if err != nil {
		return nil, err
	}
	if req.ConfigSum != "" && req.ConfigSum != s.ConfigSum {
		return nil, fmt.Errorf("%s has changed since the turn began: read it, and then give it again with --config", req.Config)
	}
	for _, v := range req.Remembered {
		if v.withheld() && !Overridden(v, req.Flags) {
			return nil, fmt.Errorf("this turn's --%s %s may hold a secret, so it was not stored: give it again", v.Name, v.Text)
		}
	}
	layers := slices.Concat(files, []layer{
		{source: "environment", values: environment(req.Env)},
		{source: firstRun, values: slices.DeleteFunc(slices.Clone(req.Remembered), func(v Value) bool { return v.withheld() || v.Name == "base-url" })},
		{source: "flag", values: req.Flags},
	})
	s.typed = map[string]bool{}
	s.urlPinned = len(req.Servers) > 0 || layer{values: req.Remembered}.text("base-url") != ""
	for _, l := range layers[len(files):] {
		for _, v := range l.values {
			s.typed[v.Name] = true
		}
		s.urlPinned = s.urlPinned || l.text("base-url") != ""
	}
	for _, l := range layers {
		if err := s.apply(l); err != nil {
			return nil, err
		}
	}
	s.chooseServers(req)
	s.finish()
	return s, s.protect(req.Config, s.Home.Config)
}

func (l layer) text(name string) (text string) {
	for _, v := range l.values {
		if v.Name == name {
			text = v.Text
		}
	}
	return text
}

func (s *Settings) apply(l layer) error {
	var ignored []string
	seen := map[string]bool{}
	// A source that allows a tool overrides the earlier sources that ask about it.
	allowed := func(tool string) bool { return !l.untrusted && slices.Contains(l.values, Value{"allow-tool", tool}) }
	s.Rules.AskTools = slices.DeleteFunc(s.Rules.AskTools, allowed)
	for _, v := range l.values {
		key := lookup(v.Name)
		if key == nil {
			continue // a flag that a later release stored
		}
		if l.source == "flag" && v.withheld() { // pasted from a stopped run's advice
			return fmt.Errorf("--%s %s: the value was not stored, so put it in place of the %s", v.Name, key.hide(v.Text), redacted)
		}
		taken, err := key.set(s, v.Text, change{untrusted: l.untrusted, first: !seen[v.Name]})
		if err != nil {
			return fmt.Errorf("%s: %w", key.spelling(l.source), err)
		}
		switch {
		case seen[v.Name]:
		case !taken:
			ignored = append(ignored, key.FileKey())
		case key.accumulates:
			s.sources[v.Name] = append(s.sources[v.Name], key.spelling(l.source))
		default:
			s.sources[v.Name] = []string{key.spelling(l.source)}
		}
		seen[v.Name] = true
		if taken && v.Name == "base-url" {
			s.noteServer(l)
		}
	}
	s.ignore(l.source, ignored...)
	return nil
}

func (s *Settings) ignore(path string, keys ...string) {
	if len(keys) > 0 {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s is not trusted, so it can only narrow. Ignored: %s. Read it, then run: belay trust",
			path, strings.Join(keys, ", ")))
	}
}

func (s *Settings) finish() {
	s.Sandbox.NameFlags = true
	s.Sandbox.Workspace = s.Workspace
	s.Sandbox.Cache = s.Home.Cache(s.Workspace)
	s.Sandbox.Hide = append(s.Sandbox.Hide, s.Home.Dir)
	s.finishMCP()
	s.warnOfUnusedKeys()
	s.warnOfMisspeltVariables()
}

// protect keeps tools from writing the config files, which are trusted.
func (s *Settings) protect(named, usual string) error {
	writable := []string{s.Workspace}
	for _, path := range slices.Concat(s.Sandbox.Write, s.AskWrite) {
		if rest, ok := strings.CutPrefix(path, "~"); ok {
			home, _ := os.UserHomeDir()
			path = home + rest
		}
		resolved, _ := fspath.Resolve(s.Workspace, path)
		writable = append(writable, resolved)
	}
	cwd, _ := os.Getwd()
	if path, err := fspath.Resolve(cwd, named); err == nil && named != "" {
		s.Sandbox.ReadOnly = append(s.Sandbox.ReadOnly, path)
	}
	// The whole folder, made now if need be, since the file may not exist yet.
	switch dir, err := fspath.Resolve(cwd, filepath.Dir(usual)); {
	case err != nil || filepath.Dir(usual) == s.Home.Dir:
	case fspath.WithinAny(writable, dir):
		s.Sandbox.Hide = append(s.Sandbox.Hide, dir)
		return os.MkdirAll(dir, 0o700)
	default: // a session may yet be granted what holds it
		s.Sandbox.ReadOnly = append(s.Sandbox.ReadOnly, dir)
	}
	return nil
}

func environment(env Env) []Value {
	var values []Value
	for _, key := range Keys() {
		text := env.Get(key.Variable())
		if text == "" {
			continue
		}
		texts := []string{text}
		if key.Repeatable && key.Name != "instructions" {
			texts = strings.Split(text, ",")
		}
		for _, text := range texts {
			values = append(values, Value{key.Name, strings.TrimSpace(text)})
		}
	}
	return values
}

func resolveWorkspace(dir string) (string, error) {
	path, err := filepath.Abs(cmp.Or(dir, "."))
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	var info os.FileInfo
	if err == nil {
		info, err = os.Stat(path)
	}
	if err == nil && !info.IsDir() {
		err = errors.New("it is not a folder")
	}
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return "", fmt.Errorf("workspace %s: %w: name a folder that exists with --workspace", cmp.Or(dir, "."), err)
	}
	return path, nil
}

// A Line is one setting in force, for people to read.
type Line struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

// Lines returns the settings that have a value, and where each came from.
func (s *Settings) Lines() []Line {
	var lines []Line
	for _, key := range Keys() {
		if value := key.show(s); value != "" {
			lines = append(lines, Line{key.Name, value, cmp.Or(strings.Join(s.sources[key.Name], ", "), "default")})
		}
	}
	return lines
}
