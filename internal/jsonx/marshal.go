// Package jsonx holds the few JSON operations that encoding/json lacks.
package jsonx

import (
	"bytes"
	"encoding/json"
	"strings"
)

// Marshal is [json.Marshal] without the escaping of <, > and &, which costs tokens and is
// hard to read.
func Marshal(v any) ([]byte, error) { return Append(nil, v) }

// Append appends what [Marshal] returns to b.
func Append(b []byte, v any) ([]byte, error) {
	buf := bytes.NewBuffer(b)
	enc := json.NewEncoder(buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return b, err
	}
	return buf.Bytes()[:buf.Len()-1], nil // less Encode's newline
}

// Quote returns s as a JSON string.
func Quote(s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(make([]byte, 0, len(s)+2), '"'), s...), '"')
	}
	b, _ := Marshal(s) // a string always encodes
	return b
}

// Compact returns valid JSON without its spaces, and anything else as it is.
func Compact(data []byte) []byte {
	var buf bytes.Buffer
	if json.Compact(&buf, data) != nil {
		return data
	}
	return buf.Bytes()
}

// Canonical returns the same bytes for values that differ only in spaces,
// escapes and the order of keys. What is not JSON comes back as it is.
func Canonical(data []byte) []byte {
	if isPlain(data) {
		return data
	}
	return reencode(data)
}

// isPlain reports whether data has nothing to respell or to sort, as is so for
// most calls with one argument.
func isPlain(data []byte) bool {
	inString := false
	for _, c := range data {
		switch {
		case c == '"':
			inString = !inString
		case c < ' ' || c > '~' || c == '\\' || c == '<' || c == '>' || c == '&', !inString && (c == ' ' || c == ','):
			return false
		}
	}
	return true
}

func reencode(data []byte) []byte {
	var v any
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if !json.Valid(data) || dec.Decode(&v) != nil {
		return data
	}
	out, _ := json.Marshal(v) // what was decoded encodes
	return out
}
