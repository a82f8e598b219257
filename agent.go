package belay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/schema"
)

// Config describes an [Agent]. Only Model is needed to run one, and not even
// that to read, settle, fork or delete its sessions.
type Config struct {
	// Name says whose a turn is, where agents share a store: a host takes up only its own
	// agent's turns. An agent with no name is known by its instructions and the names of its
	// tools, so name one whose turns must go on by themselves after a deploy changes those.
	Name string

	Model Model
	// Fallbacks are tried in order when Model fails. A model that fails three
	// times in a row is passed over for a minute.
	Fallbacks    []Model
	Instructions string
	Tools        []*Tool
	// Checks are tools that a [Check] can name, beside Tools. No model is told of them,
	// and every role has them.
	Checks []*Tool
	// Disabled names tools that are not offered for now.
	Disabled []string
	// Roles, if not nil, selects what a turn is offered by its caller's role, and
	// the gate admits nothing else. A caller with no role gets Tools, and one whose
	// role is not here is refused.
	Roles map[string]Offer
	// Store keeps the sessions that have an id. The default is in memory.
	Store Store

	Hooks  []Hook
	Policy Policy
	// Observers see every event, deltas too, in order and on a goroutine of their
	// own. They cannot slow or break a run: an error or a panic is logged, and so
	// are the events that they miss by falling thousands behind.
	Observers []func(Event) error
	// Trace is for tracing, which needs the contexts that Observers lack: package
	// telemetry makes one. It gets the events of each run in order, from run_started
	// to a run_finished, and holds the run up meanwhile. For run_started,
	// model_started and tool_started, the work that begins gets the context that it
	// returns. A run's other events come with the run's context.
	Trace func(context.Context, Event) context.Context
	// OnApproval is told of each call that starts to wait. It may settle the
	// call, or pass word to someone who will, days later and in another process.
	OnApproval func(ctx context.Context, s *Session, a Approval)
	// ApprovalTimeout, if set, denies a call that has waited so long.
	ApprovalTimeout time.Duration

	// MaxRounds is the number of tool rounds after which a model must answer: 100 if zero.
	MaxRounds int
	// MaxAttempts is the number of failures in a row that ends a run: 5 if zero.
	MaxAttempts int
	// RetryOn, if not nil, narrows the error codes that are retried.
	RetryOn []ErrorCode
	// MaxParallel bounds the calls that run at once: 8 if zero.
	MaxParallel int
	// MaxResultBytes is where a result's text is cut: 32 KiB if zero, and at most a
	// quarter of a known context window. The model pages through the rest with a
	// tool named read_result. If negative, nothing under 64 MiB is cut, and that
	// tool is not offered.
	MaxResultBytes int
	// MaxMessages, if set, caps the messages sent by leaving out old rounds.
	MaxMessages int
	Budget      Budget

	// Logger gets what no event can carry. The default is [slog.Default].
	Logger *slog.Logger
}

// An Offer is what a role or an adapter brings to an agent: tools, and the
// instructions and rules that go with them.
type Offer struct {
	// Instructions follow the agent's own.
	Instructions string
	// The Tools of a role take the place of the agent's own.
	Tools []*Tool
	// Hooks run after the agent's own.
	Hooks []Hook
	// Policy holds beside the agent's own: see [Strictest].
	Policy Policy
}

// Add gives an offer to every role. It is how skills, memory, MCP servers and
// reviewers join an agent.
func (c *Config) Add(o Offer) {
	*c = c.clone()
	c.Instructions = strings.Trim(c.Instructions+"\n\n"+o.Instructions, "\n")
	c.Tools = append(c.Tools, o.Tools...)
	c.Hooks = append(c.Hooks, o.Hooks...)
	c.Policy = Strictest(c.Policy, o.Policy)
	for role, own := range c.Roles {
		own.Tools = append(own.Tools, o.Tools...)
		c.Roles[role] = own
	}
}

