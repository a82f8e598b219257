package scope

import (
	"context"
	"io"
	"slices"
)

// A Keeper holds the [Lasting] values of one session from one run to the next, while one
// of them is wanted. Otherwise they are closed with the run, so that the next starts afresh.
type Keeper struct{ s *scope }

// A Worker is a lasting value with work of its own, as a sandbox has jobs.
type Worker interface {
	io.Closer
	// Wanted reports whether a later run could have a use for it.
	Wanted() bool
	// Busy reports whether its work is going on.
	Busy() bool
}

// NewKeeper returns a keeper, which the caller must close.
func NewKeeper() Keeper { return Keeper{newScope()} }

type keeperKey struct{}

// With returns a context whose runs use the keeper. The runs that those start do not.
func (k Keeper) With(ctx context.Context) context.Context {
	return context.WithValue(ctx, keeperKey{}, k)
}

// Busy reports whether work is going on.
func (k Keeper) Busy() bool { return k.any(Worker.Busy) }

// Busy reports whether a [Worker] of the run of ctx is at work.
func Busy(ctx context.Context) bool {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return s != nil && (Keeper{s}.Busy() || s.keeper.s != nil && s.keeper.Busy())
}

// Close closes the values. Later runs open them anew.
func (k Keeper) Close() error { return k.s.closeAll(false) }

func (k Keeper) closeUnlessWanted() error {
	if k.s == nil || k.any(Worker.Wanted) {
		return nil
	}
	return k.Close()
}

func (k Keeper) any(holds func(Worker) bool) bool {
	k.s.mu.Lock()
	closers := slices.Clone(k.s.closers)
	k.s.mu.Unlock()
	return slices.ContainsFunc(closers, func(c io.Closer) bool {
		w, ok := c.(Worker)
		return ok && holds(w)
	})
}

// Lasting is [Value] for what a [Keeper] may hold beyond the run.
func Lasting[T any](ctx context.Context, key any, open func() (T, error)) (T, error) {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	if s.isOpen() && s.keeper.s != nil {
		s = s.keeper.s
	}
	return valueIn(s, key, open)
}
