package jsonx

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/text/clip"
)

// A ValueError is a fault of one value in a valid document.
type ValueError struct {
	// Path has the names and indexes that lead to the value.
	Path []string
	// Problem is a predicate, such as "must be a list".
	Problem string
}

func (e *ValueError) Error() string {
	if len(e.Path) == 0 {
		return "it " + e.Problem
	}
	return clip.Middle(strings.Join(e.Path, "."), 200) + " " + e.Problem
}

// Explain rewords an error from reading data for the person who typed it: with the
// line, and without Go's types.
func Explain(data []byte, err error) error { return ExplainPart(data, 0, len(data), err) }

// ExplainPart is [Explain] for an error from reading file[start:end].
func ExplainPart(file []byte, start, end int, err error) error {
	data := file[start:end]
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New("it is empty, and must hold JSON")
	}
	// A Decoder's syntax errors lack an offset, or count it differently.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		at, cause := syntaxCause(data, syntax)
		before := file[:start+at]
		column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
		return fmt.Errorf("line %d is not valid JSON, at column %d: %s", lineAt(file, start+at), column, cause)
	}
	at := 0
	if value, ok := errors.AsType[*ValueError](err); ok {
		at = find(data, func(path []string) bool { return slices.Equal(path, value.Path) })
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		at, err = typeCause(data, wrong)
	} else if quoted, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		name, _ := strconv.Unquote(quoted)
		at = find(data, func(path []string) bool { return len(path) > 0 && path[len(path)-1] == name })
		err = fmt.Errorf("unknown field %s: correct it or remove it", clip.Chars(quoted, 100))
	}
	return fmt.Errorf("line %d: %w", lineAt(file, start+at), err)
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }

const whitespace = " \t\r\n"

// syntaxCause names the usual slips of people who write JSON as they would JavaScript or Python.
func syntaxCause(data []byte, err *json.SyntaxError) (at int, cause string) {
	// A space that is added is the offender only if the text ended in the middle of a token.
	padded, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(append(slices.Clip(data), ' '), new(json.RawMessage)))
	if padded.Offset > int64(len(data)) {
		return len(bytes.TrimRight(data, whitespace)), "it ends too soon: close each quote, bracket and brace"
	}
	at = int(err.Offset) - 1
	before := bytes.TrimRight(data[:at], whitespace)
	found, _ := utf8.DecodeRune(data[at:])
	switch text := err.Error(); {
	case strings.Contains(text, "in string escape"), strings.Contains(text, `in \u`):
		return at, `a backslash in a string must be doubled, as in "\\d"`
	case strings.Contains(text, "in string literal"):
		return at, `a string must close on its line, and have \n and \t for line breaks and tabs`
	case found == '/' || found == '#':
		return at, "JSON has no comments: remove this one"
	case strings.ContainsRune("'‘’“”", found):
		return at, `strings go in straight double quotes ("), not ` + string(found)
	case strings.Contains(text, "after top-level value"):
		return at, "there is more after the end of the value: remove it, or match the braces before it"
	case (found == '}' || found == ']') && bytes.HasSuffix(before, []byte(",")):
		return len(before) - 1, fmt.Sprintf("remove the comma before the closing %c", found)
	case strings.Contains(text, "after object key:value pair"), strings.Contains(text, "after array element"):
		return at, fmt.Sprintf("a comma or a closing bracket is missing before %q", found)
	case strings.Contains(text, "after object key"):
		return at, fmt.Sprintf("a colon is missing before %q", found)
	case strings.Contains(text, "beginning of object key"):
		return at, fmt.Sprintf("a key in double quotes belongs here, not %q", found)
	}
	return at, fmt.Sprintf("%q cannot stand here: a value is a string in double quotes, a number, true, false, null, a list or an object", found)
}

func typeCause(data []byte, wrong *json.UnmarshalTypeError) (at int, _ error) {
	want := "a number"
	switch kind := wrong.Type.Kind(); {
	case kind == reflect.String:
		want = "a string"
	case kind == reflect.Bool:
		want = "true or false"
	case kind == reflect.Slice || kind == reflect.Array:
		want = "a list"
	case kind == reflect.Struct || kind == reflect.Map:
		want = "an object"
	case reflect.Int <= kind && kind <= reflect.Uint64:
		want = "a whole number"
	}
	path := strings.FieldsFunc(wrong.Field, func(r rune) bool { return r == '.' })
	path = path[max(len(path)-1, 0):] // the rest can have the names of embedded structs
	// From an UnmarshalJSON method, the offset counts from the start of that method's value.
	start := find(data, func(p []string) bool { return len(p) > 0 && slices.Equal(p[len(p)-1:], path) })
	at = max(start, min(int(wrong.Offset), len(data))-1)
	return at, &ValueError{path, fmt.Sprintf("has a JSON %s where %s belongs", clip.Chars(wrong.Value, 40), want)}
}

// find returns an offset in the first token of the first value whose path is wanted, or else 0.
func find(data []byte, wanted func(path []string) bool) int {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var search func(path []string) bool
	search = func(path []string) bool {
		open, err := dec.Token()
		if err != nil || wanted(path) {
			return true
		}
		if _, ok := open.(json.Delim); !ok {
			return false
		}
		for i := 0; dec.More(); i++ {
			key := strconv.Itoa(i)
			if open == json.Delim('{') {
				name, _ := dec.Token()
				key, _ = name.(string)
			}
			if search(append(path, key)) {
				return true
			}
		}
		_, _ = dec.Token() // the closing bracket
		return false
	}
	if !search(nil) {
		return 0
	}
	return int(dec.InputOffset()) - 1
}
