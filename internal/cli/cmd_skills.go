package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/skill"
)

func skillsCommand(p process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "skills",
		Short: "List, check, install, pack and run skills",
		Long: `List, check, install, pack and run skills. Of two with one name the first counts:
--skills, SKILLS_HOME, the workspace's .belay/skills, .agents/skills and
.claude/skills, those installed with --user, the same three folders in your home,
then a service and indexes.`,
	}
	cmd.AddCommand(skillsListCommand(p), skillsShowCommand(p), skillsValidateCommand(p), skillsRunCommand(p),
		skillsInstallCommand(p), skillsRemoveCommand(p), skillsPackCommand(p))
	return cmd
}

// skills returns the skills that a run with these flags would have.
func (o *options) skills(ctx context.Context) (skill.Set, error) {
	s, err := o.load()
	if err != nil {
		return skill.Set{}, err
	}
	k, err := s.SkillSources()
	if err != nil {
		return skill.Set{}, err
	}
	set, _, err := o.findSkills(ctx, s, k)
	return set, err
}

func skillsListCommand(p process) *cobra.Command {
	o := options{process: p}
	var match string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the skills that a run would have",
		Args:  arguments(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.listSkills(cmd.Context(), match) },
	}
	cmd.Flags().BoolVar(&o.json, "json", false, "print an array of {name, description, path}")
	cmd.Flags().StringVar(&match, "match", "", "only those that a `PROMPT` calls for, best first")
	o.addFlags(cmd, config.IsSkillKey)
	return cmd
}

func (o *options) listSkills(ctx context.Context, match string) error {
	set, err := o.skills(ctx)
	if err != nil {
		return err
	}
	o.showProblems(set.Problems())
	skills := set.All()
	if match != "" {
		skills = nil
		for _, m := range set.Match(match) {
			s, _ := set.Get(m.Name)
			skills = append(skills, s)
		}
	}
	listed, rows := []skill.Skill{}, [][]string{{"NAME", "DESCRIPTION"}}
	for _, s := range skills {
		for _, warning := range s.Warnings {
			o.note(term.Dim, "belay: skills: %s: loaded, but %s", s.Path, warning)
		}
		listed = append(listed, skill.Skill{Name: s.Name, Description: s.Description, Path: s.Path})
		rows = append(rows, []string{s.Name, clip.Line(s.Description, 100)})
	}
	switch {
	case o.json:
		return o.printJSON(listed)
	case len(skills) > 0:
		return o.printTable(rows)
	case match != "":
		o.note(term.Plain, "No skill matches.")
	default:
		o.note(term.Plain, "There are no skills. Add one with belay skills install, or name a folder with --skills.")
	}
	return nil
}

func skillsShowCommand(p process) *cobra.Command {
	o := options{process: p}
	cmd := &cobra.Command{
		Use:   "show NAME",
		Short: "Show a skill's facts and instructions",
		Args:  arguments(1, 1),
		RunE:  func(cmd *cobra.Command, args []string) error { return o.showSkill(cmd.Context(), args[0]) },
	}
	cmd.Flags().BoolVar(&o.json, "json", false, "print one JSON object")
	o.addFlags(cmd, config.IsSkillKey)
	return cmd
}

func (o *options) showSkill(ctx context.Context, name string) error {
	set, err := o.skills(ctx)
	if err != nil {
		return err
	}
	s, err := set.Get(name)
	if err != nil {
		o.showProblems(set.Problems())
		return err
	}
	if s, err = s.Fetch(ctx); err != nil {
		return &exitError{exitFailed, err}
	}
	if o.json {
		return o.printJSON(s)
	}
	var rows [][]string
	row := func(label string, values ...string) {
		if text := strings.Join(values, ", "); text != "" {
			rows = append(rows, []string{label, clip.Line(text, 2000)})
		}
	}
	row("name", s.Name)
	row("description", s.Description)
	row("path", s.Path)
	row("version", s.Version)
	row("hash", s.Hash)
	row("aliases", s.Aliases...)
	row("tags", s.Tags...)
	row("allowed-tools (ignored)", s.AllowedTools...)
	for _, warning := range s.Warnings {
		row("warning", warning)
	}
	err = o.printTable(rows)
	term.New(o.stdout).Write(term.Plain, "\n"+s.Body).EndLine()
	return err
}
