package script

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.starlark.net/starlark"

	"github.com/belay/belay"
	"github.com/belay/belay/natural/internal/value"
)

const (
	maxWorkers = 256
	maxItems   = 10_000_000
	// maxHalted is how many items can wait or be cut short before a map starts no more.
	maxHalted = 100
)

// A mapping is a parallel map in progress. The run's lock guards it.
type mapping struct {
	*run
	frame *frame
	path  string
	fn    starlark.Callable
	// values has each item until its result takes its place.
	values   []starlark.Value
	next     int
	failures map[int]error
	halted   int
	done     int
	reported time.Time
}

// parallel_map(fn, items, workers=8) returns [fn(x) for x in items]. An item that
// fails stops no other, and fails the map once they have all had their turn.
func (r *run) parallelMap(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	m := &mapping{run: r, frame: frameOf(thread), failures: map[int]error{}, reported: time.Now()}
	var items starlark.Iterable
	workers := 8
	err := starlark.UnpackArgs("parallel_map", args, kwargs, "fn", &m.fn, "items", &items, "workers?", &workers)
	switch {
	case err != nil:
		return nil, err
	case workers < 1 || workers > maxWorkers:
		return nil, fmt.Errorf("parallel_map: workers must be from 1 to %d", maxWorkers)
	case starlark.Len(items) > maxItems:
		return nil, fmt.Errorf("parallel_map: there can be at most %d items", maxItems)
	}
	m.path, m.values = m.frame.next(), slices.Collect(starlark.Elements(items))
	roots := append(starlark.Tuple{m.fn, r.predeclared["args"]}, m.values...)
	for _, review := range m.frame.reviews {
		roots = append(roots, review)
	}
	if m.frame.within != nil {
		for _, v := range m.frame.within.Visible() {
			roots = append(roots, v.Value)
		}
	}
	defer r.share(roots)()
	r.unlocked(func() {
		var group sync.WaitGroup
		for range min(workers, len(m.values)) {
			group.Go(m.work)
		}
		group.Wait()
	})
	m.report()
	if err := m.frame.ctx.Err(); err != nil {
		return nil, &halt{err}
	} else if len(m.failures) > 0 {
		return nil, m.failure()
	}
	return starlark.NewList(m.values), nil
}

// share keeps all that the items have in common from changing, so that their order
// cannot matter. Starlark cannot thaw what it has frozen, but it does refuse to change
// a container for as long as an iterator is open on it.
func (r *run) share(roots starlark.Value) (release func()) {
	var held []starlark.Value
	var iterators []starlark.Iterator
	value.ReachableContainers(roots, func(c starlark.Value) bool {
		if r.locked[c] {
			return false
		}
		r.locked[c] = true
		held = append(held, c)
		iterators = append(iterators, starlark.Iterate(c))
		return true
	})
	return func() {
		for i, c := range held {
			iterators[i].Done()
			delete(r.locked, c)
		}
	}
}

func (m *mapping) work() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.next < len(m.values) && m.halted < maxHalted && m.frame.ctx.Err() == nil {
		i := m.next
		m.next++
		v, err := m.call(m.frame.fork(m.path+"/"+strconv.Itoa(i)), m.fn, starlark.Tuple{m.values[i]}, nil)
		m.values[i] = v
		if err != nil {
			m.failures[i] = err
		}
		switch {
		case err == nil:
			m.done++
		case failsAllItems(err):
			m.halted = maxHalted
		case halts(m.frame.ctx, err):
			m.halted++
		}
		if time.Since(m.reported) >= time.Second {
			m.report()
		}
	}
}

// progress is the body of a script.progress event.
type progress struct {
	Map    string `json:"map"`
	Done   int    `json:"done"`
	Failed int    `json:"failed"`
	Total  int    `json:"total"`
}

// report emits a progress event, except for nested maps, which could flood the log.
func (m *mapping) report() {
	m.reported = time.Now()
	if m.frame.path == "" {
		// A failing store also fails the items, which report it.
		_ = belay.CallFrom(m.frame.ctx).Emit(eventProgress, progress{m.fn.Name(), m.done, len(m.failures), len(m.values)})
	}
}

func (m *mapping) failure() error {
	failure := &mapFailure{total: len(m.values), unstarted: len(m.values) - m.next}
	var waiting []error
	for _, i := range slices.Sorted(maps.Keys(m.failures)) {
		if err := m.failures[i]; errors.Is(err, belay.ErrWaiting) {
			waiting = append(waiting, err)
		} else {
			failure.indexes, failure.errs = append(failure.indexes, i), append(failure.errs, err)
		}
	}
	if waiting != nil && !failsAllItems(failure) { // the other failures come up again after the approvals
		return errors.Join(waiting...)
	}
	return failure
}

// A mapFailure is the errors of a map's items.
type mapFailure struct {
	total, unstarted int
	indexes          []int
	errs             []error
}

func isMapFailure(err error) bool {
	_, ok := errors.AsType[*mapFailure](err)
	return ok
}

func (e *mapFailure) summary() string {
	text := fmt.Sprintf("parallel_map: %d of %d items failed", len(e.errs), e.total)
	if e.unstarted > 0 {
		text += fmt.Sprintf(", and %d were not started", e.unstarted)
	}
	return text
}

func (e *mapFailure) Error() string {
	const shown = 5
	text := e.summary()
	for i, err := range e.errs[:min(shown, len(e.errs))] {
		first, _, _ := strings.Cut(err.Error(), "\n")
		if strings.HasSuffix(first, "during iteration") {
			first += " (items cannot change what they share: return a value instead)"
		}
		text += fmt.Sprintf("\n  item %d: %s", e.indexes[i], first)
	}
	return text
}

func (e *mapFailure) Unwrap() []error { return e.errs }
