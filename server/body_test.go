package server

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// It counts all that is allocated, which bounds the peak. So it cannot run beside other tests.
func TestARefusedBodyCostsLittleMemory(t *testing.T) {
	const size = 16 << 20
	const turns, fork, steer, settle = "POST /v1/sessions/s/turns", "POST /v1/sessions/s/fork", "POST /v1/sessions/s/steer", "POST /v1/sessions/s/approvals"
	const content = `{"messages":[{"role":"user","content":`
	c := newBed(t).as("a.u")
	c.run("s", "say hi")
	c = c.with(keyHeader, "k") // under which the input is hashed too
	message := func(role string, n int) string {
		return fmt.Sprintf(`{"role":%q,"content":%q},`, role, strings.Repeat("x", n))
	}
	for _, b := range []struct{ request, head, item, tail string }{
		{turns, `{"attachments":[`, `{},`, `{}]}`},
		{turns, `{"attachments":[{"data":[`, `1,`, `1]}]}`},
		{turns, `{"attachments":[{"data":"`, `AAAA`, `"}]}`},
		{turns, `{"attachments":[{"name":"`, `x`, `"}]}`},
		{turns, `{"text":"a","schema":{"anyOf":[`, `{},`, `{}]}}`},
		{turns, `{"text":"a","check":{"tool":"save","args":{"a":[`, `{},`, `{}]}}}`},
		{turns, `{"text":"a","schema":{"anyOf":[` + strings.Repeat(`{},`, 300_000) + `{}]}`, ` `, `}`},
		{completions, `{"response_format":{"type":"json_schema","json_schema":{"schema":{"anyOf":[` + strings.Repeat(`{},`, 300_000) + `{}]}}}`, ` `, `}`},
		{turns, `{"check":{"tries":`, `1`, `}}`},
		{turns, `{"text":"`, `x`, `"}`},
		{turns, `{"text":"\n`, `x`, `"}`},
		{turns, `{"text":"`, "\xff", `"}`},
		{turns, `{`, `"text":"",`, `"text":""}`},
		{turns, `{`, `"\u0061bc":0,`, `"text":""}`},
		{turns, `{"`, `\n`, `":0}`},
		{turns, `{"text":`, `[`, ``},
		{fork, `{"id":"`, `x`, `"}`},
		{steer, `{"text":"`, `x`, `"}`},
		{settle, `{"approved":true,"call_id":"`, `x`, `"}`},
		{settle, `{"approved":true,"call_id":"c","reason":"`, `x`, `"}`},
		{completions, `{"messages":[`, `{},`, `{}]}`},
		{completions, `{"tools":[`, `{},`, `{}]}`},
		{completions, `{"tool_choice":[`, `{},`, `{}]}`},
		{completions, `{"response_format":{"type":"json_schema","json_schema":{"schema":[`, `{},`, `{}]}}}`},
		{completions, content + `[`, `{},`, `{}]}]}`},
		{completions, content + `"\n`, `x`, `"}]}`},
		{completions, content + `[{"type":"image_url","image_url":"`, `AAAA`, `"}]}]}`},
		{completions, `{"messages":[`, `{"role":"user","content":[` + strings.Repeat(`{"text":""},`, 999) + `""]},`, `{}]}`},
		{completions, `{"messages":[`, message("system", 4<<10), message("user", 1) + `{"role":"user"}]}`},
		{completions, `{"messages":[`, message("tool", 5<<20), `{}]}`},
		{completions, `{"response_format":{"type":"json_schema","json_schema":{"schema":{"type":7}}},"messages":[`, message("user", 4<<20), `{"role":"user"}]}`},
	} {
		body := b.head + strings.Repeat(b.item, size/len(b.item)) + b.tail
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		resp := c.open(b.request, strings.NewReader(body))
		answer := must(io.ReadAll(resp.Body))(t)
		resp.Body.Close()
		runtime.ReadMemStats(&after)
		cost := float64(after.TotalAlloc-before.TotalAlloc) / float64(len(body))
		if cost > 4 || len(answer) > 1000 || resp.StatusCode != http.StatusBadRequest && resp.StatusCode != http.StatusConflict {
			t.Errorf("%.70q took %.1f times its size, and got %s", body, cost, resp.Status)
		}
	}
}

// rebuild decodes a value by its elements.
func rebuild(t rapid.TB, v value) (whole any) {
	switch v.kind() {
	case "null":
	case "array":
		list := []any{}
		for _, item := range v.elements() {
			list = append(list, rebuild(t, item))
		}
		return list
	case "object":
		object, name := map[string]any{}, ""
		for i, element := range v.elements() {
			if i%2 == 0 {
				name = rebuild(t, element).(string)
			} else {
				object[name] = rebuild(t, element)
			}
		}
		return object
	default:
		if err := json.Unmarshal(v, &whole); err != nil {
			t.Fatalf("%s: %v", v, err)
		}
	}
	return whole
}

func agreesWithUnmarshal(t rapid.TB, data []byte) {
	var want any
	if body, err := parseBody(data); err == nil && json.Unmarshal(body, &want) == nil {
		if diff := cmp.Diff(want, rebuild(t, body)); diff != "" {
			t.Fatalf("%s\n%s", data, diff)
		}
	}
}

func TestElementsAreThoseThatUnmarshalFinds(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune(`"\,:[]{} né`)), 0, 4, -1)
	var anything func(depth int) *rapid.Generator[any]
	anything = func(depth int) *rapid.Generator[any] {
		leaves := rapid.OneOf(text.AsAny(), rapid.Int8().AsAny(), rapid.SampledFrom([]any{nil, true, false}))
		if depth == 0 {
			return leaves
		}
		inner := anything(depth - 1)
		return rapid.OneOf(leaves, rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(text, inner, 0, 3).AsAny())
	}
	rapid.Check(t, func(rt *rapid.T) {
		object := rapid.MapOfN(text, anything(3), 0, 3).Draw(rt, "object")
		agreesWithUnmarshal(rt, must(json.Marshal(object))(t))
		agreesWithUnmarshal(rt, must(json.MarshalIndent(object, "\r", "\t"))(t))
	})
}

func FuzzElements(f *testing.F) {
	f.Add([]byte(` { "a\"" : [ 1, {}, [ ], null, "\\" ], "b": {"c": true} }`))
	f.Fuzz(func(t *testing.T, data []byte) { agreesWithUnmarshal(t, data) })
}
