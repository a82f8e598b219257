package cli

import (
	"context"
	"slices"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/livecheck"
	"github.com/belay/belay/internal/cli/term"
)

// doctorLive prints nothing of the machine's paths or settings, so that all of it can go into a bug report.
func (o *options) doctorLive(ctx context.Context, s *config.Settings) error {
	models, err := s.Models()
	if err != nil {
		return err
	}
	report := livecheck.Run(ctx, models[0])
	if o.json {
		err = o.printJSON(struct {
			Version string `json:"version"`
			livecheck.Report
		}{version(), report})
	} else {
		err = o.printLiveReport(report)
	}
	if slices.ContainsFunc(report.Points, func(p livecheck.Point) bool { return p.State == livecheck.Failed }) {
		return &exitError{exitFailed, err}
	}
	return err
}

func (o *options) printLiveReport(report livecheck.Report) error {
	rows := [][]string{{"belay", version()}, {"model", report.Model}, {"used", term.Usage(report.Usage)}}
	for _, warning := range report.Warnings {
		rows = append(rows, []string{"warning", warning})
	}
	rows = append(rows, nil, []string{"POINT", "RESULT", "DETAIL"})
	for _, p := range report.Points {
		rows = append(rows, []string{p.Name, string(p.State), p.Detail})
	}
	return o.printTable(rows)
}
