package step

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"go.starlark.net/starlark"

	"github.com/belay/belay"
	"github.com/belay/belay/natural/internal/bounded"
	"github.com/belay/belay/natural/internal/value"
)

// A call is one eval, assign or finish, live or from the log.
type call struct {
	*Run
	ctx       context.Context
	id        string
	replaying bool
	mask      value.Mask
	functions int // called so far
	// saved has the containers that a function could have changed.
	saved     map[starlark.Value]bool
	allocated int64
}

// retainFactor is how many expressions' worth of memory a step can keep.
const retainFactor = 4

// maxFunctionCalls bounds calls of the program's functions, which the time limit does not count.
const maxFunctionCalls = 100_000

// evaluate returns the value of an expression, and leaves its changes pending.
func (c *call) evaluate(expression string, keep bool) (starlark.Value, error) {
	limits := c.Scope.limits()
	limits.Memory = max(1<<10, min(limits.Memory, retainFactor*limits.Memory-c.retained))
	if c.replaying { // it met the limit when it ran, and a slower machine must not fail it
		limits.Time = math.MaxInt64 / 2
	}
	host := bounded.Host{Lookup: c.lookup, Change: c.change, Call: c.callFunction, Size: func() int64 { return c.size }}
	returned := c.returned
	v, allocated, err := bounded.Eval(c.ctx, expression, host, limits)
	c.allocated = allocated
	if err != nil {
		if !c.Foreign { // a Go step's bridge keeps each result, so they still count
			c.returned = returned
		}
		return nil, err
	}
	kept := starlark.Tuple(c.Undo.Pending())
	if keep {
		kept = append(kept, v)
	}
	if err := c.checkExport(kept); err != nil {
		return nil, err
	}
	if !keep { // a value that is only shown is never weighed, so it must not be walked
		_, err = c.mask.Lift(starlark.None, c.Undo)
		return v, err
	}
	return c.mask.Lift(v, c.Undo)
}

func (c *call) checkExport(v starlark.Value) error { return bounded.CheckExport(v, c.exportLimit()) }

func (c *call) lookup(name string) starlark.Value {
	v := c.byName[name]
	if v == nil || v.Value == nil {
		return nil
	}
	c.track(v)
	return c.mask.Hide(c.shown(v))
}

func (c *call) change(container starlark.Value) error {
	if owner := c.owners[c.mask.Original(container)]; owner != nil && owner.Fixed {
		return fmt.Errorf("%s is read-only in this step: work on a copy", owner.Name)
	}
	c.Undo.Save(container)
	return nil
}

func (c *call) callFunction(fn starlark.Callable, args starlark.Tuple, kwargs []starlark.Tuple) (v starlark.Value, err error) {
	c.functions++
	if c.functions > maxFunctionCalls {
		return nil, fmt.Errorf("an expression can call the program's functions at most %d times", maxFunctionCalls)
	}
	// A result is never refused, since its call has had its effects. The next call is.
	if most := retainFactor * c.Scope.limits().Memory; c.returned > most {
		return nil, fmt.Errorf("the program's functions have returned more than the %d KiB that a step can take: call them less often", most>>10)
	}
	site := Site{c.id + "." + strconv.Itoa(c.functions), c.replaying}
	if c.Foreign {
		v, err = c.callOnce(site, fn, args, kwargs)
	} else {
		c.saveReachable(fn, args, kwargs)
		v, err = c.Call(c.ctx, site, fn, args, kwargs)
		// Such a function's steps and tools are children of the script, not of this call.
		if errors.Is(err, belay.ErrWaiting) {
			c.stop(err)
		}
	}
	if errors.Is(err, belay.ErrMismatch) {
		c.stop(err)
	}
	if err != nil {
		return nil, err
	}
	weight, _ := value.Footprint(v, maxInputWeight, nil)
	c.size += weight
	c.returned, c.largest = c.returned+min(weight, c.largest), max(weight, c.largest)
	return c.mask.Hide(v), nil
}

// saveReachable saves every container that a Starlark function could change, since
// the interpreter does not report its changes.
func (c *call) saveReachable(fn starlark.Callable, args starlark.Tuple, kwargs []starlark.Tuple) {
	roots := starlark.Tuple{fn, args}
	for _, kw := range kwargs {
		roots = append(roots, kw)
	}
	if c.saved == nil {
		c.saved = map[starlark.Value]bool{}
	}
	value.ReachableContainers(roots, func(container starlark.Value) bool {
		if c.saved[container] || c.Locked != nil && c.Locked(container) {
			return false
		}
		c.saved[container] = true
		c.Undo.Save(container)
		return true
	})
}

// stop ends the turn with the present call still open, for a later run to take up.
func (r *Run) stop(err error) {
	if r.halted == nil {
		r.halted = err
		r.halt(errors.New(err.Error())) // the text alone, or the loop would act on its type
	}
}

func (r *Run) unlocked(f func()) {
	r.Lock.Unlock()
	defer r.Lock.Lock()
	f()
}
