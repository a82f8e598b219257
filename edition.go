package belay

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// An edition is a checked configuration. It never changes: [Agent.Update] makes
// a new one, which each run takes up between two rounds.
type edition struct {
	// given is the configuration without its defaults, for the next change to start from.
	given  Config
	config Config
	models []*candidate
	offers map[string]*offer // by role
}

// An offer is what the turns of one role work with.
type offer struct {
	*edition
	instructions string
	tools        *toolbox
	setup        setup
	// overhead is the bytes of the instructions and tools, which every request has.
	overhead int
	// agent has only this offer, and is nil where there are no roles.
	agent *Agent
}

func (c Config) clone() Config {
	c.Fallbacks, c.Tools, c.Disabled = slices.Clone(c.Fallbacks), slices.Clone(c.Tools), slices.Clone(c.Disabled)
	c.Hooks, c.Observers, c.RetryOn = slices.Clone(c.Hooks), slices.Clone(c.Observers), slices.Clone(c.RetryOn)
	c.Roles = maps.Clone(c.Roles)
	for role, o := range c.Roles {
		c.Roles[role] = Offer{o.Instructions, slices.Clone(o.Tools)}
	}
	return c
}

// Config returns a copy of the agent's configuration, as it was given but for
// the store, which is never nil.
func (a *Agent) Config() Config { return a.edition.Load().given.clone() }

// newEdition keeps the breakers of those earlier models that c still has.
func (f *family) newEdition(c Config, earlier []*candidate) (*edition, error) {
	if err := c.check(); err != nil {
		return nil, fmt.Errorf("belay: %w", err)
	}
	if c = c.clone(); c.Store == nil {
		c.Store = NewMemoryStore()
	}
	e := &edition{given: c, offers: map[string]*offer{}}
	c.MaxRounds = cmp.Or(c.MaxRounds, 100)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, 5)
	c.MaxParallel = cmp.Or(c.MaxParallel, 8)
	c.MaxResultBytes = cmp.Or(c.MaxResultBytes, 32<<10)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	e.config = c
	for _, m := range c.models() {
		same := func(old *candidate) bool { return reflect.ValueOf(m).Comparable() && old.Model == m }
		if i := slices.IndexFunc(earlier, same); i >= 0 {
			e.models = append(e.models, earlier[i])
		} else if m != nil {
			e.models = append(e.models, &candidate{Model: m})
		}
	}

	roles := map[string]Offer{"": {Tools: c.Tools}}
	maps.Copy(roles, c.Roles)
	for role, given := range roles {
		o, err := f.newOffer(e, given, roles)
		if err != nil {
			return nil, fmt.Errorf("belay: %w", err)
		}
		e.offers[role] = o
	}
	return e, nil
}

func (f *family) newOffer(e *edition, given Offer, all map[string]Offer) (*offer, error) {
	c := &e.config
	o := &offer{edition: e, instructions: validText(c.Instructions)}
	if given.Instructions != "" {
		o.instructions = strings.TrimLeft(o.instructions+"\n\n"+validText(given.Instructions), "\n")
	}
	enabled := slices.DeleteFunc(slices.Clone(given.Tools), func(t *Tool) bool { return t != nil && slices.Contains(c.Disabled, t.Name) })
	var err error
	if o.tools, err = newToolbox(enabled, c.MaxResultBytes > 0, &f.schemas); err != nil {
		return nil, err
	}
	for _, other := range all {
		o.tools.withhold(other.Tools, Result{Code: CodePolicyBlocked, Text: "This call was blocked and did not run: the caller's role does not have that tool."})
	}
	o.tools.withhold(given.Tools, Result{Code: CodeToolUnavailable, Text: "That tool is disabled at present."})
	o.overhead = len(o.instructions) + o.tools.bytes
	if c.Model != nil {
		o.setup = o.tools.describe(c.Model.Info(), o.instructions)
	}
	if c.Roles != nil {
		alone := *e
		alone.given.Roles, alone.given.Instructions, alone.given.Tools = nil, o.instructions, given.Tools
		alone.config.Roles, alone.offers = nil, map[string]*offer{"": o}
		o.agent = f.newAgent(&alone)
	}
	return o, nil
}

func (e *edition) offerFor(role string) (*offer, error) {
	if e.config.Roles == nil {
		role = ""
	}
	if o := e.offers[role]; o != nil {
		return o, nil
	}
	return nil, invalidInput("the agent has no role named %q: add it to Config.Roles", role)
}
