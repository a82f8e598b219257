package bounded

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/belay/belay/natural/internal/value"
)

// Sizes in bytes, including spare capacity.
const (
	itemSize  = 48
	entrySize = 160
	tableSize = value.Table
	// escapeFactor is the most that printing makes of a byte: \u0000.
	escapeFactor = 6
)

const maxBits = 4096

var errHugeInt = fmt.Errorf("an integer can have at most %d bits", maxBits)

// A meter holds one evaluation to its limits. Memory is counted as it is
// allocated and never given back. Work inside a builtin counts as operations.
//
// Once a limit is passed the meter stays stopped, so its methods return no errors:
// a caller adds up the cost, and then asks whether it may go on.
type meter struct {
	host      Host
	limits    Limits
	thread    *starlark.Thread
	allocated int64
	// inserted has what was put into containers since the host was last called.
	inserted []starlark.Value
	clock    *time.Timer
	deadline time.Time
	cause    atomic.Pointer[error]
}

func (m *meter) start(ctx context.Context) (end func()) {
	m.thread.SetMaxExecutionSteps(uint64(m.limits.Operations))
	m.thread.OnMaxSteps = func(*starlark.Thread) { m.outOfOperations() }
	m.deadline = time.Now().Add(m.limits.Time)
	m.clock = time.AfterFunc(m.limits.Time, func() {
		m.stop(fmt.Errorf("the expression took more than its %v: do less at once", m.limits.Time))
	})
	release := context.AfterFunc(ctx, func() { m.stop(context.Cause(ctx)) })
	return func() {
		m.clock.Stop()
		release()
	}
}

// pause stops the clock until the function that it returns is called.
func (m *meter) pause() (resume func()) {
	m.clock.Stop()
	left := time.Until(m.deadline)
	return func() {
		m.deadline = time.Now().Add(left)
		m.clock.Reset(left)
	}
}

func (m *meter) stop(cause error) {
	m.cause.CompareAndSwap(nil, &cause)
	m.thread.Cancel("stopped")
}

func (m *meter) stopped() error {
	if cause := m.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (m *meter) outOfOperations() {
	m.stop(fmt.Errorf("the expression would take more than its %d operations: do less at once", m.limits.Operations))
}

func (m *meter) operationsLeft() int64 { return max(0, m.limits.Operations-int64(m.thread.Steps)) }

func (m *meter) work(operations int64) {
	if operations >= m.operationsLeft() {
		m.outOfOperations()
		return
	}
	m.thread.Steps += uint64(operations)
}

// expect stops the meter unless size more bytes would fit.
func (m *meter) expect(size int64) {
	if size > m.limits.Memory-m.allocated {
		m.stop(fmt.Errorf("the expression would take more than its %d KiB of memory: work on less at once", m.limits.Memory>>10))
	}
}

func (m *meter) charge(size int64) {
	m.expect(size)
	if m.stopped() == nil {
		m.allocated += size
	}
}

// weigh charges for walking all of v, and returns its weight.
func (m *meter) weigh(v starlark.Value) int64 {
	weight, err := value.Weigh(v, times(m.operationsLeft(), value.Slot))
	if errors.Is(err, value.ErrDeep) {
		m.stop(err)
	}
	m.work(weight / value.Slot)
	return weight
}

// count charges for iterating over v, and returns its length.
func (m *meter) count(v starlark.Value) int64 {
	n := value.Count(v, m.operationsLeft())
	m.work(n)
	return n
}

// printed returns the most that v can take as text.
func (m *meter) printed(v starlark.Value) int64 { return times(m.weigh(v), escapeFactor) }

// times multiplies, and saturates at a number above any limit that is still safe to add to.
func times(a, b int64) int64 {
	const most = math.MaxInt64 >> 4
	if a <= 0 || b <= 0 {
		return 0
	} else if a > most/b {
		return most
	}
	return a * b
}

// pay runs an operation that allocates at most size bytes, if the limits allow.
func (m *meter) pay(size int64, operation func() (starlark.Value, error)) (starlark.Value, error) {
	m.expect(size)
	if m.stopped() != nil {
		return nil, m.stopped()
	}
	v, err := operation()
	if err != nil {
		return nil, err
	}
	switch v := v.(type) {
	case starlark.String: // the estimate was the worst case, so charge the real size
		size = min(size, int64(len(v)))
	case starlark.Int:
		size += int64(value.Bits(v)) / 8
		if value.Bits(v) > maxBits {
			return nil, errHugeInt
		}
	}
	m.charge(size)
	return v, m.stopped()
}

// hooks returns the functions that the rewriter has the expression call.
func (m *meter) hooks() starlark.StringDict {
	env := starlark.StringDict{}
	define := func(name string, f func(starlark.Tuple) (starlark.Value, error)) {
		env[name] = starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
			return f(args)
		})
	}
	passing := func(name string, toll func(starlark.Value)) {
		define(name, func(args starlark.Tuple) (starlark.Value, error) { toll(args[0]); return args[0], m.stopped() })
	}
	passing("$made", func(v starlark.Value) { m.charge(sizeOf(v)) })
	passing("$item", func(starlark.Value) { m.charge(itemSize) })
	passing("$spread", func(v starlark.Value) { m.charge(times(m.count(v), entrySize)); m.hashKeys(v) })
	// A key is hashed, and printed if it is missing.
	passing("$key", func(v starlark.Value) { m.expect(m.printed(v)) })
	define("$callee", func(args starlark.Tuple) (starlark.Value, error) { return m.callee(args[0]), nil })
	define("$field", func(args starlark.Tuple) (starlark.Value, error) { return attribute(args[0], args[1], false) })
	define("$method", func(args starlark.Tuple) (starlark.Value, error) { return attribute(args[0], args[1], true) })
	define("$binary", func(args starlark.Tuple) (starlark.Value, error) {
		op, _ := starlark.AsInt32(args[0])
		return m.binary(syntax.Token(op), args[1], args[2])
	})
	return env
}

// sizeOf returns what v itself takes, without its parts.
func sizeOf(v starlark.Value) int64 {
	switch v := v.(type) {
	case starlark.String, starlark.Bytes:
		return int64(starlark.Len(v))
	case starlark.Int:
		return int64(value.Bits(v)) / 8
	case starlark.Float:
		return 0
	case *starlark.List, starlark.Tuple:
		return itemSize + value.Slot*int64(starlark.Len(v))
	case *starlark.Dict:
		return tableSize + entrySize*int64(max(0, v.Len()-8))
	case *starlark.Function:
		return entrySize + value.Slot*int64(v.NumParams()+v.NumFreeVars())
	}
	return itemSize
}

// attribute lets a dict's entries be read as fields, since that is how a step's
// text names them. A call prefers the method: order.items is an entry, and
// order.items() is not.
func attribute(v, key starlark.Value, called bool) (starlark.Value, error) {
	name := string(key.(starlark.String))
	entry := value.Field(v, name)
	if entry != nil && !called {
		return entry, nil
	}
	if owner, ok := v.(starlark.HasAttrs); ok {
		if attr, err := owner.Attr(name); attr != nil && err == nil {
			return attr, nil
		}
	}
	if entry == nil {
		return nil, fmt.Errorf("%s has no .%s field or method", v.Type(), name)
	}
	return entry, nil
}
