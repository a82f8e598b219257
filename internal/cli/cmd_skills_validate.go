package cli

import (
	"context"
	"errors"
	"math"
	"os"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/skill"
)

func skillsValidateCommand(p process) *cobra.Command {
	o := options{process: p}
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

// skillsAt reads each argument as a path, or else as a skill's name.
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
	out := term.New(o.stdout)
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
		if err := o.printJSON(verdicts); err != nil {
			return err
		}
	} else if len(verdicts) == 0 {
		out.Line(term.Plain, "There are no skills to check. Name one's folder.")
	}
	return err
}
