package belay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/scope"
)

// Stateful lets tools share a state that a hung call can leave unusable, such as a
// browser or a REPL. Each run has its own, which the first call opens and the run's
// end closes. Open, the calls and Close run one at a time, in order, on one
// goroutine that is locked to its thread.
//
// A call that times out, is cancelled, panics or gives [CodeToolUnavailable] retires
// the state. Calls that were waiting for it are refused, the next one opens a fresh
// state, and the old one is closed as soon as the call that holds it returns.
//
// A Stateful must not be copied after its first use.
type Stateful[T any] struct {
	// Open makes a state. Its context is the call's, which the state outlives.
	Open func(ctx context.Context) (T, error)
	// Close, if not nil, is called once for each state that Open made.
	Close func(T)
	// MaxRetired is how many retired states can be stuck, in all runs together,
	// before no more are opened: 3 if zero.
	MaxRetired int

	stuck atomic.Int64
}

// Do runs a tool's call on the state of its run. After a timeout it returns only when
// the state is closed, so the log tells truly whether the work may be going on.
func (s *Stateful[T]) Do(ctx context.Context, call func(context.Context, T) (Result, error)) (Result, error) {
	slot, err := scope.Value(ctx, s, func() (*stateSlot[T], error) { return &stateSlot[T]{Stateful: s}, nil })
	if err != nil {
		return Result{}, errNoCall
	}
	g, err := slot.generation()
	if err != nil {
		return Result{Code: CodeToolUnavailable}, err
	}
	job := stateJob[T]{ctx, call, make(chan ending, 1)}
	select {
	case g.jobs <- job:
	case <-g.retired:
		return stateRetired(), nil
	case <-ctx.Done():
		return Result{}, ctx.Err() // it never started, so the state is sound
	}
	var end ending
	select {
	case end = <-job.ended:
	case <-ctx.Done():
		g.retire()
		end = <-job.ended
	}
	if g.isRetired() {
		<-g.closed
	}
	return end.result, end.err
}

func stateRetired() Result {
	return Result{Code: CodeToolUnavailable, Text: "This call did not run: the state that it was waiting for was retired. The next call gets a fresh one."}
}

// A stateSlot has one run's present generation.
type stateSlot[T any] struct {
	*Stateful[T]
	mu      sync.Mutex
	present *generation[T]
	ended   bool
	// lost is set from the loss of an opened state until the model has been told.
	lost atomic.Bool
}

func (s *stateSlot[T]) generation() (*generation[T], error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stuck := int(s.stuck.Load())
	switch {
	case s.ended:
		return nil, errNoCall
	case s.present != nil && !s.present.isRetired():
		return s.present, nil
	case stuck >= cmp.Or(s.MaxRetired, 3):
		return nil, fmt.Errorf("this call did not run: %d earlier ones are still hanging, and one of them must end first", stuck)
	}
	s.present = &generation[T]{slot: s, jobs: make(chan stateJob[T]), retired: make(chan struct{}), closed: make(chan struct{})}
	go s.present.own()
	return s.present, nil
}

// Close is called at the run's end, which a hung state cannot hold up for long.
func (s *stateSlot[T]) Close() error {
	s.mu.Lock()
	g := s.present
	s.ended = true
	s.mu.Unlock()
	if g == nil || g.isRetired() {
		return nil
	}
	g.retire()
	select {
	case <-g.closed:
		return nil
	case <-time.After(5 * grace):
		return errors.New("a stateful tool is still closing its state")
	}
}

// A generation is one state and the goroutine that owns it.
type generation[T any] struct {
	slot            *stateSlot[T]
	jobs            chan stateJob[T] // unbuffered, so that its senders are the queue
	retired, closed chan struct{}
	retiring        sync.Once

	state  T
	opened atomic.Bool
}

type stateJob[T any] struct {
	ctx   context.Context
	call  func(context.Context, T) (Result, error)
	ended chan ending
}

func (g *generation[T]) isRetired() bool {
	select {
	case <-g.retired:
		return true
	default:
		return false
	}
}

// retire counts a generation as stuck only if it does not close promptly, or a few
// runs that ended together would lock out the rest.
func (g *generation[T]) retire() {
	g.retiring.Do(func() {
		if g.opened.Load() {
			g.slot.lost.Store(true)
		}
		close(g.retired)
		go func() {
			select {
			case <-g.closed:
			case <-time.After(grace / 2):
				g.slot.stuck.Add(1)
				<-g.closed
				g.slot.stuck.Add(-1)
			}
		}()
	})
}

func (g *generation[T]) own() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(g.closed)
	defer g.closeState() // also if a call ends this goroutine
	for {
		select {
		case job := <-g.jobs:
			g.serve(job)
		case <-g.retired:
			return
		}
	}
}

func (g *generation[T]) closeState() {
	defer func() {
		if p := recover(); p != nil {
			logStatePanic(p)
		}
	}()
	if closeState := g.slot.Stateful.Close; closeState != nil && g.opened.Load() {
		closeState(g.state)
	}
}

func (g *generation[T]) serve(job stateJob[T]) {
	end, sound := ending{err: errors.New("the tool ended its goroutine without returning")}, false
	defer func() {
		if p := recover(); p != nil {
			logStatePanic(p)
			end.err = fmt.Errorf("the tool panicked: %v", p)
		}
		if !sound {
			g.retire()
		}
		job.ended <- end
	}()
	end.result, end.err = g.run(job)
	result, _ := withCode(end.result, end.err)
	sound = job.ctx.Err() == nil && result.Code != CodeToolUnavailable && result.Code != CodeToolTimeout
}

func (g *generation[T]) run(job stateJob[T]) (result Result, err error) {
	if !g.opened.Load() && !g.isRetired() {
		if g.state, err = g.slot.Open(job.ctx); err != nil {
			return Result{Code: CodeToolUnavailable}, err
		}
		g.opened.Store(true)
	}
	if g.isRetired() {
		return stateRetired(), nil
	} else if err := job.ctx.Err(); err != nil {
		return Result{}, err
	}
	fresh := g.slot.lost.Swap(false)
	result, err = job.call(job.ctx, g.state)
	if fresh {
		result.Notes = append(result.Notes, "This call had a fresh state: what earlier calls had built up is gone.")
	}
	return result, err
}

func logStatePanic(p any) {
	slog.Error("belay: recovered a panic in a stateful tool", "panic", p, "stack", string(debug.Stack()))
}
