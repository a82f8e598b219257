package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/mcp"
	"github.com/belay/belay/provider/catalog"
	"github.com/belay/belay/review"
	"github.com/belay/belay/store/sqlite"
)

// A finding is what doctor has to say of one part.
type finding struct {
	Part   string   `json:"part"`
	State  string   `json:"state"` // "ok", "unset" or "failed"
	Detail string   `json:"detail"`
	Notes  []string `json:"notes,omitempty"`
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
	sessions, err := checkStore(ctx, s.Home)
	archive := openArchive(s.Home)
	err = errors.Join(err, archive.Check(ctx), archive.Close())
	return found("store", fmt.Sprintf("%s (sessions: %d)", storeName(s.Home), sessions), err)
}

func checkStore(ctx context.Context, home config.Home) (sessions int, _ error) {
	if err := home.Make(); err != nil {
		return 0, err
	}
	store, err := openStore(ctx, home)
	if err != nil {
		return 0, err
	}
	defer store.Close()
	if file, ok := store.(*sqlite.Store); ok { // PostgreSQL looks after its own pages
		if err := file.Check(ctx); err != nil {
			return 0, err
		}
	}
	list, err := store.List(ctx, belay.Filter{AllTenants: true})
	return len(list), err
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
	for _, name := range names {
		if _, listed := catalog.Lookup(name); !listed {
			if near := catalog.Nearest(name); len(near) > 0 {
				f.Notes = append(f.Notes, fmt.Sprintf("%s is not in the catalogue, which has %s", name, strings.Join(near, " and ")))
			}
		}
	}
	return f
}

// examineSkills looks only at the disk, since the doctor asks no server.
func examineSkills(_ context.Context, s *config.Settings) []finding {
	k, err := s.SkillSources()
	if err != nil {
		return []finding{{Part: "skills", State: "failed", Detail: err.Error()}}
	}
	set := localSkills(s, k)
	f := finding{Part: "skills", State: "ok", Detail: fmt.Sprintf("%d on this machine", len(set.All()))}
	if len(set.All()) == 0 {
		f.State, f.Detail = "unset", "none on this machine: see belay skills --help"
	}
	for _, p := range set.Problems() {
		f.Notes = append(f.Notes, p.Error())
	}
	return []finding{f}
}

func examineMCP(ctx context.Context, s *config.Settings) (findings []finding) {
	cfg, warnings, err := mcpConfig(s)
	if err != nil {
		return []finding{found("mcp", "", err)}
	}
	own := filepath.Join(s.Workspace, config.ProjectMCPFile)
	if _, err := os.Lstat(own); err == nil {
		if files, refused := s.MCPFiles(); len(refused) == 0 && !slices.Contains(files, own) {
			warnings = append(warnings, own+" is not used. Read it, then run: belay mcp trust")
		}
	}
	for _, warning := range warnings {
		findings = append(findings, finding{Part: "mcp", State: "unset", Detail: warning})
	}
	client, err := mcp.Connect(ctx, cfg)
	if err != nil {
		return append(findings, found("mcp", "", err))
	}
	defer client.Close()
	for _, server := range client.Status() {
		detail := fmt.Sprintf("protocol %s, tools: %d", server.Protocol, len(server.Tools))
		if server.Sandbox != "" {
			detail += ", sandbox " + string(server.Sandbox)
		}
		f := found("mcp "+clip.Line(server.Name, 64), detail, server.Err)
		if len(server.Tools) > 0 {
			f.Notes = []string{strings.Join(server.Tools, ", ")}
		}
		f.Notes = append(f.Notes, server.Notes...)
		findings = append(findings, f)
	}
	if findings == nil {
		return []finding{{Part: "mcp", State: "unset", Detail: "no servers: name a file of them with --mcp"}}
	}
	return findings
}

func examineFeatures(ctx context.Context, s *config.Settings) (findings []finding) {
	if len(s.Features.Agents) > 0 {
		_, err := subagentTools(s)
		findings = append(findings, found("subagents", strings.Join(slices.Sorted(maps.Keys(s.Features.Agents)), ", "), err))
	}
	if cfg, err := s.Review(); err != nil {
		findings = append(findings, found("review", "", err))
	} else if cfg != nil {
		findings = append(findings, found("review", s.Features.Review, review.Add(new(belay.Config), *cfg)))
	} else if len(s.Features.Reviewers) > 0 {
		findings = append(findings, finding{Part: "review", State: "unset", Detail: "it is off, so the reviewers are idle: pass --review advisory or --review blocking"})
	}
	if s.Features.Browser {
		findings = append(findings, found("browser", "it starts, and draws a page", examineBrowser(ctx, s)))
	}
	return findings
}

// examineBrowser starts the browser, since whether it runs depends on the tier and on how it was installed.
func examineBrowser(ctx context.Context, s *config.Settings) error {
	tools, err := browserTools(s.Sandbox, s)
	if err != nil {
		return errors.Unwrap(err)
	}
	agent, err := belay.New(belay.Config{Tools: tools})
	if err != nil {
		return err
	}
	for e, err := range agent.Scratch().CallTool(ctx, "browser_screenshot", nil) {
		if err != nil {
			return err
		}
		if e.Result != nil && e.Result.Code != belay.CodeOK {
			return errors.New(e.Result.Text)
		}
	}
	return nil
}
