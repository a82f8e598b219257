package skill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

const (
	// maxBody bounds what a loaded skill adds to every later request.
	maxBody    = 128 << 10
	maxListed  = 20
	maxResults = 10
)

// A blockedError is a failure by a rule about paths.
type blockedError struct{ error }

func (r blockedError) Unwrap() error { return r.error }

type loadArgs struct {
	Name string `json:"name"`
}

func (set Set) loadTool() *belay.Tool {
	t := belay.NewTool("load_skill", "Get a skill's instructions, and open its folder for reading. This runs nothing.",
		func(ctx context.Context, in loadArgs) (belay.Result, error) {
			s, err := set.Get(in.Name)
			if err != nil {
				return belay.Result{Code: belay.CodeArgumentError, Text: err.Error()}, nil
			}
			o, err := s.load(ctx, newTrace(ctx, &s))
			if err != nil {
				code, _ := classify(ctx, err)
				return belay.Result{Code: code, Text: fmt.Sprintf("The skill %s cannot be loaded: %v", s.Name, err)}, nil
			}
			err = o.share(ctx)
			return belay.Result{Code: belay.CodeOK, Text: o.instructions(), Keep: true, Notes: o.userWarnings()}, err
		})
	t.ReadOnly = true
	t.Blocked = set.reportBlocked("skill.load.failed")
	return t
}

// load opens the skill, with the events that say so.
func (s Skill) load(ctx context.Context, t *trace) (*opened, error) {
	began := time.Now()
	o, err := s.open(ctx, t)
	if err == nil && o.own != nil && o.own.Hidden && !s.active && !s.defined { // a listing does not carry Hidden
		err = errors.Join(errors.New("its author lets only a user invoke it"), o.Close())
	}
	t.emit("skill.load.started", event{Status: "running"})
	if err != nil {
		code, category := classify(ctx, err)
		if category == "" {
			category = "load_failed"
		}
		t.emit("skill.load.failed", event{began: began, Status: "failed", Code: code, Category: category, Attributes: attributes{Reason: clip.Line(err.Error(), 500)}})
		return nil, err
	}
	t.emit("skill.manifest.parsed", event{Attributes: attributes{HasDescription: new(o.Description != "")}})
	t.emit("skill.load.completed", event{began: began})
	return o, nil
}

// classify says what kind of failure kept a skill from starting.
func classify(ctx context.Context, err error) (belay.Code, Category) {
	_, refused := errors.AsType[blockedError](err)
	switch {
	case refused:
		return belay.CodePathBlocked, CategorySafetyPolicy
	case errors.Is(err, ErrHashMismatch):
		return belay.CodeToolError, "hash_verification_failed"
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return belay.CodeToolTimeout, CategoryTimeout
	case ctx.Err() != nil:
		return belay.CodeInterrupted, ""
	}
	return belay.CodeToolError, ""
}

// userWarnings are the warnings that matter to whoever uses the skill, not to its author.
func (o *opened) userWarnings() []string {
	if o.pkg == nil || o.pkg.local {
		return nil
	}
	var userWarnings []string
	for _, w := range o.Warnings {
		userWarnings = append(userWarnings, o.Name+": "+w)
	}
	return userWarnings
}

// instructions is the same text each time, so that compaction keeps one copy.
func (s *Skill) instructions() string {
	var text strings.Builder
	fmt.Fprintf(&text, "<skill name=%s>\n%s\n</skill>", attribute(s.Name), clip.Head(s.Body, maxBody))
	if len(s.Body) > maxBody {
		fmt.Fprintf(&text, "\nThose are the first %d KiB of its %s.", maxBody>>10, skillFile)
	}
	if s.Dir == "" {
		return text.String()
	}
	fmt.Fprintf(&text, "\nThe skill's relative paths start at %s, which you can read.", s.Dir)
	if files := s.listFiles(); files != nil {
		text.WriteString(" It holds: " + strings.Join(files, ", "))
	}
	if scriptsOf(s.Dir).any() {
		text.WriteString("\nIt has a workflow, which run_skill runs.")
	}
	return text.String()
}

// listFiles follows no link out of the project, since a job may swap the folder for one at any moment.
func (s *Skill) listFiles() (names []string) {
	anchor := cmp.Or(s.within, s.Dir)
	root, err := os.OpenRoot(anchor)
	if err != nil {
		return nil
	}
	defer root.Close()
	folder, err := openFolder(root, nameIn(anchor, s.Dir))
	if err != nil {
		return nil
	}
	defer folder.Close()
	visited := 0
	_ = fs.WalkDir(folder.FS(), ".", func(name string, e fs.DirEntry, err error) error {
		visited++
		switch {
		case err != nil || name == skillFile:
		case e.IsDir() && skipsFolder(e.Name(), false):
			return fs.SkipDir
		case len(names) == maxListed || visited > maxProjectFolders:
			names = append(names, "and more")
			return fs.SkipAll
		case !e.IsDir():
			names = append(names, clip.Line(name, 200))
		}
		return nil
	})
	return names
}

type searchArgs struct {
	Query string `json:"query" jsonschema:"a few words, matched with names, aliases, tags and descriptions"`
}

func (set Set) searchTool() *belay.Tool {
	t := belay.NewTool("search_skills", "Find skills that fit a task, best first.", func(_ context.Context, in searchArgs) (belay.Result, error) {
		matches := set.rank(clip.Head(in.Query, 1000), true)
		if matches == nil {
			return belay.Result{Code: belay.CodeNoMatch, Text: "No skill matches. Try other words."}, nil
		}
		var text strings.Builder
		for _, m := range matches[:min(len(matches), maxResults)] {
			text.WriteString(set.find(m.Name).entry(1024))
		}
		if len(matches) > maxResults {
			fmt.Fprintf(&text, "%d more match no better.", len(matches)-maxResults)
		}
		return belay.Result{Code: belay.CodeOK, Text: text.String()}, nil
	})
	t.ReadOnly = true
	return t
}