// An Agent runs sessions. It is safe for concurrent use.
type Agent struct {
	*shared
	identity identity // which Update does not change
	updating sync.Mutex
	revision atomic.Pointer[revision]
}

// shared is what an agent has in common with those derived from it.
type shared struct {
	feed    feed
	schemas schema.Cache
}

func (sh *shared) newAgent(rev *revision) *Agent {
	a := &Agent{shared: sh, identity: rev.identity()}
	a.revision.Store(rev)
	return a
}

// New checks a configuration and returns its agent.
func New(c Config) (*Agent, error) {
	sh := new(shared)
	rev, err := sh.newRevision(c, &revision{})
	if err != nil {
		return nil, err
	}
	return sh.newAgent(rev), nil
}

// With returns another agent, whose configuration is a changed copy of this
// one's. The two share their subscribers and their models' circuit breakers.
func (a *Agent) With(change func(*Config)) (*Agent, error) {
	rev, err := a.changed(change)
	if err != nil {
		return nil, err
	}
	return a.newAgent(rev), nil
}

// Update changes the agent's configuration, except for its name and its store, and tells
// subscribers. Runs in progress take the change up from their next round.
func (a *Agent) Update(change func(*Config)) error {
	a.updating.Lock()
	defer a.updating.Unlock()
	store := a.config().Store
	rev, err := a.changed(func(c *Config) {
		change(c)
		c.Name, c.Store = a.identity.Name, store
	})
	if err != nil {
		return err
	}
	a.revision.Store(rev)
	a.publish(dataEvent(EventAgentUpdated, rev.profiles[""].setup))
	return nil
}

func (a *Agent) changed(change func(*Config)) (*revision, error) {
	now := a.revision.Load()
	c := now.given.clone()
	change(&c)
	return a.newRevision(c, now)
}

func (a *Agent) config() *Config { return &a.revision.Load().config }

func (c *Config) models() []Model { return append([]Model{c.Model}, c.Fallbacks...) }

func (c *Config) validate() error {
	b := c.Budget
	switch {
	case min(c.MaxRounds, c.MaxAttempts, c.MaxParallel, c.MaxMessages, b.Tokens) < 0 || !(b.Cost >= 0) || min(b.Time, c.ApprovalTimeout) < 0:
		return errors.New("a limit or a budget is negative: leave it zero for the default")
	case c.MaxResultBytes > 0 && c.MaxResultBytes < minResultBytes:
		return fmt.Errorf("MaxResultBytes is %d, and must be at least %d", c.MaxResultBytes, minResultBytes)
	case c.MaxMessages > 0 && c.MaxMessages < minMessages:
		return fmt.Errorf("MaxMessages is %d, and the task and one round need %d", c.MaxMessages, minMessages)
	case len(c.Instructions) > maxPromptSize:
		return fmt.Errorf("the instructions are over the limit of %d MiB", maxPromptSize>>20)
	case len(c.Fallbacks) > 0 && slices.Contains(c.models(), nil):
		return errors.New("with Fallbacks, neither Model nor any of them can be nil")
	}
	if err := checkLabel("an agent's name", c.Name); err != nil {
		return err
	}
	for _, code := range c.RetryOn {
		if !slices.Contains(retryableCodes, code) {
			return fmt.Errorf("%s cannot be retried: choose among %v", string(code), retryableCodes)
		}
	}
	for _, m := range c.models() {
		if c.Budget.Cost > 0 && m != nil && m.Info().Prices == (Prices{}) {
			return fmt.Errorf("a cost budget needs prices, and %s has none", m.Info().Name)
		}
	}
	return nil
}

// Run answers one prompt in a session that is not kept. If a call needs
// approval, Run waits for it where the agent has OnApproval or ApprovalTimeout,
// and otherwise fails with [ErrWaiting].
func (a *Agent) Run(ctx context.Context, prompt string) (Outcome, error) {
	s := a.Scratch()
	outcome, err := s.Run(ctx, Text(prompt))
	for errors.Is(err, ErrWaiting) && (a.config().OnApproval != nil || a.config().ApprovalTimeout > 0) {
		if err := s.Wait(ctx); err != nil {
			return outcome, err
		}
		outcome, err = Finish(s.Resume(ctx))
	}
	return outcome, err
}

