package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/text/textfile"
)

// An object is a JSON object whose keys may be in PascalCase or snake_case. They
// are held, and asked for, in lower case and without underscores.
type object map[string]json.RawMessage

// maxValues bounds the memory of a decoded answer, where a value of three bytes can take a hundred.
const maxValues = 500_000

// countValues errs on the high side, since it also counts what is inside strings.
func countValues(data []byte) int {
	return bytes.Count(data, []byte(",")) + bytes.Count(data, []byte("{")) + bytes.Count(data, []byte("["))
}

func parseObject(data []byte) (object, error) {
	if countValues(data) > maxValues {
		return nil, fmt.Errorf("the answer is over the limit of %d JSON values", maxValues)
	}
	text, err := textfile.Decode(data, "the answer")
	if err != nil {
		return nil, err
	}
	var given map[string]json.RawMessage
	if json.Unmarshal(text, &given) != nil || given == nil {
		return nil, errors.New("the answer is not a JSON object")
	}
	o := make(object, len(given))
	for key, value := range given {
		if string(value) != "null" {
			o[strings.ToLower(strings.ReplaceAll(key, "_", ""))] = value
		}
	}
	return o, nil
}

// text returns the first of keys that has a string or a number.
func (o object) text(keys ...string) string {
	for _, key := range keys {
		if o[key] == nil {
			continue
		}
		var text string
		var number json.Number
		if json.Unmarshal(o[key], &text) != nil && json.Unmarshal(o[key], &number) == nil {
			text = number.String()
		}
		text = strings.TrimSpace(text)
		if text != "" {
			return text
		}
	}
	return ""
}

// total returns the size of a whole listing, or -1 if it is not stated.
func (o object) total() int {
	if n, err := strconv.Atoi(o.text("totalcount", "total")); err == nil && n >= 0 {
		return n
	}
	return -1
}

// list reads an array of strings, or one string with commas.
func (o object) list(key string) (items []string) {
	var given []string
	if o[key] != nil && json.Unmarshal(o[key], &given) != nil {
		given = strings.Split(o.text(key), ",")
	}
	for _, item := range given {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// objects returns the items of the first of keys that has any. One that is no object is empty.
func (o object) objects(keys ...string) (objects []object) {
	for _, key := range keys {
		var items []json.RawMessage
		if json.Unmarshal(o[key], &items) != nil || len(items) == 0 {
			continue
		}
		for _, item := range items {
			one, _ := parseObject(item)
			objects = append(objects, one)
		}
		break
	}
	return objects
}
