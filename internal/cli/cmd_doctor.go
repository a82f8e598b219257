package cli

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
)

func doctorCommand(p process) *cobra.Command {
	o := options{process: p}
	var live bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show the settings in force, and check the sandbox, store, skills and MCP servers",
		Long:  "Show the settings in force and where each came from. Check the sandbox, the store,\nthe policy, the model's settings, skills and MCP servers. Nothing is sent to the\nmodel. MCP servers are started or contacted.\n\nWith --live, try the model instead, for a few cents: a tool call and its result,\nreasoning sent back, two calls at once, an image, a schema, a cache hit and usage.",
		Args:  arguments(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.doctor(cmd.Context(), live) },
	}
	cmd.Flags().BoolVar(&o.json, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&live, "live", false, "try the model itself, and print a table for a bug report")
	o.addFlags(cmd, everyKey)
	return cmd
}

func (o *options) doctor(ctx context.Context, live bool) error {
	s, err := o.load()
	if err != nil {
		return err
	}
	if live {
		return o.doctorLive(ctx, s)
	}
	findings := []finding{examineSandbox(ctx, s), examineStore(ctx, s), examinePolicy(s), examineModels(s)}
	findings = slices.Concat(findings, examineSkills(ctx, s), examineMCP(ctx, s), examineFeatures(ctx, s))
	if o.json {
		err = o.printJSON(struct {
			Settings []config.Line `json:"settings"`
			Checks   []finding     `json:"checks"`
		}{s.Lines(), findings})
	} else {
		err = o.printDiagnosis(s, findings)
	}
	for _, f := range findings {
		if f.State == "failed" {
			return &exitError{exitFailed, err}
		}
	}
	return err
}

func (o *options) printDiagnosis(s *config.Settings, findings []finding) error {
	rows := [][]string{{"version", version()}, {"workspace", s.Workspace}, {"state", s.Home.Dir}, {"config", s.Home.Config}}
	if _, err := os.Stat(s.Home.Config); err != nil {
		rows[len(rows)-1][1] += "  (no such file)"
	}
	for _, line := range s.Lines() {
		rows = append(rows, []string{line.Name, line.Value + "  (" + line.Source + ")"})
	}
	if err := o.printTable(append(rows, nil)); err != nil {
		return err
	}
	out := term.New(o.stdout)
	for _, f := range findings {
		switch f.State {
		case "ok":
			out.Write(term.Green, "✓ ")
		case "unset":
			out.Write(term.Yellow, "- ")
		default:
			out.Write(term.Red, "✗ ")
		}
		detail, more, _ := strings.Cut(f.Detail, "\n")
		out.Write(term.Bold, f.Part+": ").Write(term.Plain, detail).EndLine()
		for line := range strings.Lines(more + "\n" + strings.Join(f.Notes, "\n")) {
			if line != "\n" {
				out.Write(term.Plain, "    "+line).EndLine()
			}
		}
	}
	return nil
}
