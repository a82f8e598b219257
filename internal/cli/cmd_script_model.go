package cli

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/provider/replay"
)

// scriptModels opens the models of a script.
type scriptModels struct {
	settings *config.Settings
	byName   map[string]belay.Model

	mu        sync.Mutex
	playlists []*playlist
}

func (m *scriptModels) of(s *config.Settings) ([]belay.Model, error) {
	models, err := s.Models()
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, model := range models {
		if scripted, ok := model.(*replay.Model); ok {
			p := &playlist{turns: scripted.Turns, info: scripted.Info()}
			models[i], m.playlists = p, append(m.playlists, p)
		}
	}
	return models, err
}

func (m *scriptModels) open(name string) (belay.Model, error) {
	if model := m.byName[name]; model != nil {
		return model, nil
	}
	s := *m.settings
	s.Model, s.Fallbacks, s.ContextWindow = name, nil, 0
	models, err := m.of(&s)
	if err != nil {
		return nil, err
	}
	m.byName[name] = models[0]
	return models[0], nil
}

// skip moves a playlist past a reply that the log already has.
func (m *scriptModels) skip(e belay.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.playlists {
		if e.Message != nil && e.Message.Model == p.info.Name {
			for turn, ok := p.take(); ok && turn.ErrorCode != ""; {
				turn, ok = p.take()
			}
		}
	}
}

// A playlist plays a replay file once over all of a script's steps. Each step is a
// session, so the file would otherwise start again for each.
type playlist struct {
	turns []replay.Turn
	info  belay.ModelInfo
	taken atomic.Int64
}

func (p *playlist) Info() belay.ModelInfo { return p.info }

func (p *playlist) take() (replay.Turn, bool) {
	if n := p.taken.Add(1); n <= int64(len(p.turns)) {
		return p.turns[n-1], true
	}
	return replay.Turn{}, false
}

func (p *playlist) Generate(ctx context.Context, _ *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	turn, ok := p.take()
	if !ok {
		return nil, &belay.Error{Code: belay.InputInvalid, Reason: fmt.Sprintf(
			"%s has %d turns and was asked for another: add one to the file", p.info.Name, len(p.turns))}
	}
	return replay.New(turn).Generate(ctx, new(belay.Request), emit)
}
