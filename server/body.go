package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/text/clip"
)

// This file reads a request's body in place, one value at a time, so that a limit holds before
// memory is spent on what exceeds it. json.Unmarshal builds a whole list first, which for a
// body of "{}," takes over 100 times its size: see TestARefusedBodyCostsLittleMemory.

const (
	// maxText is the most that one prompt or message takes.
	maxText = 8 << 20
	// maxField bounds an id, a name or a number, which an error may quote.
	maxField = 4 << 10
	// maxDocument bounds a schema or a call's arguments, which are later decoded whole.
	maxDocument = 1 << 20
	// maxSchemaTokens bounds what a schema takes once compiled, where a "{}" has kilobytes.
	maxSchemaTokens = 30_000
)

func (x *exchange) readBody() (data []byte, err error) {
	if x.r.ContentLength > 0 { // a buffer that grows would double the cost
		data = make([]byte, x.r.ContentLength)
		_, err = io.ReadFull(x.r.Body, data)
	} else {
		data, err = io.ReadAll(io.LimitReader(x.r.Body, x.config.MaxBody+1))
	}
	switch {
	case err != nil:
		return nil, invalid("the body could not be read: %v", err)
	case int64(len(data)) > x.config.MaxBody:
		return nil, x.tooLarge()
	}
	x.awaitBody(0)
	return data, nil
}

func (x *exchange) tooLarge() error {
	x.w.Header().Set("Connection", "close") // rather than wait for the rest
	return refuse(http.StatusRequestEntityTooLarge, "too_large", "the body is over the limit of %d bytes", x.config.MaxBody)
}

// takeBody returns the body once, so that a long response does not keep it in memory.
func (x *exchange) takeBody() []byte {
	body := x.body
	x.body = nil
	return body
}

// decode reads the body of one of Belay's own routes.
func (x *exchange) decode(into fields) error {
	body, err := parseBody(x.takeBody())
	if err != nil {
		return err
	}
	return into.readExactly("", body)
}

// A value is valid JSON with no space around it, and part of a body. It is nil if it is absent or null.
type value []byte

// parseBody takes no body for an empty object.
func parseBody(data []byte) (value, error) {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	switch {
	case len(data) == 0:
		return nil, nil
	case !utf8.Valid(data):
		return nil, invalid("the body is not UTF-8: convert its text, or send a file as an attachment")
	case !json.Valid(data):
		return nil, invalid("the body is not the JSON that /openapi.json describes: %v", json.Unmarshal(data, new(struct{})))
	case data[0] != '{':
		return nil, invalid("the body must be a JSON object")
	}
	return data, nil
}

func (v value) kind() string {
	if v == nil {
		return "null"
	}
	switch v[0] {
	case '{':
		return "object"
	case '[':
		return "array"
	case '"':
		return "string"
	case 't', 'f':
		return "bool"
	}
	return "number"
}

func (v value) misplaced(name string) error {
	return invalid("%s cannot be a JSON %s: see /openapi.json", name, v.kind())
}

// elements yields an array's items, or an object's names and values in turn.
func (v value) elements() iter.Seq2[int, value] {
	return func(yield func(int, value) bool) {
		n, start, depth, quoted := 0, 1, 0, false
		for i := 1; i < len(v); i++ {
			switch c := v[i]; {
			case c == '\\':
				i++
			case c == '"':
				quoted = !quoted
			case quoted:
			case c == '{' || c == '[':
				depth++
			case depth > 0 && (c == '}' || c == ']'):
				depth--
			case depth == 0 && (c == ',' || c == ':' || i == len(v)-1):
				element := value(bytes.TrimSpace(v[start:i]))
				if len(element) == 0 {
					return
				}
				if element[0] == 'n' {
					element = nil
				}
				if !yield(n, element) {
					return
				}
				n, start = n+1, i+1
			}
		}
	}
}

// items returns those of an array that has no more than limit.
func (v value) items(name string, limit int) ([]value, error) {
	if v != nil && v.kind() != "array" {
		return nil, v.misplaced(name)
	}
	var items []value
	for i, item := range v.elements() {
		if i == limit {
			return nil, invalid("%s can have at most %d items", name, limit)
		}
		items = append(items, item)
	}
	return items, nil
}

// A longText is a string that can be as long as a prompt.
type longText string

func textTooLong(name string) error {
	return invalid("%s is over the limit of %d MiB: put the text in a file that a tool can read", name, maxText>>20)
}

func checkSchemaSize(schema json.RawMessage) error {
	tokens := json.NewDecoder(bytes.NewReader(schema))
	tokens.UseNumber()
	for range maxSchemaTokens {
		_, _ = tokens.Token() // it is valid, so this fails only at its end
		if tokens.InputOffset() == int64(len(schema)) {
			return nil
		}
	}
	return invalid("the schema has over %d names, values and brackets: define what repeats once, in $defs", maxSchemaTokens)
}

// decode stores the value in a *value, *longText, *[]byte, *json.RawMessage, *string, *int, *bool or **bool.
func (v value) decode(name string, into any) error {
	limit := maxField
	switch into := into.(type) {
	case *value:
		*into = v
		return nil
	case *json.RawMessage:
		limit = maxDocument
	case *longText, *[]byte:
		if v != nil && v.kind() != "string" {
			return v.misplaced(name)
		}
		limit = len(v)
	}
	switch {
	case v == nil:
		return nil
	case len(v) > limit:
		return invalid("%s is over its limit of %d KiB", name, limit>>10)
	}
	err := json.Unmarshal(v, into)
	if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return v.misplaced(name)
	} else if err != nil {
		return invalid("%s must be a string of base64", name)
	}
	return nil
}

// fields says where the members of an object go, as [value.decode] takes them.
type fields []field

type field struct {
	name string
	into any
}

// read decodes the object at a path, which ends with a dot unless it is empty. It
// returns the name of a member that has no field, if there is one.
func (f fields) read(path string, object value) (unknown value, _ error) {
	if object != nil && object.kind() != "object" {
		return nil, object.misplaced(strings.TrimSuffix(path, "."))
	}
	// Each field is decoded once, however often its name is repeated.
	found := make([]value, len(f))
	var name value
	for i, element := range object.elements() {
		if i%2 == 0 {
			name = element
		} else if at := f.index(name); at >= 0 {
			found[at] = element
		} else if unknown == nil {
			unknown = name
		}
	}
	for i, v := range found {
		if v == nil {
			continue
		}
		if err := v.decode(path+f[i].name, f[i].into); err != nil {
			return nil, err
		}
	}
	return unknown, nil
}

// readExactly refuses a member that has no field, since it is more likely a slip than meant to do nothing.
func (f fields) readExactly(path string, object value) error {
	unknown, err := f.read(path, object)
	if unknown != nil {
		return invalid("the body has the unknown field %s%s: see /openapi.json", path, clip.Line(string(unknown[:min(len(unknown), 100)]), 80))
	}
	return err
}

// index ignores case, as encoding/json does.
func (f fields) index(quoted value) int {
	if len(quoted) > maxField {
		return -1
	}
	name := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(name, '\\') >= 0 {
		unescaped, _ := strconv.Unquote(string(quoted)) // Go has JSON's escapes for whatever a field's name has
		name = value(unescaped)
	}
	for i := range f {
		if bytes.EqualFold(name, []byte(f[i].name)) {
			return i
		}
	}
	return -1
}
