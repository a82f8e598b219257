// Package scope holds values that live as long as one run of a session: a warm
// sandbox, its background jobs, the encoded history of a provider.
package scope

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

// ErrNoRun is the error of [Value] outside a run, or after its end.
var ErrNoRun = errors.New("no run is in progress")

type scope struct {
	mu      sync.Mutex
	values  map[any]*entry
	closers []io.Closer
	ended   bool
	outer   *scope
	keeper  Keeper
}

func newScope() *scope { return &scope{values: map[any]*entry{}} }

// An entry has its own lock, so that a slow open holds up only those who need its value.
type entry struct {
	opening sync.Mutex
	value   any // under the scope's lock; nil until it is open
}

type scopeKey struct{}

// Begin opens a scope. The function that it returns closes the scope's values,
// newest first. Only a child's scope has an [Outer] one.
func Begin(ctx context.Context, child bool) (context.Context, func() error) {
	s := newScope()
	switch around, _ := ctx.Value(scopeKey{}).(*scope); {
	case child:
		s.outer = around
	case around == nil:
		s.keeper, _ = ctx.Value(keeperKey{}).(Keeper)
	}
	return context.WithValue(ctx, scopeKey{}, s), func() error { return errors.Join(s.closeAll(true), s.keeper.closeUnlessWanted()) }
}

// Reset closes the values of the run of ctx, the lasting ones too. It opens them anew if it needs them.
func Reset(ctx context.Context) error {
	s := ctx.Value(scopeKey{}).(*scope)
	if s.keeper.s == nil {
		return s.closeAll(false)
	}
	return errors.Join(s.closeAll(false), s.keeper.Close())
}

func (s *scope) closeAll(end bool) error {
	s.mu.Lock()
	closers := s.closers
	clear(s.values)
	s.closers, s.ended = nil, s.ended || end
	s.mu.Unlock()
	var errs []error
	for _, c := range slices.Backward(closers) {
		errs = append(errs, c.Close())
	}
	return errors.Join(errs...)
}

// Value returns the run's value for key, calling open to make it on first use.
// A value that is an [io.Closer] is closed when the run ends.
func Value[T any](ctx context.Context, key any, open func() (T, error)) (T, error) {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return valueIn(s, key, open)
}

func valueIn[T any](s *scope, key any, open func() (T, error)) (T, error) {
	var zero T
	e := s.entry(key)
	if e == nil {
		return zero, ErrNoRun
	}
	e.opening.Lock()
	defer e.opening.Unlock()
	if e.value != nil {
		v, ok := e.value.(T)
		if !ok {
			return zero, fmt.Errorf("the run's value for key %T is a %T: give each type a key of its own", key, e.value)
		}
		return v, nil
	}
	v, err := open()
	if err != nil {
		return zero, err
	}
	if err := s.keep(e, v); err != nil {
		return zero, err
	}
	return v, nil
}

func (s *scope) isOpen() bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.ended
}

// entry returns nil outside a run.
func (s *scope) entry(key any) *entry {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return nil
	}
	if s.values[key] == nil {
		s.values[key] = new(entry)
	}
	return s.values[key]
}

// keep stores a value, or closes it if the run ended while it was being opened.
func (s *scope) keep(e *entry, value any) error {
	closer, _ := value.(io.Closer)
	s.mu.Lock()
	ended := s.ended
	if !ended {
		e.value = value
		if closer != nil {
			s.closers = append(s.closers, closer)
		}
	}
	s.mu.Unlock()
	switch {
	case !ended:
		return nil
	case closer != nil:
		return errors.Join(ErrNoRun, closer.Close())
	}
	return ErrNoRun
}

// Outer returns the value for key in the nearest run that this one is part of, as a
// child is part of its parent's.
func Outer[T any](ctx context.Context, key any) (value T, ok bool) {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	for s != nil && s.outer != nil && !ok {
		s = s.outer
		s.mu.Lock()
		if e := s.values[key]; e != nil {
			value, ok = e.value.(T)
		}
		s.mu.Unlock()
	}
	return value, ok
}
