package value

import (
	"errors"
	"math"
	"math/bits"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
)

// MaxDepth is how deeply a value can nest.
const MaxDepth = 200

// The errors of [Weigh].
var (
	ErrHeavy = errors.New("the value is too large")
	ErrDeep  = errors.New("the value contains itself, or is nested too deeply")
)

// Slot is the weight of a value, apart from its text and its parts.
const Slot = 16

// Weigh returns the size of v as if nothing in it were shared, which is the work of
// printing, hashing or comparing it. It gives up at the limit.
func Weigh(v starlark.Value, limit int64) (int64, error) {
	s := scale{left: limit}
	err := s.add(v, 0)
	return limit - s.left, err
}

// Table is what an empty dict or set takes.
const Table = 512

// Footprint is [Weigh] for making a copy of v, which takes a [Table] for each dict.
// If check is set, it sees each function in v.
func Footprint(v starlark.Value, limit int64, check func(starlark.Callable) error) (int64, error) {
	s := scale{left: limit, table: Table, check: check}
	err := s.add(v, 0)
	return limit - s.left, err
}

type scale struct {
	left, table int64
	check       func(starlark.Callable) error
}

func (s *scale) add(v starlark.Value, depth int) (err error) {
	s.left -= Slot
	switch v := v.(type) {
	case starlark.String:
		s.left -= int64(len(v))
	case starlark.Bytes:
		s.left -= int64(len(v))
	case starlark.Int:
		s.left -= int64(Bits(v)) / 3
	case starlark.Callable:
		s.left -= Slot + int64(len(v.Name()))
		if s.check != nil {
			err = s.check(v)
		}
		if method, ok := v.(*starlark.Builtin); ok && err == nil && method.Receiver() != nil {
			err = s.add(method.Receiver(), depth)
		}
	case *starlark.Dict, *starlark.Set:
		s.left -= s.table
		if err = s.addParts(v, depth+1); err == nil {
			s.left -= Slot * CollisionCost(v)
		}
	case *starlark.List, starlark.Tuple, *starlarkstruct.Struct:
		err = s.addParts(v, depth+1)
	case starlark.Iterable: // lazy, such as a range
		s.left -= Slot * Count(v, s.left/Slot+1)
	}
	if s.left < 0 {
		return ErrHeavy
	}
	return err
}

func (s *scale) addParts(v starlark.Value, depth int) error {
	if depth > MaxDepth {
		return ErrDeep
	}
	for key, item := range Parts(v) {
		if key != nil {
			if err := s.add(key, depth); err != nil {
				return err
			}
		}
		if err := s.add(item, depth); err != nil {
			return err
		}
	}
	return nil
}

// CollisionCost returns the operations that colliding keys add to filling a dict or a set,
// or to comparing it. Starlark hashes numbers with no seed, so anyone can pick keys
// that make this quadratic. The caller has weighed the keys.
func CollisionCost(table starlark.Value) int64 {
	const usual = 64 // keys in a bucket, which only chosen ones exceed
	n := starlark.Len(table)
	if n <= usual {
		return 0
	}
	pairs := func(mask uint32) (total int64) {
		counts := map[uint32]int64{}
		for key := range starlark.Elements(table.(starlark.Iterable)) {
			hash, _ := key.Hash() // it had one when it went in
			counts[hash&mask]++
			total += max(0, counts[hash&mask]-usual)
		}
		return total
	}
	// A key passes the others of its bucket quickly, unless all of the hash is the same.
	neighbours := pairs(1<<bits.Len(uint(n/8)) - 1)
	if neighbours == 0 {
		return 0
	}
	return neighbours/32 + pairs(math.MaxUint32)
}

// Count returns the length of v, or limit if that is less.
func Count(v starlark.Value, limit int64) (n int64) {
	if n := starlark.Len(v); n >= 0 {
		return min(int64(n), limit)
	}
	if items, ok := v.(starlark.Iterable); ok {
		for range starlark.Elements(items) {
			n++
			if n >= limit {
				break
			}
		}
	}
	return n
}

// Bits returns the length of a large integer, and 0 for one that fits 64 bits.
func Bits(i starlark.Int) int {
	if _, small := i.Int64(); small {
		return 0
	}
	return i.BigInt().BitLen()
}
