package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/skill"
)

type installOptions struct {
	options
	source      skill.Source
	user, force bool
}

func (o *installOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.user, "user", false, "your own skills, for every workspace, in place of this workspace's")
	cmd.Flags().BoolVar(&o.force, "force", false, "even if the skill's folder has changes of its own")
	o.options.addFlags(cmd, func(key *config.Key) bool { return cmd.Name() == "install" && key.Name == "skill-require-hash" })
}

func (o *installOptions) installer() (skill.Installer, error) {
	s, err := o.load()
	if err != nil {
		return skill.Installer{}, err
	}
	// An install may start git, which inherits the environment and must not get a model's key.
	for _, name := range s.KeyVariables() {
		_ = os.Unsetenv(name)
	}
	in := skill.Installer{Dir: filepath.Join(s.Workspace, ".belay"), Cache: skillCache(s, config.SkillSources{Skills: s.Skills}), Force: o.force}
	if o.user {
		in.Dir, err = filepath.EvalSymlinks(s.Home.Dir)
	}
	return in, err
}

func skillsInstallCommand(p process) *cobra.Command {
	o := installOptions{options: options{process: p}}
	cmd := &cobra.Command{
		Use:   "install [SOURCE]",
		Short: "Install skills, or all that the lock file lists",
		Long: `Install the skills of a folder, zip, tar.gz, URL, site index or git repository
into .belay/skills, and record their hashes in .belay/skills.lock. With no source,
install exactly what that file lists. Nothing of a skill's is run.`,
		Example: `  belay skills install ./csv-profile.zip
  belay skills install https://skills.example.com --only-skill csv-profile
  belay skills install git+https://example.com/team/skills#v2
  belay skills install`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return o.install(cmd.Context(), args) },
	}
	cmd.Flags().StringArrayVar(&o.source.Only, "only-skill", nil, "the `NAME` of a skill to take from a source that has several; repeatable")
	cmd.Flags().StringVar(&o.source.Hash, "sha256", "", "the `HASH` that the file must have")
	cmd.Flags().BoolVar(&o.json, "json", false, "print an array of {name, source, hash}")
	o.addFlags(cmd)
	return cmd
}

func (o *installOptions) install(ctx context.Context, args []string) error {
	in, err := o.installer()
	if err != nil {
		return err
	}
	var installed []skill.Installed
	_, lockErr := os.Lstat(filepath.Join(in.Dir, "skills.lock"))
	switch {
	case len(args) == 1:
		var problems []skill.Problem
		o.source.Address = args[0]
		installed, problems, err = in.Install(ctx, o.source)
		o.showProblems(problems)
	case o.source.Only != nil || o.source.Hash != "":
		return errors.New("--only-skill and --sha256 need a SOURCE")
	case errors.Is(lockErr, fs.ErrNotExist):
		return fmt.Errorf("%s has no skills.lock: name a folder, an archive, a URL or a git repository to install from", in.Dir)
	default:
		installed, err = in.Restore(ctx)
	}
	out := term.New(o.stdout)
	switch {
	case o.json:
		err = errors.Join(err, o.printJSON(append([]skill.Installed{}, installed...)))
	case len(installed) == 0 && err == nil:
		out.Line(term.Plain, "Every skill of the lock file is in place.")
	default:
		for _, s := range installed {
			out.Line(term.Plain, "Installed %s in %s (%s)", s.Name, filepath.Join(in.Dir, "skills"), s.Hash)
		}
	}
	return skillFailure(ctx, err)
}

func skillFailure(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	return &exitError{exitFailed, err}
}

func skillsRemoveCommand(p process) *cobra.Command {
	o := installOptions{options: options{process: p}}
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove an installed skill",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			in, err := o.installer()
			if err != nil {
				return err
			}
			return skillFailure(cmd.Context(), in.Remove(cmd.Context(), args[0]))
		},
	}
	o.addFlags(cmd)
	return cmd
}
