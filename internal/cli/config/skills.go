package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/policy"
)

// Skills say where skills come from, and how they run.
type Skills struct {
	// Dirs are in order of precedence: flags, then the environment, then config files.
	Dirs []string
	// Only narrows the skills to some names, and Activate loads some ahead of time.
	Only, Activate []string
	// Request is a file of pinned packages or of an invocation plan.
	Request string

	Service           string
	Spaces            []string
	Indexes           []string
	RequireHash       bool
	AllowHashMismatch bool

	Env        []string
	Timeout    time.Duration
	MaxOutput  int64
	OutputText int64

	// newDirs is how many of Dirs the source that is being read has given.
	newDirs int
}

// IsSkillKey reports whether a key is one of [Skills].
func IsSkillKey(key *Key) bool { return strings.Contains(key.Name, "skill") }

func skillKeys() []*Key {
	dirs := listKey(Key{Name: "skills", Arg: "DIR", Usage: "a folder of skills, or one skill, that you trust", IsPath: true, accumulates: true},
		func(s *Settings) *[]string { return &s.Skills.Dirs })
	dirs.set = func(s *Settings, text string, c change) (bool, error) {
		if strings.TrimSpace(text) == "" {
			return false, errors.New("it is empty")
		}
		if c.untrusted {
			return false, nil
		}
		if c.first {
			s.Skills.newDirs = 0
		}
		s.Skills.Dirs = slices.Insert(s.Skills.Dirs, s.Skills.newDirs, text)
		s.Skills.newDirs++
		return true, nil
	}
	return []*Key{
		dirs,
		replaceKey(Key{Name: "only-skill", Arg: "NAME", Usage: "offer only the skills that are named so"},
			func(s *Settings) *[]string { return &s.Skills.Only }, parseText),
		appendKey(Key{Name: "activate-skill", Arg: "NAME", Usage: "a skill to load ahead of time"},
			func(s *Settings) *[]string { return &s.Skills.Activate }, widens),
		scalarKey(Key{Name: "skill-request", Arg: "FILE", Usage: "pinned packages, or a plan of those that may run", IsPath: true},
			func(s *Settings) *string { return &s.Skills.Request }, parseText, nil),
		scalarKey(Key{Name: "skill-service", Arg: "URL", Usage: "a skill service; its token is in BELAY_SKILL_SERVICE_TOKEN", hide: hideCredentials},
			func(s *Settings) *string { return &s.Skills.Service }, parseText, nil),
		appendKey(Key{Name: "skill-space", Arg: "ID", Usage: "a space of the service, or public (default: all of yours)"},
			func(s *Settings) *[]string { return &s.Skills.Spaces }, widens),
		appendKey(Key{Name: "skill-index", Arg: "URL", Usage: "a site with a well-known index of skills", hide: hideCredentials},
			func(s *Settings) *[]string { return &s.Skills.Indexes }, widens),
		scalarKey(Key{Name: "skill-require-hash", Usage: "refuse a package that is listed without a hash"},
			func(s *Settings) *bool { return &s.Skills.RequireHash }, parseSwitch, stricter(false, true)),
		scalarKey(Key{Name: "skill-allow-hash-mismatch", Usage: "use a package whose hash is wrong, with a warning"},
			func(s *Settings) *bool { return &s.Skills.AllowHashMismatch }, parseSwitch, stricter(true, false)),
		appendKey(Key{Name: "skill-env", Arg: "NAME[=VALUE]", Usage: "a variable that skills' workflows get", hide: hideValue},
			func(s *Settings) *[]string { return &s.Skills.Env }, widens),
		scalarKey(Key{Name: "skill-timeout", Arg: "DURATION", Usage: "a workflow's deadline (default 900s)"},
			func(s *Settings) *time.Duration { return &s.Skills.Timeout }, ParseDuration, lowerThanSet),
		scalarKey(Key{Name: "skill-max-output", Arg: "SIZE", Usage: "what a workflow may print before it is killed (default 64MiB)"},
			func(s *Settings) *int64 { return &s.Skills.MaxOutput }, ParseSize, lowerThanSet),
		scalarKey(Key{Name: "skill-output-text", Arg: "SIZE", Usage: "how much of a workflow's text files is returned (default 64KiB, at most 1MiB)"},
			func(s *Settings) *int64 { return &s.Skills.OutputText }, ParseSize, lowerThanSet),
	}
}

// SkillSources are the [Skills] with their paths made absolute, and with what the
// variables of other runtimes add where Belay's own settings say nothing.
type SkillSources struct {
	Skills
	// Optional are folders that need not exist: those of variables, which come
	// before a project's skills.
	Optional         []string
	Token, AccountID string
	// Public is set if the service's public skills are wanted: all, or those in PublicOnly.
	Public     bool
	PublicOnly string
	Project    string
}

