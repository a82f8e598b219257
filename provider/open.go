// Package provider connects an agent to a model over HTTP.
//
//	model, err := provider.Open("anthropic/claude-sonnet-5")
//
// It speaks OpenAI's Responses and Chat Completions, Anthropic's Messages,
// Gemini's generateContent and Ollama's own API. A [Config] reaches any other
// server that speaks one of them.
package provider

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/limit"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
	"github.com/belay/belay/provider/replay"
)

// Open returns the model that name, of the form "prefix/model", stands for. It
// reads the key and the base URL from the vendor's usual variables, and sends nothing yet.
//
// The prefixes are openai, anthropic, gemini, azure, deepseek, openrouter, groq,
// mistral, xai, ollama and llamacpp; compat, which needs [Config.BaseURL];
// replay, which is followed by the path of a recording; and bedrock and vertex, each
// of which a program must ask for by importing the package of that name below this one.
// Importing azure lets that prefix sign in where it has no key.
func Open(name string) (belay.Model, error) { return Config{}.Open(name) }

// Open is like the function [Open], with the settings of c. Open a model once
// and share it: it holds the limits, and what it has learned about its server.
func (c Config) Open(name string) (belay.Model, error) {
	prefix, id, _ := strings.Cut(strings.TrimSpace(name), "/")
	if prefix == "" || id == "" {
		return nil, fmt.Errorf("model %q: write it as PROVIDER/NAME, where PROVIDER is %s", name, prefixes())
	}
	prefix = strings.ToLower(prefix)
	if prefix == "replay" {
		m, err := replay.Load(id)
		if err != nil {
			return nil, err
		}
		return m, nil
	}
	m, err := c.open(prefix, id)
	if err != nil {
		return nil, fmt.Errorf("model %s/%s: %w", prefix, id, err)
	}
	return m, nil
}

func (c Config) open(prefix, id string) (belay.Model, error) {
	p, known := findPreset(prefix, id)
	if !known && c.Wire == "" {
		return nil, fmt.Errorf("unknown provider %q: use %s, or give it a wire and a base URL", prefix, prefixes())
	}
	if p.yields && c.Wire != "" && c.BaseURL != "" {
		p = preset{}
	}
	p.prefix = prefix
	if err := c.checkNumbers(); err != nil {
		return nil, err
	}
	if p.cloud {
		return c.openCloud(p, id)
	}
	c.Wire = cmp.Or(c.Wire, p.wire)
	urlEnv := p.locate(&c)
	if c.BaseURL == "" && p.urlEnv != "" {
		return nil, fmt.Errorf("no base URL: set %s", p.urlEnv)
	}
	p.chooseKey(&c)
	if c.Wire == Ollama {
		return c.openOllama(p, id, urlEnv)
	}
	format := c.Wire.format()
	if format == nil {
		return nil, fmt.Errorf("unknown wire %q: use %s, %s, %s, %s or %s", c.Wire, ChatCompletions, Responses, Anthropic, Gemini, Ollama)
	}
	return c.newModel(p, format, id, urlEnv)
}

func (c Config) newModel(p preset, format wire.Format, id, urlEnv string) (*model, error) {
	e, err := newEndpoint(c, format, id, urlEnv)
	if err != nil {
		return nil, err
	}
	if !e.signIn(c, p) {
		if e.keys, err = newKeyring(c, p, e.hasCredential()); err != nil {
			return nil, err
		}
	}
	if err := checkExtraBody(c.ExtraBody, e.route.Reserved); err != nil {
		return nil, err
	}
	m := &model{
		info:        belay.ModelInfo{Name: p.prefix + "/" + id, ContextWindow: c.ContextWindow, Prices: c.Prices},
		id:          id,
		origin:      fmt.Sprintf("%s %s %s", c.Wire, e.display, id),
		format:      format,
		endpoint:    e,
		limiter:     limit.New(c.Limits.Concurrent, c.Limits.RequestsPerMinute, c.Limits.TokensPerMinute),
		logger:      cmp.Or(c.Logger, slog.Default()),
		effort:      c.Effort,
		maxOutput:   c.MaxOutputTokens,
		webSearch:   c.WebSearch,
		extraBody:   rawjson.ToValidUTF8(bytes.Clone(c.ExtraBody)),
		idleTimeout: cmp.Or(c.IdleTimeout, 5*time.Minute),
		trustEOF:    c.TrustEOF,
	}
	if c.Temperature != nil {
		m.temperature = new(*c.Temperature)
	}
	m.known.traits = initialTraits(c, p.quirks, e.route)
	m.consultCatalog(c)
	return m, nil
}

func (c Config) checkNumbers() error {
	long := c.Prices.Long
	if long != (belay.LongPrices{}) && (long.Above <= 0 || long.Input == 0 || long.Output == 0) {
		return errors.New("the prices for long prompts are incomplete: give the tokens above which they apply, and the input and output prices")
	}
	for _, n := range [...]struct {
		name  string
		value float64
	}{
		{"temperature", *cmp.Or(c.Temperature, new(0.0))},
		{"output limit", float64(c.MaxOutputTokens)},
		{"context window", float64(c.ContextWindow)},
		{"idle timeout", c.IdleTimeout.Seconds()},
		{"concurrency limit", float64(c.Limits.Concurrent)},
		{"limit of requests a minute", float64(c.Limits.RequestsPerMinute)},
		{"limit of tokens a minute", float64(c.Limits.TokensPerMinute)},
		{"lowest price", min(c.Prices.Input, c.Prices.Output, c.Prices.Cached, c.Prices.CacheWrite)},
		{"lowest price for long prompts", min(long.Input, long.Output, long.Cached, long.CacheWrite)},
	} {
		if n.value < 0 || math.IsNaN(n.value) || math.IsInf(n.value, 0) {
			return fmt.Errorf("the %s is %v: it must be a number, zero or more", n.name, n.value)
		}
	}
	return nil
}

func checkExtraBody(extra []byte, reserved []string) error {
	if len(extra) > 0 && !rawjson.IsObject(extra) {
		return errors.New(`the extra body must be a JSON object, such as {"top_p": 0.9}`)
	}
	for _, key := range reserved {
		if rawjson.ParseObject(extra).Get(key) != nil {
			return fmt.Errorf("the extra body cannot set %q, which the agent writes: remove it", key)
		}
	}
	return nil
}
