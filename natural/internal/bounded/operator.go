package bounded

import (
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/belay/belay/natural/internal/value"
)

func (m *meter) binary(op syntax.Token, x, y starlark.Value) (starlark.Value, error) {
	switch op {
	case syntax.EQL, syntax.NEQ, syntax.LT, syntax.LE, syntax.GT, syntax.GE:
		if value.IsCompound(x) && value.IsCompound(y) {
			m.weigh(x)
		}
		return m.pay(0, func() (starlark.Value, error) {
			holds, err := starlark.Compare(op, x, y)
			return starlark.Bool(holds), err
		})
	}
	return m.pay(m.operatorCost(op, x, y), func() (starlark.Value, error) { return starlark.Binary(op, x, y) })
}

// operatorCost charges an operator's work, and returns the most that it allocates.
func (m *meter) operatorCost(op syntax.Token, x, y starlark.Value) int64 {
	format, isText := x.(starlark.String)
	switch {
	case op == syntax.IN || op == syntax.NOT_IN:
		m.search(y, x)
		return 0
	case op == syntax.PERCENT && isText:
		// %f makes over 300 bytes of a float, and only a dict's entries can repeat.
		verbs, size := int64(strings.Count(string(format), "%")), m.printed(y)
		if _, ok := y.(starlark.Mapping); ok {
			size = times(size, verbs)
		}
		return int64(len(format)) + size + times(verbs, 320)
	case op == syntax.STAR:
		return repeated(x, y) + repeated(y, x)
	case op == syntax.PLUS:
		return sizeOf(x) + sizeOf(y)
	case value.IsContainer(x) && value.IsContainer(y):
		return tableSize + m.hashKeys(x) + m.hashKeys(y)
	}
	return 0
}

func repeated(sequence, count starlark.Value) int64 {
	n, err := starlark.AsInt32(count) // the interpreter refuses any other
	if err != nil || starlark.Len(sequence) < 0 {
		return 0
	}
	return times(sizeOf(sequence), int64(n))
}

// search charges for finding an item in a collection, or text in text.
func (m *meter) search(in, item starlark.Value) {
	// One operation is worth about this many bytes compared.
	const stride = 256
	switch in.(type) {
	case *starlark.List, starlark.Tuple:
		weight, n := m.weigh(item), int64(starlark.Len(in))
		if value.IsCompound(item) {
			m.work(times(n, weight/value.Slot))
		} else {
			m.work(times(n, weight) / stride)
		}
	case starlark.String, starlark.Bytes:
		m.work(int64(starlark.Len(in)) / stride)
	default:
		m.weigh(item)
	}
}

// hashKeys charges for hashing the keys of a dict or a set, and returns what they
// take in another.
func (m *meter) hashKeys(v starlark.Value) int64 {
	switch v := v.(type) {
	case *starlark.Dict, *starlark.Set:
		for key := range starlark.Elements(v.(starlark.Iterable)) {
			m.weigh(key)
			if m.stopped() != nil {
				break
			}
		}
		if m.stopped() == nil {
			m.work(value.CollisionCost(v))
		}
		return times(int64(starlark.Len(v)), entrySize)
	}
	return 0
}
