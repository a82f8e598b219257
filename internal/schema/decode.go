package schema

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// Parse decodes JSON for [Schema.Check]. Numbers keep their digits, as [json.Number].
func Parse(data []byte) (value any, err error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if dec.Decode(&value) != nil || len(bytes.Trim(data[dec.InputOffset():], " \t\r\n")) > 0 {
		return nil, json.Unmarshal(data, new(json.RawMessage)) // its errors all have an offset
	}
	return value, nil
}

// Decode unmarshals a value that fits the schema of v's type. Unlike
// encoding/json, and like JSON Schema, it takes 3.0 and 1e3 for integers.
func Decode(data []byte, v any) error {
	err := json.Unmarshal(data, v)
	if err == nil || !json.Valid(data) {
		return err
	}
	plain := withPlainIntegers(data)
	if bytes.Equal(plain, data) {
		return err
	}
	reflect.ValueOf(v).Elem().SetZero()
	return json.Unmarshal(plain, v)
}

// withPlainIntegers respells the integers in valid JSON, and changes no value.
func withPlainIntegers(data []byte) []byte {
	out := make([]byte, 0, len(data))
	for len(data) > 0 {
		end := 1
		switch c := data[0]; {
		case c == '"':
			for ; data[end] != '"'; end++ {
				if data[end] == '\\' {
					end++
				}
			}
			end++
		case c == '-' || '0' <= c && c <= '9':
			end = len(data) - len(bytes.TrimLeft(data, "0123456789+-.eE"))
			if plain, ok := parseDecimal(json.Number(data[:end])).plainInteger(); ok {
				out, data = append(out, plain...), data[end:]
				continue
			}
		}
		out, data = append(out, data[:end]...), data[end:]
	}
	return out
}
