package jsonx

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func explain(text string) error {
	var into struct {
		A     int `json:"a"`
		Items []struct {
			Name string `json:"name"`
		} `json:"items"`
	}
	dec := json.NewDecoder(bytes.NewReader([]byte(text)))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&into); err != nil || !json.Valid([]byte(text)) {
		return Explain([]byte(text), err)
	}
	return nil
}

var slips = map[string]string{
	" \n":                               "it is empty",
	"{\r\n\"a\": 1,\r\n}":               "line 2 is not valid JSON, at column 7: remove the comma before the closing }",
	"{\n\"a\": 1\n\"b\": 2}":            "line 3 is not valid JSON, at column 1: a comma or a closing bracket is missing",
	"{\n\"a\": [1,\n\n":                 "line 2 is not valid JSON, at column 9: it ends too soon",
	"{\n\"a\": tr":                      "line 2 is not valid JSON, at column 8: it ends too soon",
	"{\n// note\n}":                     "line 2 is not valid JSON, at column 1: JSON has no comments",
	"{\"é\": “x”}":                      `line 1 is not valid JSON, at column 7: strings go in straight double quotes ("), not “`,
	"{\n'a': 1}":                        "line 2 is not valid JSON, at column 1: strings go in straight double quotes",
	"{\na: 1}":                          "line 2 is not valid JSON, at column 1: a key in double quotes belongs here",
	`{"a" 1}`:                           "line 1 is not valid JSON, at column 6: a colon is missing",
	`{"a": True}`:                       "line 1 is not valid JSON, at column 7: 'T' cannot stand here",
	`{"a": "\d"}`:                       "line 1 is not valid JSON, at column 9: a backslash in a string must be doubled",
	"{\"a\": \"x,\n\"b\": 1}":           "line 1 is not valid JSON, at column 10: a string must close on its line",
	"{}\n}":                             "line 2 is not valid JSON, at column 1: there is more after the end",
	"\n[]":                              "line 2: it has a JSON array where an object belongs",
	"{\n\"a\": \"1\"\n}":                "line 2: a has a JSON string where a whole number belongs",
	"{\"items\": [{},\n{\"name\": 1}]}": "line 2: name has a JSON number where a string belongs",
	"{\"a\": 1,\n\"b\": 2}":             `line 2: unknown field "b"`,
}

func TestExplainGivesTheLineAndTheCause(t *testing.T) {
	for text, want := range slips {
		if err := explain(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func FuzzExplain(f *testing.F) {
	for text := range slips {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		err := explain(text)
		if err != nil && !strings.HasPrefix(err.Error(), "line ") && strings.TrimSpace(text) != "" {
			t.Fatalf("no line in %q", err)
		}
	})
}
