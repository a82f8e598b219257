package cli

import (
	"context"
	"errors"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/skill"
)

func skillsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "skills",
		Short: "List, check, install, pack and run skills",
		Long: `List, check, install, pack and run skills. Of two with one name the first counts:
--skills, SKILLS_HOME, the workspace's .belay/skills, .agents/skills and
.claude/skills, those installed with --user, the same three folders in your home,
then a service and indexes.`,
	}
	cmd.AddCommand(skillsListCommand(), skillsShowCommand(), skillsValidateCommand(), skillsRunCommand(),
		skillsInstallCommand(), skillsRemoveCommand(), skillsPackCommand())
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
	set, _, err := findSkills(ctx, s, k)
	return set, err
}

func skillsListCommand() *cobra.Command {
	var o options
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
	showProblems(set.Problems())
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
			term.New(os.Stderr).Line(term.Dim, "belay: skills: %s: loaded, but %s", s.Path, warning)
		}
		listed = append(listed, skill.Skill{Name: s.Name, Description: s.Description, Path: s.Path})
		rows = append(rows, []string{s.Name, clip.Line(s.Description, 100)})
	}
	switch {
	case o.json:
		return printJSON(listed)
	case len(skills) > 0:
		return printTable(rows)
	case match != "":
		term.New(os.Stderr).Line(term.Plain, "No skill matches.")
	default:
		term.New(os.Stderr).Line(term.Plain, "There are no skills. Add one with belay skills install, or name a folder with --skills.")
	}
	return nil
}

func skillsShowCommand() *cobra.Command {
	var o options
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
		showProblems(set.Problems())
		return err
	}
	if s, err = s.Fetch(ctx); err != nil {
		return &exitError{exitFailed, err}
	}
	if o.json {
		return printJSON(s)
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
	err = printTable(rows)
	term.New(os.Stdout).Write(term.Plain, "\n"+s.Body).EndLine()
	return err
}

func skillsValidateCommand() *cobra.Command {
	var o options
	var strict bool
	cmd := &cobra.Command{
		Use:   "validate [PATH...]",
		Short: "Check skills against the specification",
		Long: `Check the skills at some paths, or else those that a run would have, against the
Agent Skills specification. The exit code is 1 if one cannot be loaded or has no
description, and with --strict if there is any warning.`,
		Args: arguments(0, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error { return o.validateSkills(cmd.Context(), args, strict) },
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	cmd.Flags().BoolVar(&o.json, "json", false, "print an array of {name, path, valid, errors, warnings}")
	o.addFlags(cmd, config.IsSkillKey)
	return cmd
}

type skillVerdict struct {
	Name     string   `json:"name,omitempty"`
	Path     string   `json:"path"`
	Valid    bool     `json:"valid"`
	Errors   []string `json:"errors,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// skillsAt takes each argument for a path, or failing that for a skill's name.
func (o *options) skillsAt(ctx context.Context, args []string) (skill.Set, error) {
	if len(args) == 0 {
		return o.skills(ctx)
	}
	var sets []skill.Set
	for _, arg := range args {
		set := skill.Path(arg)
		if _, err := os.Lstat(arg); err != nil {
			known, _ := o.skills(ctx)
			if s, err := known.Get(arg); err == nil {
				set = skill.Of(s)
			}
		}
		if len(set.All())+len(set.Problems()) == 0 {
			return set, &exitError{exitFailed, errors.New(arg + " holds no SKILL.md")}
		}
		sets = append(sets, set)
	}
	return skill.Join(sets...), nil
}

func (o *options) validateSkills(ctx context.Context, args []string, strict bool) error {
	set, err := o.skillsAt(ctx, args)
	if err != nil {
		return err
	}
	verdicts := []skillVerdict{}
	for _, s := range set.All() {
		verdicts = append(verdicts, skillVerdict{Name: s.Name, Path: s.Path, Valid: s.Description != "" && (!strict || s.Warnings == nil), Warnings: s.Warnings})
	}
	for _, p := range set.Problems() {
		verdicts = append(verdicts, skillVerdict{Path: p.Path, Errors: []string{p.Err.Error()}})
	}
	out := term.New(os.Stdout)
	for _, v := range verdicts {
		mark, style := "✓", term.Green
		if !v.Valid {
			mark, style, err = "✗", term.Red, &exitError{code: exitFailed}
		}
		if !o.json {
			out.Line(style, "%s %s", mark, v.Path)
			for _, text := range append(v.Errors, v.Warnings...) {
				out.Line(term.Plain, "    %s", text)
			}
		}
	}
	if o.json {
		if err := printJSON(verdicts); err != nil {
			return err
		}
	} else if len(verdicts) == 0 {
		out.Line(term.Plain, "There are no skills to check. Name one's folder.")
	}
	return err
}