// A revision is a checked configuration. It never changes: [Agent.Update] makes
// a new one, which each run takes up between two rounds.
type revision struct {
	// given is the configuration without its defaults, for the next change to start from.
	given    Config
	config   Config
	models   []*candidate
	profiles map[string]*profile // by role
	secrets  *secrets
}

// A profile is what the turns of one role work with.
type profile struct {
	// config has the role's instructions, hooks and policy joined to the agent's.
	config Config
	models []*candidate
	tools  *toolset
	setup  setup
	// overhead is the bytes of the instructions and tools, which every request has.
	overhead int
	// agent has only this profile, and is nil where there are no roles.
	agent *Agent
}

func (c Config) clone() Config {
	c.Fallbacks, c.Tools, c.Disabled = slices.Clone(c.Fallbacks), slices.Clone(c.Tools), slices.Clone(c.Disabled)
	c.Hooks, c.Observers, c.RetryOn = slices.Clone(c.Hooks), slices.Clone(c.Observers), slices.Clone(c.RetryOn)
	c.Checks, c.Roles = slices.Clone(c.Checks), maps.Clone(c.Roles)
	for role, o := range c.Roles {
		o.Tools, o.Hooks = slices.Clone(o.Tools), slices.Clone(o.Hooks)
		c.Roles[role] = o
	}
	return c
}

// Config returns a copy of the agent's configuration, as it was given but for
// the store, which is never nil.
func (a *Agent) Config() Config { return a.revision.Load().given.clone() }

// newRevision keeps the breakers of those earlier models that c still has, and all earlier secrets.
func (sh *shared) newRevision(c Config, earlier *revision) (*revision, error) {
	if err := c.validate(); err != nil {
		return nil, fmt.Errorf("belay: %w", err)
	}
	c = c.clone()
	if c.Store == nil {
		c.Store = NewMemoryStore()
	}
	rev := &revision{given: c, profiles: map[string]*profile{}, secrets: earlier.secrets.with(&c)}
	c.MaxRounds = cmp.Or(c.MaxRounds, 100)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, 5)
	c.MaxParallel = cmp.Or(c.MaxParallel, 8)
	c.MaxResultBytes = cmp.Or(c.MaxResultBytes, 32<<10)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	rev.config = c
	for _, m := range c.models() {
		same := func(old *candidate) bool { return reflect.ValueOf(m).Comparable() && old.Model == m }
		if i := slices.IndexFunc(earlier.models, same); i >= 0 {
			rev.models = append(rev.models, earlier.models[i])
		} else if m != nil {
			rev.models = append(rev.models, &candidate{Model: m})
		}
	}

	roles := map[string]Offer{"": {Tools: c.Tools}}
	maps.Copy(roles, c.Roles)
	for role, offer := range roles {
		p, err := sh.newProfile(rev, offer, roles)
		if err != nil {
			return nil, fmt.Errorf("belay: %w", err)
		}
		rev.profiles[role] = p
	}
	return rev, nil
}

// join applies a role's offer to the configuration.
func (c Config) join(o Offer) Config {
	c.Instructions = validText(c.Instructions)
	if o.Instructions != "" {
		c.Instructions = strings.TrimLeft(c.Instructions+"\n\n"+validText(o.Instructions), "\n")
	}
	c.Tools, c.Roles = o.Tools, nil
	c.Hooks, c.Policy = slices.Concat(c.Hooks, o.Hooks), Strictest(c.Policy, o.Policy)
	return c
}

