package bounded

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/belay/belay/natural/internal/value"
)

// A call is a call of one of the language's own functions or methods.
type call struct {
	*meter
	name   string
	args   starlark.Tuple
	kwargs []starlark.Tuple
}

// arg returns a positional argument, or None.
func (c *call) arg(i int) starlark.Value {
	if i < len(c.args) {
		return c.args[i]
	}
	return starlark.None
}

// everything returns the arguments as one value.
func (c *call) everything() starlark.Tuple { return slices.Concat(c.args, slices.Concat(c.kwargs...)) }

// callee returns what to call in place of v.
func (m *meter) callee(v starlark.Value) starlark.Value {
	fn, ok := v.(starlark.Callable)
	if !ok || isLambda(v) { // a lambda's body is metered already
		return v
	}
	return starlark.NewBuiltin(fn.Name(), func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		c := &call{m, fn.Name(), slices.Clone(args), slices.Clone(kwargs)}
		var size int64
		var err error
		b, _ := fn.(*starlark.Builtin)
		switch {
		case b != nil && b.Receiver() != nil:
			size, err = c.methodCost(b.Receiver())
		case b != nil && isStandard(b):
			size, err = c.functionCost()
		default:
			return c.callHost(fn)
		}
		if err != nil {
			return nil, err
		}
		v, err := m.pay(size, func() (starlark.Value, error) { return starlark.Call(m.thread, fn, c.args, c.kwargs) })
		if err == nil && c.name == "range" && starlark.Len(v) < 0 {
			return nil, errors.New("range: too many items")
		}
		return v, err
	})
}

func (c *call) callHost(fn starlark.Callable) (starlark.Value, error) {
	limit := c.limits.Memory + c.host.Size()
	if err := CheckExport(c.everything(), limit); err != nil {
		return nil, fmt.Errorf("the arguments of %s: %w", c.name, err)
	}
	// The function may reach a changed container without being passed it, so check those too.
	for ; len(c.inserted) > 0 && c.stopped() == nil; c.inserted = c.inserted[1:] {
		if err := CheckExport(c.inserted[0], limit); err != nil {
			return nil, fmt.Errorf("a change before the call of %s: %w", c.name, err)
		}
	}
	if err := c.stopped(); err != nil {
		return nil, err
	}
	defer c.pause()()
	return c.host.Call(fn, c.args, c.kwargs)
}

// unknownBuiltin refuses a function with no known cost, such as one that a later Starlark adds.
func (c *call) unknownBuiltin() error { return fmt.Errorf("%s is not available here", c.name) }

// functionCost charges a function's work, and returns the most that it allocates.
func (c *call) functionCost() (int64, error) {
	x := c.arg(0)
	for _, kw := range c.kwargs {
		if name := kw[0].(starlark.String); len(c.args) == 0 && (name == "x" || name == "iterable") {
			x = kw[1]
		}
	}
	switch c.name {
	case "abs", "bool", "chr", "float", "getattr", "hasattr", "hash", "len", "ord", "range", "round", "type":
		return 0, nil
	case "print":
		return 0, errors.New("print is not needed: the value of the expression is shown")
	case "dir":
		return 64 * itemSize, nil
	case "int":
		if starlark.Len(x) > maxBits {
			return 0, errHugeInt
		}
		return 0, nil
	case "all", "any", "sum":
		c.count(x)
		return 0, nil
	case "bytes", "list", "reversed", "tuple":
		return itemSize + times(c.count(x), itemSize), nil
	case "enumerate":
		return times(c.count(x), 2*itemSize), nil
	case "zip":
		rows := c.operationsLeft()
		for _, column := range c.args {
			rows = value.Count(column, rows)
		}
		return times(rows, itemSize*int64(len(c.args)+1)) * int64(min(1, len(c.args))), nil
	case "dict", "set":
		return tableSize + c.tableCost(), nil
	case "min", "max":
		if len(c.args) > 1 {
			x = c.args
		}
		c.orderCost(x, 1)
		return 0, nil
	case "sorted":
		n := c.count(x)
		c.orderCost(x, int64(bits.Len64(uint64(n))))
		return times(n, 2*itemSize), nil
	case "str":
		if _, ok := x.(starlark.String); ok {
			return 0, nil
		}
		return c.printed(c.everything()), nil
	case "repr", "json.encode":
		return c.printed(c.everything()), nil
	case "fail": // it repeats its separator between the arguments
		size := c.printed(c.args)
		for _, kw := range c.kwargs {
			size += times(c.printed(kw), int64(len(c.args)))
		}
		return size, nil
	case "json.decode":
		text, _ := starlark.AsString(x)
		return jsonCost(text)
	}
	return 0, c.unknownBuiltin()
}

