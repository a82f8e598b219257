package belay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	Model Model
	// Fallbacks are tried in order when Model fails. A model that fails three
	// times in a row is passed over for a minute.
	Fallbacks    []Model
	Instructions string
	Tools        []*Tool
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

// An Offer is tools, with the instructions that go with them.
type Offer struct {
	// Instructions follow the agent's own.
	Instructions string
	// The Tools of a role take the place of the agent's own.
	Tools []*Tool
}

// Add gives every role more instructions and tools, such as those of some skills.
func (c *Config) Add(o Offer) {
	*c = c.clone()
	c.Instructions = strings.Trim(c.Instructions+"\n\n"+o.Instructions, "\n")
	c.Tools = append(c.Tools, o.Tools...)
	for role, own := range c.Roles {
		c.Roles[role] = Offer{own.Instructions, append(own.Tools, o.Tools...)}
	}
}

// An Agent runs sessions. It is safe for concurrent use.
type Agent struct {
	*family
	updating sync.Mutex
	edition  atomic.Pointer[edition]
}

// A family is what an agent shares with those derived from it.
type family struct {
	feed    feed
	schemas schema.Cache
}

func (f *family) newAgent(e *edition) *Agent {
	a := &Agent{family: f}
	a.edition.Store(e)
	return a
}

// New checks a configuration and returns its agent.
func New(c Config) (*Agent, error) {
	f := new(family)
	e, err := f.newEdition(c, nil)
	if err != nil {
		return nil, err
	}
	return f.newAgent(e), nil
}

// With returns another agent, whose configuration is a changed copy of this
// one's. The two share their subscribers and their models' circuit breakers.
func (a *Agent) With(change func(*Config)) (*Agent, error) {
	e, err := a.changed(change)
	if err != nil {
		return nil, err
	}
	return a.newAgent(e), nil
}

// Update changes the agent's configuration, except for its store, and tells
// subscribers. Runs in progress take the change up from their next round.
func (a *Agent) Update(change func(*Config)) error {
	a.updating.Lock()
	defer a.updating.Unlock()
	store := a.config().Store
	e, err := a.changed(func(c *Config) { change(c); c.Store = store })
	if err != nil {
		return err
	}
	a.edition.Store(e)
	a.publish(dataEvent(EventAgentUpdated, e.offers[""].setup))
	return nil
}

func (a *Agent) changed(change func(*Config)) (*edition, error) {
	now := a.edition.Load()
	c := now.given.clone()
	change(&c)
	return a.newEdition(c, now.models)
}

func (a *Agent) config() *Config { return &a.edition.Load().config }

func (c *Config) models() []Model { return append([]Model{c.Model}, c.Fallbacks...) }

func (c *Config) check() error {
	switch b := c.Budget; {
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
