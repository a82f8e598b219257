package bounded

import (
	"fmt"
	"math"
	"strconv"
	"sync"

	"go.starlark.net/lib/json"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
	"go.starlark.net/syntax"

	"github.com/belay/belay/natural/internal/value"
)

// Extras returns the Python functions that Starlark lacks and models often call.
func Extras() starlark.StringDict { return extras() }

var extras = sync.OnceValue(func() starlark.StringDict {
	return starlark.StringDict{
		"sum":   starlark.NewBuiltin("sum", sum),
		"round": starlark.NewBuiltin("round", round),
		"json": &starlarkstruct.Module{Name: "json", Members: starlark.StringDict{
			"encode": json.Module.Members["encode"], "decode": Decode,
		}},
	}
})

// isStandard tells the language's functions from a host's, whatever their names.
func isStandard(b *starlark.Builtin) bool {
	if starlark.Universe[b.Name()] == b || extras()[b.Name()] == b || b == Decode {
		return true
	}
	for _, member := range json.Module.Members {
		if member == b {
			return true
		}
	}
	return false
}

func sum(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var items starlark.Iterable
	total := starlark.Value(starlark.MakeInt(0))
	err := starlark.UnpackPositionalArgs(b.Name(), args, kwargs, 1, &items, &total)
	if err != nil {
		return nil, err
	}
	for item := range starlark.Elements(items) {
		switch v := item.(type) {
		case starlark.Int, starlark.Float:
		case starlark.Bool:
			item = starlark.MakeInt(0)
			if v {
				item = starlark.MakeInt(1)
			}
		default:
			return nil, fmt.Errorf("sum: got %s, want numbers", item.Type())
		}
		if total, err = starlark.Binary(syntax.PLUS, total, item); err != nil {
			return nil, err
		}
	}
	return total, nil
}

func round(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var number starlark.Value
	var digits uint8
	if err := starlark.UnpackArgs(b.Name(), args, kwargs, "number", &number, "ndigits?", &digits); err != nil {
		return nil, err
	}
	switch x := number.(type) {
	case starlark.Int:
		return x, nil
	case starlark.Float:
		if len(args)+len(kwargs) == 1 {
			return starlark.NumberToInt(starlark.Float(math.RoundToEven(float64(x))))
		}
		rounded, err := strconv.ParseFloat(strconv.FormatFloat(float64(x), 'f', int(digits), 64), 64)
		return starlark.Float(rounded), err
	}
	return nil, fmt.Errorf("round: got %s, want a number", number.Type())
}

// Decode is json.decode for text from anywhere. The language's own overflows the
// stack on deep nesting, which ends the process.
var Decode = starlark.NewBuiltin("json.decode", func(thread *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var text string
	var fallback starlark.Value
	if err := starlark.UnpackArgs(b.Name(), args, kwargs, "x", &text, "default?", &fallback); err != nil {
		return nil, err
	}
	if _, err := jsonCost(text); err != nil && fallback != nil {
		return fallback, nil
	} else if err != nil {
		return nil, err
	}
	return json.Module.Members["decode"].(*starlark.Builtin).CallInternal(thread, args, kwargs)
})

// jsonCost returns the most that decoding text allocates. The decoder recurses
// without limit, and reads a long number in quadratic time.
func jsonCost(text string) (size int64, err error) {
	depth, digits, quoted := 0, 0, false
	for i := 0; i < len(text); i++ {
		c := text[i]
		digits++
		if quoted || c < '0' || c > '9' {
			digits = 0
		}
		switch {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{':
			depth, size = depth+1, size+tableSize
		case c == '[':
			depth, size = depth+1, size+2*itemSize
		case c == '}' || c == ']':
			depth--
		case c == ':':
			size += entrySize - itemSize
		case c == ',':
			size += itemSize
		}
		if depth > value.MaxDepth || digits > maxBits {
			return 0, fmt.Errorf("json.decode: the text can nest at most %d deep, and a number have at most %d digits", value.MaxDepth, maxBits)
		}
	}
	return size + 3*int64(len(text)), nil
}