// orderCost charges for comparing each item, or its key, a number of times.
func (c *call) orderCost(items starlark.Value, comparisons int64) {
	keyed := false
	wrap := func(key starlark.Value) starlark.Value {
		if _, ok := key.(starlark.Callable); !ok {
			return key
		}
		keyed, key = true, c.callee(key)
		return starlark.NewBuiltin("key", func(t *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
			v, err := starlark.Call(t, key, args, nil)
			if err != nil {
				return nil, err
			}
			c.work(times(c.weigh(v)/value.Slot, comparisons))
			return v, c.stopped()
		})
	}
	if c.name == "sorted" && len(c.args) > 1 {
		c.args[1] = wrap(c.args[1])
	}
	for i, kw := range c.kwargs {
		if kw[0] == starlark.String("key") {
			c.kwargs[i] = starlark.Tuple{kw[0], wrap(kw[1])}
		}
	}
	if dict, ok := items.(*starlark.Dict); ok {
		items = starlark.Tuple(dict.Keys())
	}
	c.count(items)
	if !keyed {
		c.work(times(c.weigh(items)/value.Slot, comparisons))
	}
}

// tableCost is the cost of putting the arguments into a dict or a set.
func (c *call) tableCost() int64 {
	size := times(int64(len(c.kwargs)), entrySize)
	for i, arg := range c.args {
		switch items := arg.(type) {
		case *starlark.Dict, *starlark.Set:
			size += c.hashKeys(arg)
		case starlark.Iterable:
			c.weigh(arg)
			size += times(c.count(arg), entrySize)
			c.args[i] = interruptible{items, c.meter}
		}
		c.expect(size)
	}
	return size
}

// An interruptible ends early when the meter stops. Keys that collide take
// quadratic time to insert, which no estimate can predict.
type interruptible struct {
	starlark.Iterable
	m *meter
}

func (i interruptible) Iterate() starlark.Iterator { return interruption{i.Iterable.Iterate(), i.m} }

type interruption struct {
	starlark.Iterator
	m *meter
}

func (i interruption) Next(v *starlark.Value) bool { return i.m.stopped() == nil && i.Iterator.Next(v) }

// methodCost is functionCost for a method.
func (c *call) methodCost(receiver starlark.Value) (int64, error) {
	if text, ok := receiver.(starlark.String); ok {
		return c.stringCost(string(text))
	}
	switch c.name {
	case "add", "append", "clear", "discard", "extend", "insert", "pop", "popitem", "remove", "setdefault", "update":
		if err := c.host.Change(receiver); err != nil {
			return 0, err
		}
		for _, v := range c.everything() {
			if _, isCode := v.(starlark.Callable); isCode || value.IsCompound(v) {
				c.inserted = append(c.inserted, v)
			}
		}
	}
	switch c.name {
	case "clear", "elems", "popitem":
		return 0, nil
	case "append", "insert":
		return itemSize, nil
	case "extend":
		return times(c.count(c.arg(0)), itemSize), nil
	case "get", "discard", "index", "pop", "remove":
		c.search(receiver, c.arg(0))
		return 0, nil
	case "add", "setdefault":
		c.search(receiver, c.arg(0))
		return entrySize, nil
	case "items", "keys", "values":
		return times(c.count(receiver), 2*itemSize), nil
	case "update":
		return c.tableCost(), nil
	case "difference", "intersection", "issubset", "issuperset", "symmetric_difference", "union":
		return tableSize + c.hashKeys(receiver) + c.tableCost(), nil
	}
	return 0, c.unknownBuiltin()
}

func (c *call) stringCost(s string) (int64, error) {
	size := int64(len(s))
	first, _ := starlark.AsString(c.arg(0))
	c.search(starlark.String(s), nil)
	switch c.name {
	case "codepoint_ords", "codepoints", "elem_ords", "elems", "count", "find", "index", "rfind", "rindex", "removeprefix", "removesuffix",
		"isalnum", "isalpha", "isdigit", "islower", "isspace", "istitle", "isupper":
		return 0, nil
	case "startswith", "endswith":
		c.weigh(c.arg(0))
		return 0, nil
	case "partition", "rpartition":
		return entrySize, nil
	case "strip", "lstrip", "rstrip": // each character is looked for in the argument
		c.work(times(size, int64(len(first))) / 256)
		return 0, nil
	case "capitalize", "lower", "title", "upper":
		return 3 * size, nil
	case "splitlines":
		return times(int64(strings.Count(s, "\n")+1), itemSize), nil
	case "split", "rsplit":
		pieces := int64(1)
		if first != "" {
			pieces += int64(strings.Count(s, first))
		} else {
			for range strings.FieldsSeq(s) {
				pieces++
			}
		}
		if c.name == "rsplit" { // it allocates for the most splits allowed, and joins the rest
			var most int64
			if first == "" && starlark.AsInt(c.arg(1), &most) == nil {
				pieces = max(pieces, most)
			}
			return size + times(pieces, itemSize), nil
		}
		return times(pieces, itemSize), nil
	case "replace":
		with, _ := starlark.AsString(c.arg(1))
		n := int64(strings.Count(s, first))
		if most, err := starlark.AsInt32(c.arg(2)); err == nil && most >= 0 {
			n = min(n, int64(most))
		}
		return size + times(n, int64(len(with))), nil
	case "join":
		return times(c.count(c.arg(0)), size) + c.weigh(c.arg(0)), nil
	case "format":
		fields, largest := int64(strings.Count(s, "{")), int64(0)
		c.work(times(fields, int64(len(c.kwargs))))
		for _, arg := range c.everything() {
			largest = max(largest, c.printed(arg))
		}
		return size + times(fields, largest), nil
	}
	return 0, c.unknownBuiltin()
}
