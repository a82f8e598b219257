package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/claude"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/cli/tui"
)

// A chatHost wires an agent for each session of a chat, as resume would.
type chatHost struct {
	// typed are the options of the command line, and model any choice made since.
	typed options
	model string

	// The rest is of the present session.
	recalled options
	agent    *belay.Agent
	parts    *assembly
	session  *belay.Session
	commands []claude.Command
}

func (h *chatHost) Open(ctx context.Context, id string) (tui.Scene, error) {
	recalled := h.typed
	recalled.stderr = os.Stderr // which the chat has diverted, to keep warnings out of its frame
	if id != "" {
		err := recalled.withSessions(func(a *belay.Agent) error {
			if err := recalled.recall(ctx, a.Session(id)); !errors.Is(err, belay.ErrNotFound) {
				return err
			}
			return nil
		})
		if err != nil {
			return tui.Scene{}, err
		}
	}
	o := withModel(recalled, h.model)
	s, models, err := o.loadModels()
	if err != nil {
		return tui.Scene{}, err
	}
	id = cmp.Or(id, newSessionID())
	if s, err = o.forSession(ctx, s, id); err != nil {
		return tui.Scene{}, err
	}
	agent, parts, err := o.assemble(ctx, s, nil, models)
	if err != nil {
		return tui.Scene{}, err
	}
	_ = h.Close() // the new session is no worse for it
	h.recalled, h.agent, h.parts, h.commands = recalled, agent, parts, parts.commands()
	return h.scene(id, o, s, models[0]), nil
}

func (h *chatHost) scene(id string, o options, s *config.Settings, model belay.Model) tui.Scene {
	// A turn stores the flags that came with the session too, or its resume would lack them.
	recalled := slices.DeleteFunc(slices.Clone(o.Remembered), func(v config.Value) bool {
		return config.Overridden(v, o.Flags) || v.Name == "base-url" && v.Text != s.BaseURL || v.Name == "model" && v.Text != s.Model
	})
	var words []string
	for _, v := range recalled {
		words = append(words, "--"+v.Name+"="+term.Quote(v.Text))
	}
	o.Flags = append(recalled, o.Flags...)
	session := h.agent.Session(id).As(o.caller(context.Background(), h.agent, s))
	h.session = session
	archive := h.parts.archive
	return tui.Scene{
		Session: session, Model: model.Info(), Workspace: h.parts.Workspace, Recalled: strings.Join(words, " "),
		Approve: s.Approve, Skills: h.parts.skillSet.All(), Tools: h.parts.config.Tools, History: historyFile(s.Home),
		Commands: h.commands, Situation: situation{dirs: h.parts.dirs, chat: true}.String,
		Archive: archive, Diff: func(ctx context.Context) (string, error) { return annotatedPatch(ctx, archive, session) },
	}
}

// withModel returns options for another model. The flags that described the first
// do not follow to another provider, which would send its key to the wrong server.
func withModel(o options, name string) options {
	if name == "" {
		return o
	}
	first, _ := o.settings() // what is wrong is reported when the result is loaded
	if first != nil {
		o.Servers = first.Servers
	}
	provider := func(model string) string { prefix, _, _ := strings.Cut(model, "/"); return prefix }
	stale := func(v config.Value) bool {
		switch v.Name {
		case "base-url":
			return first == nil || provider(first.Model) != provider(name)
		case "context-window":
			return first == nil || first.Model != name
		}
		return v.Name == "model"
	}
	o.Flags, o.Remembered = slices.DeleteFunc(slices.Clone(o.Flags), stale), slices.DeleteFunc(slices.Clone(o.Remembered), stale)
	_ = settingFlag{&o, &config.Key{Name: "model"}}.Set(name) // which never fails
	return o
}

func (h *chatHost) UseModel(_ context.Context, name string) (tui.Scene, error) {
	o := withModel(h.recalled, name)
	s, models, err := o.loadModels()
	if err == nil {
		err = h.agent.Update(func(c *belay.Config) { c.Model, c.Fallbacks = models[0], models[1:] })
	}
	if err != nil {
		return tui.Scene{}, err
	}
	h.model = name
	return h.scene(h.session.ID(), o, s, models[0]), nil
}

func (h *chatHost) Find(ctx context.Context, id string) error {
	_, err := h.agent.Session(id).Info(ctx)
	if errors.Is(err, belay.ErrNotFound) {
		return fmt.Errorf("there is no session %q: /sessions alone lists them", id)
	}
	return err
}

func (h *chatHost) Sessions(ctx context.Context) ([]belay.SessionInfo, error) {
	all, err := sessionsIn(ctx, h.agent, h.parts.Project())
	return slices.Collect(all), cmp.Or(err, ctx.Err())
}

func (h *chatHost) Close() error {
	if h.parts == nil {
		return nil
	}
	return h.parts.Close()
}