func (sh *shared) newProfile(rev *revision, offer Offer, all map[string]Offer) (*profile, error) {
	c := rev.config.join(offer)
	if c.Instructions != "" && c.Model != nil {
		c.Instructions = rev.secrets.masker(context.Background()).Mask(c.Instructions)
	}
	enabled := func(tools []*Tool) []*Tool {
		return slices.DeleteFunc(slices.Clone(tools), func(t *Tool) bool { return t != nil && slices.Contains(c.Disabled, t.Name) })
	}
	tools, err := newToolset(enabled(c.Tools), enabled(c.Checks), c.MaxResultBytes > 0, &sh.schemas)
	if err != nil {
		return nil, err
	}
	for _, other := range all {
		tools.withhold(other.Tools, Result{Code: CodePolicyBlocked, Text: "This call was blocked and did not run: the caller's role does not have that tool."})
	}
	tools.withhold(c.Tools, Result{Code: CodeToolUnavailable, Text: "That tool is disabled at present."})

	p := &profile{config: c, models: rev.models, tools: tools, overhead: len(c.Instructions) + tools.bytes}
	if c.Model != nil {
		p.setup = tools.describe(c.Model.Info(), c.Instructions)
	}
	if rev.config.Roles != nil {
		p.agent = sh.newAgent(&revision{given: rev.given.join(offer), config: c, models: rev.models, profiles: map[string]*profile{"": p}, secrets: rev.secrets})
	}
	return p, nil
}

func (rev *revision) profileFor(role string) (*profile, error) {
	if rev.config.Roles == nil {
		role = ""
	}
	if p := rev.profiles[role]; p != nil {
		return p, nil
	}
	return nil, invalidInput("the agent has no role named %q: add it to Config.Roles", role)
}

// An identity tells one agent's turns from another's.
type identity struct {
	Name   string `json:"name,omitempty"`
	Digest string `json:"digest,omitempty"`
}

func (rev *revision) identity() identity {
	parts := []string{rev.config.Instructions}
	tools := rev.config.Tools
	for _, role := range slices.Sorted(maps.Keys(rev.config.Roles)) {
		parts = append(parts, role, rev.config.Roles[role].Instructions)
		tools = slices.Concat(tools, rev.config.Roles[role].Tools)
	}
	var names []string
	for _, t := range tools {
		names = append(names, t.Name)
	}
	slices.Sort(names)
	return identity{rev.config.Name, digest(append(parts, names...)...)[:16]}
}

func (id identity) namedOtherThan(other identity) bool {
	return id.Name != "" && other.Name != "" && id.Name != other.Name
}

// owns reports whether a turn of owner's is this agent's. The first release recorded no owner.
func (id identity) owns(owner identity) bool {
	if id.Name != "" && owner.Name != "" {
		return id.Name == owner.Name
	}
	return owner.Digest == "" || owner.Digest == id.Digest
}

// A Budget ends a run with [BudgetExceeded]. A zero field sets no limit.
//
// Tokens and Cost cover a whole turn, with its failed attempts, summaries and
// children. They are checked before each model call, so the last call can
// overshoot. Time covers one run, and so not the wait after one that ended
// as waiting.
type Budget struct {
	// Tokens counts input and output together.
	Tokens int
	// Cost is in US dollars, and needs every model to have [Prices].
	Cost float64
	Time time.Duration
}

func (b Budget) limitTime(ctx context.Context) (context.Context, context.CancelFunc) {
	if b.Time == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, b.Time, overBudget("the run has used its %v", b.Time))
}

// check returns the failure of a turn that has used so much, or nil.
func (b Budget) check(used Usage) *Error {
	switch {
	case b.Tokens > 0 && used.tokens() >= b.Tokens:
		return overBudget("the turn has used %d tokens of %d", used.tokens(), b.Tokens)
	case b.Cost > 0 && used.Cost >= b.Cost:
		return overBudget("the turn has cost %s$%.4g of $%.4g", used.CostBound.Prefix(), used.Cost, b.Cost)
	}
	return nil
}

func overBudget(format string, args ...any) *Error {
	return errorf(BudgetExceeded, format+": raise the budget and resume", args...)
}
