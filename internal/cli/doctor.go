package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
)

// A finding is what doctor has to say of one part.
type finding struct {
	Part   string   `json:"part"`
	State  string   `json:"state"` // "ok", "unset" or "failed"
	Detail string   `json:"detail"`
	Notes  []string `json:"notes,omitempty"`
}

func doctorCommand() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show the settings in force, and check the sandbox, store, skills and MCP servers",
		Long:  "Show the settings in force and where each came from. Check the sandbox, the store,\nthe policy, the model's settings, skills and MCP servers. Nothing is sent to the\nmodel. MCP servers are started or contacted.",
		Args:  arguments(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.doctor(cmd.Context()) },
	}
	cmd.Flags().BoolVar(&o.json, "json", false, "print one JSON object")
	o.addFlags(cmd, everyKey)
	return cmd
}

func (o *options) doctor(ctx context.Context) error {
	s, err := o.load()
	if err != nil {
		return err
	}
	findings := []finding{examineSandbox(ctx, s), examineStore(ctx, s), examinePolicy(s), examineModels(s)}
	findings = slices.Concat(findings, examineSkills(ctx, s), examineMCP(ctx, s), examineReach(ctx, s))
	if o.json {
		err = printJSON(struct {
			Settings []config.Line `json:"settings"`
			Checks   []finding     `json:"checks"`
		}{s.Lines(), findings})
	} else {
		err = printDiagnosis(s, findings)
	}
	for _, f := range findings {
		if f.State == "failed" {
			return &exitError{exitFailed, err}
		}
	}
	return err
}

func printDiagnosis(s *config.Settings, findings []finding) error {
	rows := [][]string{{"version", version()}, {"workspace", s.Workspace}, {"state", s.Home.Dir}, {"config", s.Home.Config}}
	if _, err := os.Stat(s.Home.Config); err != nil {
		rows[len(rows)-1][1] += "  (no such file)"
	}
	for _, line := range s.Lines() {
		rows = append(rows, []string{line.Name, line.Value + "  (" + line.Source + ")"})
	}
	if err := printTable(append(rows, nil)); err != nil {
		return err
	}
	out := term.New(os.Stdout)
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

func found(part, detail string, err error) finding {
	if err != nil {
		return finding{Part: part, State: "failed", Detail: err.Error()}
	}
	return finding{Part: part, State: "ok", Detail: detail}
}

func examineSandbox(ctx context.Context, s *config.Settings) finding {
	report, err := checkSandbox(ctx, s.Sandbox)
	f := found("sandbox", string(report.Tier), err)
	if report.Skipped != "" {
		f.Notes = append(f.Notes, report.Skipped)
	}
	f.Notes = append(f.Notes, report.Gaps...)
	return f
}

func examineStore(ctx context.Context, s *config.Settings) finding {
	var list []belay.SessionInfo
	err := withSessions(func(a *belay.Agent) (err error) {
		list, err = a.Sessions(ctx, belay.Filter{AllTenants: true})
		return err
	})
	return found("store", fmt.Sprintf("%s (sessions: %d)", storeName(s.Home), len(list)), err)
}

func examinePolicy(s *config.Settings) finding {
	_, err := s.Policy()
	return found("policy", "its rules are sound", err)
}

func examineModels(s *config.Settings) finding {
	models, err := s.Models()
	var names []string
	for _, m := range models {
		names = append(names, m.Info().Name)
	}
	f := found("model", strings.Join(names, ", then ")+" (not contacted)", err)
	if errors.Is(err, config.ErrNoModel) {
		f.State = "unset"
	}
	return f
}
