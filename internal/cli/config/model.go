package config

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/provider"
	_ "github.com/belay/belay/provider/azure" // the binary has every provider
	_ "github.com/belay/belay/provider/bedrock"
	"github.com/belay/belay/provider/catalog"
	"github.com/belay/belay/provider/replay"
	_ "github.com/belay/belay/provider/vertex"
)

// A providerSection is [providers.NAME]: a new prefix, or changes to a preset.
type providerSection struct {
	Wire        string            `toml:"wire"`
	URL         string            `toml:"url"`
	Query       map[string]string `toml:"query"`
	Headers     map[string]string `toml:"headers"`
	CAFile      string            `toml:"ca_file"`
	KeyEnv      string            `toml:"key_env"`
	KeyCommand  []string          `toml:"key_command"`
	KeyHeader   string            `toml:"key_header"`
	IdleTimeout string            `toml:"idle_timeout"`
	TrustEOF    bool              `toml:"trust_eof"`
	ExtraBody   map[string]any    `toml:"extra_body"`
}

// ErrNoModel shows a line to paste, since Belay picks no model and probes for none.
var ErrNoModel = errors.New(`no model is set. Paste one of these, or pass --model:

  export BELAY_MODEL=anthropic/claude-sonnet-5 ANTHROPIC_API_KEY=...
  export BELAY_MODEL=openai/gpt-6-sol OPENAI_API_KEY=...
  export BELAY_MODEL=ollama/qwen3

To see Belay work with no model and no key, run: belay demo`)

// Models opens the model, and then its fallbacks.
func (s *Settings) Models() ([]belay.Model, error) {
	name, main := s.Model, provider.Config{ContextWindow: s.ContextWindow}
	if name == "" {
		model, url := s.env.Get("OPENAI_MODEL"), s.env.Get("OPENAI_BASE_URL")
		if model == "" {
			return nil, ErrNoModel
		}
		name = "openai/" + model
		if url != "" {
			name, main.BaseURL = "compat/"+model, cmp.Or(s.BaseURL, url)
			if s.env.Get("OPENAI_API_KEY") != "" {
				main.KeyEnv = "OPENAI_API_KEY"
			}
		}
	}
	var models []belay.Model
	for i, each := range append([]string{name}, s.Fallbacks...) {
		config := main
		if i > 0 {
			config = provider.Config{}
			if prefixOf(each) == prefixOf(name) {
				config.BaseURL, config.KeyEnv = main.BaseURL, main.KeyEnv
			}
		}
		model, err := s.open(each, config, i == 0)
		if err != nil {
			return nil, err
		}
		if s.Budget.Cost > 0 && model.Info().Prices == (belay.Prices{}) {
			return nil, s.missingPrices(each)
		}
		models = append(models, model)
	}
	return models, nil
}

func (s *Settings) missingPrices(name string) error {
	remedy := "Add"
	if near := catalog.Nearest(name); len(near) > 0 {
		remedy = fmt.Sprintf("If you did not mean %s, add", strings.Join(near, " or "))
	}
	return fmt.Errorf("a cost budget needs prices. %s them to %s, in dollars per million tokens:\n\n"+
		"  [models.%q]\n  prices = { input = 3.0, output = 15.0 }", remedy, s.Home.Config, name)
}

// Providers returns the prefixes that have a [providers] section.
func (s *Settings) Providers() []string { return slices.Sorted(maps.Keys(s.user.Providers)) }

// KeyVariables returns the names that [providers] sections give for their keys.
func (s *Settings) KeyVariables() (names []string) {
	for _, p := range s.user.Providers {
		if p.KeyEnv != "" {
			names = append(names, p.KeyEnv)
		}
	}
	return names
}

func (s *Settings) open(name string, c provider.Config, isMain bool) (belay.Model, error) {
	server, err := s.server(prefixOf(name))
	if err != nil {
		return nil, err
	}
	c.BaseURL = cmp.Or(c.BaseURL, server)
	if err := s.user.Providers[prefixOf(name)].configure(&c); err != nil {
		return nil, fmt.Errorf("[providers.%s]: %w", prefixOf(name), err)
	}
	if err := s.configureModel(&c, name, isMain); err != nil {
		return nil, fmt.Errorf("[models.%q]: %w", name, err)
	}
	if prefixOf(name) == "compat" && c.BaseURL == "" {
		return nil, fmt.Errorf("model %s: no base URL: name its server, as in --base-url http://localhost:8000/v1", name)
	}
	model, err := c.Open(name)
	if script, ok := model.(*replay.Model); ok && err == nil {
		script.ContextWindow, script.Prices = c.ContextWindow, c.Prices
	}
	return model, err
}

func (p providerSection) configure(c *provider.Config) (err error) {
	c.Wire, c.BaseURL, c.CAFile = provider.Wire(strings.ToLower(p.Wire)), cmp.Or(c.BaseURL, p.URL), p.CAFile
	c.KeyEnv, c.KeyHeader, c.TrustEOF = cmp.Or(c.KeyEnv, p.KeyEnv), p.KeyHeader, p.TrustEOF
	c.Query, c.Header = url.Values{}, http.Header{}
	for name, value := range p.Query {
		c.Query.Set(name, value)
	}
	for name, value := range p.Headers {
		c.Header.Set(name, value)
	}
	if len(p.KeyCommand) > 0 {
		c.KeyFunc = p.runKeyCommand
	}
	if p.IdleTimeout != "" {
		if c.IdleTimeout, err = ParseDuration(p.IdleTimeout); err != nil {
			return fmt.Errorf("idle_timeout: %w", err)
		}
	}
	if p.ExtraBody != nil {
		c.ExtraBody, err = json.Marshal(p.ExtraBody)
	}
	return err
}

const (
	keyCommandTimeout = time.Minute
	maxKeySize        = 32 << 10
)

// runKeyCommand runs the user's own program, unconfined and away from the
// workspace, whose files must not steer it.
func (p providerSection) runKeyCommand(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, keyCommandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.KeyCommand[0], p.KeyCommand[1:]...)
	cmd.Dir, _ = os.UserHomeDir()
	cmd.WaitDelay = time.Second
	var stdout, stderr clip.Last
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return "", fmt.Errorf("key_command %s: %w: %s", p.KeyCommand[0], err, clip.Line(stderr.String(), 500))
	} else if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("key_command: %w", err)
	} else if len(stdout.String()) > maxKeySize {
		return "", fmt.Errorf("key_command %s printed over %d KiB: it must print only the key", p.KeyCommand[0], maxKeySize>>10)
	}
	return stdout.String(), nil
}