// SkillSources reads the environment.
func (s *Settings) SkillSources() (SkillSources, error) {
	k := SkillSources{Skills: s.Skills}
	k.Dirs = nil
	for _, dir := range s.Skills.Dirs {
		k.Dirs = append(k.Dirs, s.skillPath(dir))
	}
	if k.Request != "" {
		k.Request = s.skillPath(k.Request)
	}
	for _, dir := range slices.Concat(filepath.SplitList(s.env.Get("SKILLS_HOME")), []string{s.env.Get("KSADK_LOCAL_SKILLS_DIR")}) {
		if strings.HasPrefix(dir, "~") {
			dir = s.skillPath(dir)
		}
		if dir != "" {
			k.Optional = append(k.Optional, dir)
		}
	}

	k.Service = cmp.Or(k.Service, s.ksadk("SKILL_SERVICE_URL"))
	k.Token = cmp.Or(strings.TrimSpace(s.env.Get("BELAY_SKILL_SERVICE_TOKEN")), s.ksadk("SKILL_SERVICE_TOKEN"))
	k.AccountID = cmp.Or(s.ksadk("SKILL_SERVICE_ACCOUNT_ID"), s.env.Get("KSYUN_ACCOUNT_ID"))
	spaces := strings.Join(k.Spaces, ",")
	if spaces == "" {
		spaces, k.Public = cmp.Or(s.ksadk("SKILL_SPACE_IDS"), s.env.Get("SKILL_SPACE_ID")), s.ksadk("PUBLIC_SKILL_SPACE_IDS") != ""
	}
	k.Spaces = nil
	for space := range strings.SplitSeq(spaces, ",") {
		space = strings.TrimSpace(space)
		if space == "public" {
			k.Public = true
		} else if space != "" {
			k.Spaces = append(k.Spaces, space)
		}
	}
	k.PublicOnly, k.Project = s.ksadk("PUBLIC_SKILL_ALLOWLIST"), cmp.Or(s.env.Get("BELAY_SKILL_ARTIFACT_PROJECT"), s.ksadk("SKILL_ARTIFACT_PROJECT"))
	if names := s.ksadk("SELECTED_SKILL_NAMES"); k.Only == nil && k.Request == "" && names != "" {
		k.Only = []string{names}
	}
	if s.sources["skill-allow-hash-mismatch"] == nil {
		k.AllowHashMismatch = slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(s.ksadk("SKILL_ALLOW_HASH_MISMATCH")))
	}
	var err error
	if text := s.ksadk("SKILL_RUNTIME_TIMEOUT"); k.Timeout == 0 && text != "" {
		if k.Timeout, err = ParseDuration(text); err != nil {
			return k, fmt.Errorf("KSADK_SKILL_RUNTIME_TIMEOUT: %w", err)
		}
	}
	if limit := s.longestCall(); k.Timeout == 0 && limit < 900*time.Second {
		k.Timeout = limit // or policy would block every run that names no deadline
	}
	if text := cmp.Or(s.env.Get("BELAY_SKILL_OUTPUT_TEXT_MAX_BYTES"), s.ksadk("SKILL_OUTPUT_TEXT_MAX_BYTES")); k.OutputText == 0 && text != "" {
		if k.OutputText, err = strconv.ParseInt(text, 10, 64); err != nil {
			return k, fmt.Errorf("KSADK_SKILL_OUTPUT_TEXT_MAX_BYTES: %q is not a number of bytes", text)
		}
		k.OutputText = cmp.Or(k.OutputText, -1) // ksadk means none by zero
	}
	return k, nil
}

// longestCall is the latest deadline that policy admits.
func (s *Settings) longestCall() time.Duration {
	var preset, user, project policy.Rules
	if s.Preset == "strict" {
		preset = policy.Strict()
	}
	user, project = *cmp.Or(s.user.Policy, &user), *cmp.Or(s.untrusted, &project)
	const none = math.MaxInt32
	return time.Duration(min(cmp.Or(user.MaxTimeoutSec, preset.MaxTimeoutSec, none), cmp.Or(project.MaxTimeoutSec, none), none)) * time.Second
}

func (s *Settings) ksadk(name string) string { return strings.TrimSpace(s.env.Get("KSADK_" + name)) }

func (s *Settings) skillPath(path string) string {
	home, _ := os.UserHomeDir()
	if expanded := fspath.ExpandHome(home, path); expanded != path || filepath.IsAbs(path) {
		return expanded
	}
	return filepath.Join(s.Workspace, path)
}
