package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/skill"
)

// skillListTimeout is how long a run waits for remote lists of skills before it goes on without.
const skillListTimeout = 20 * time.Second

func (a *assembly) addSkills(ctx context.Context) error {
	k, err := a.SkillSources()
	if err != nil {
		return err
	}
	set, _, err := a.findSkills(ctx, a.Settings, k)
	if err != nil {
		return err
	}
	a.showProblems(set.Problems())
	if set, err = set.Activate(ctx, k.Activate...); err != nil {
		return fmt.Errorf("--activate-skill: %w", err)
	}
	a.skills = set.Offer(skillConfig(a.Settings, k))
	if a.skills.Tools != nil {
		a.config.Instructions += "\n\n" + a.skills.Instructions
		a.config.Tools = append(a.config.Tools, a.skills.Tools...)
	}
	// Set even with no skills, since a resumed session may have loaded one from a source that is down now.
	a.skillSet, a.workspace.Opened = set, set.Folders
	return nil
}

// findSkills returns the skills of the settings, and the prompt of their request file.
func (p process) findSkills(ctx context.Context, s *config.Settings, k config.SkillSources) (set skill.Set, prompt string, err error) {
	request, err := readSkillRequest(k.Request)
	if err != nil {
		return set, "", err
	}
	cache := skillCache(s, k)
	if request.Pins == nil {
		set = skill.Join(localSkills(s, k), remoteSkills(ctx, k, cache))
	}
	if set, err = request.apply(ctx, p, set, cache); err != nil {
		return set, "", fmt.Errorf("%s: %w", k.Request, err)
	}
	if k.Only != nil {
		set = set.Only(k.Only...)
	}
	return set, request.prompt(), nil
}

// localSkills returns the skills on this machine, in order of precedence.
func localSkills(s *config.Settings, k config.SkillSources) skill.Set {
	var sets []skill.Set
	optional := func(dir string) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			sets = append(sets, skill.Path(dir))
		}
	}
	for _, dir := range k.Dirs {
		sets = append(sets, skill.Path(dir))
	}
	for _, dir := range k.Optional {
		optional(dir)
	}
	if home, _ := os.UserHomeDir(); !sameFile(home, s.Project()) {
		hidden := s.Hidden()
		open := func(found skill.Skill) bool {
			return !hidden(s.InWorkspace(found.Path)) && !hidden(s.InWorkspace(filepath.Dir(found.Path)))
		}
		sets = append(sets, skill.Project(s.Project()).Where(open))
	}
	if s.Sandbox.Guest { // the rest are the user's own
		return skill.Join(sets...)
	}
	optional(filepath.Join(s.Home.Dir, "skills"))
	return skill.Join(append(sets, skill.Home())...)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func remoteSkills(ctx context.Context, k config.SkillSources, cache skill.Cache) skill.Set {
	ctx, cancel := context.WithTimeout(ctx, skillListTimeout)
	defer cancel()
	var sets []skill.Set
	service := skill.Service{URL: k.Service, Token: k.Token, AccountID: k.AccountID, Spaces: k.Spaces}
	if k.Service != "" && (k.Spaces != nil || !k.Public) {
		sets = append(sets, service.Skills(ctx, cache))
	}
	if k.Service != "" && k.Public {
		service.Spaces, service.Public = nil, true
		public := service.Skills(ctx, cache)
		if k.PublicOnly != "" {
			public = public.Only(k.PublicOnly)
		}
		sets = append(sets, public)
	}
	for _, address := range k.Indexes {
		sets = append(sets, skill.Index(ctx, address, cache))
	}
	return skill.Join(sets...)
}

func skillCache(s *config.Settings, k config.SkillSources) skill.Cache {
	return skill.Cache{Dir: filepath.Join(s.Home.Dir, "skill-cache"), RequireHash: k.RequireHash, AllowHashMismatch: k.AllowHashMismatch}
}

func skillConfig(s *config.Settings, k config.SkillSources) skill.Config {
	// What --env passes is often a secret, and a skill must not poison the workspace's build caches.
	box := s.Sandbox
	box.Env, box.Cache = k.Env, ""
	return skill.Config{
		Workspace: s.Workspace, Inputs: slices.Concat(box.Read, box.Write), Sandbox: box, Dir: filepath.Join(s.Home.Dir, "skill-runs"),
		Timeout: k.Timeout, MaxOutput: k.MaxOutput, MaxOutputText: int(min(k.OutputText, 1<<20)), Project: k.Project,
	}
}

func (p process) showProblems(problems []skill.Problem) {
	for _, problem := range problems {
		p.warn("skills: %s", strings.ReplaceAll(problem.Error(), "\n", "; "))
	}
}
