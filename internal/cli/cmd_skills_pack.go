package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/skill"
)

func skillsPackCommand(p process) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "pack DIR",
		Short: "Pack a skill's folder as a zip, and print its hash",
		Long:  "Pack a skill's folder as a zip, and print its hash. The same files give the same\nbytes. .git, .belay, .env, .env.local and caches are left out.",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return skillFailure(cmd.Context(), p.pack(args[0], output))
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the zip `FILE` (default: named after the folder, in the current one)")
	return cmd
}

func (p process) pack(dir, output string) error {
	data, hash, err := skill.Pack(dir)
	if err != nil {
		return err
	}
	inside := func(path string) bool {
		folder, _ := fspath.Resolve(absolute("."), dir)
		path, _ = fspath.Resolve(absolute("."), path)
		return fspath.Within(folder, path)
	}
	name := filepath.Base(absolute(dir)) + ".zip"
	switch {
	case output == "" && inside(name):
		output = filepath.Join(filepath.Dir(absolute(dir)), name)
	case output == "":
		output = name
	case inside(output):
		return fmt.Errorf("%s would be packed into the next zip: put it outside the skill's folder", output)
	case strings.HasSuffix(output, "gz") || strings.HasSuffix(output, ".tar"):
		return fmt.Errorf("a package is a zip, so %s is no name for it", output)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(output), 0o777), os.WriteFile(output, data, 0o666)); err != nil {
		return err
	}
	p.say("%s  %s", hash, output)
	return nil
}
