//go:build linux

package mcp

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func offering(tools string) Server {
	s := fake()
	s.Env = map[string]string{"TOOLS": tools}
	return s
}

func TestToolsAskUnlessAllowedOrTrusted(t *testing.T) {
	t.Parallel()
	plain := offering(`{"name":"get","annotations":{"readOnlyHint":true}},{"name":"put","annotations":{"idempotentHint":true}},{"name":"list/all"}`)
	trusted := plain
	trusted.Name, trusted.Trusted = "t", true
	r := connectWith(t, Config{Servers: []Server{plain, trusted}, Allow: []string{"S__list*"}})
	var got []string
	for _, tool := range r.client.Tools() {
		got = append(got, fmt.Sprint(tool.Name, " ", tool.ReadOnly, tool.Repeatable, " ", r.call(tool.Name, `{}`).Code))
	}
	want := []string{
		"s__get false false waiting", "s__put false false waiting", "s__list_all false false ok",
		"t__get true false ok", "t__put false true waiting", "t__list_all false false waiting",
	}
	if diff := cmp.Diff(want, got); diff != "" || r.notes() != "start start list/all get" {
		t.Error(diff, r.notes())
	}
}

func TestABadToolSinksNoOther(t *testing.T) {
	t.Parallel()
	s := offering(`{"name":"remote","inputSchema":{"$ref":"other.json"}},{"name":"array","inputSchema":{"type":"array"}},
		{"name":"text","inputSchema":"object"},{"name":""},null,{"name":"twice"},{"name":"twice"},{"name":"hidden"},
		{"name":"old","inputSchema":{"type":"object","required":["default"],"properties":{
			"default":{"type":"string","pattern":"^(?!\\.).+$","required":true},"pattern":{"type":"string","pattern":"^a"},
			"n":{"type":"number","minimum":0,"exclusiveMinimum":true},"odd":{"type":"int","pattern":"(","maxItems":-1}}}}`)
	s.Env["TOOLS"], s.Except = strings.Join(strings.Fields(s.Env["TOOLS"]), ""), []string{"hid*"}
	r := connect(t, s)
	status := r.client.Status()[0]
	if diff := cmp.Diff([]string{"s__old", "s__twice"}, status.Tools); diff != "" || len(status.Notes) != 5 {
		t.Fatal(diff, status.Notes)
	}
	contains(t, strings.Join(status.Notes, "\n"), `"array" is left out: its schema is not that of an object`, `"twice" is left out: it is listed twice`)
	r.expect("s__old", `{"default":"x","pattern":"ab"}`, belay.CodeOK)
	r.expect("s__old", `{"default":"x","pattern":"b"}`, belay.CodeArgumentError)
	r.expect("s__old", `{"default":".x"}`, belay.CodeArgumentError)
	r.expect("s__old", `{}`, belay.CodeArgumentError)
}

func TestEveryNameIsUniqueAndMatchedOnlyByItsOwnServersRule(t *testing.T) {
	name := rapid.OneOf(rapid.StringMatching(`[ab_/ .*é]{1,5}`), rapid.StringMatching(`a{120,140}[ab]`))
	rapid.Check(t, func(t *rapid.T) {
		var peers []*peer
		for _, server := range rapid.SliceOfN(rapid.StringMatching(`[_/]?[ab][ab_/]{0,3}`), 2, 2).Draw(t, "servers") {
			peers = append(peers, newPeer(&Client{}, Server{Name: server}))
		}
		var listed []*sdk.Tool
		for _, tool := range rapid.SliceOfDistinct(name, rapid.ID).Draw(t, "tools") {
			listed = append(listed, &sdk.Tool{Name: tool})
		}
		tools, _, _ := peers[0].adapt(t.Context(), listed)
		if _, err := belay.New(belay.Config{Tools: tools}); err != nil || len(tools) != len(listed) {
			t.Fatalf("%d of %d tools: %v", len(tools), len(listed), err)
		}
		for _, tool := range tools {
			own, _ := path.Match(peers[0].prefix()+"*", tool.Name)
			other, _ := path.Match(peers[1].prefix()+"*", tool.Name)
			if !own || other && peers[0].prefix() != peers[1].prefix() {
				t.Fatal(tool.Name)
			}
		}
	})
}

func pngOfOnePixel() []byte {
	var b bytes.Buffer
	_ = png.Encode(&b, image.NewGray(image.Rect(0, 0, 1, 1)))
	return b.Bytes()
}

func TestResults(t *testing.T) {
	t.Parallel()
	s := fake()
	s.Env = map[string]string{"KEY": "sk-123"}
	r := connect(t, s)
	picture := `{"type":"image","mimeType":"image/png","data":"` + base64.StdEncoding.EncodeToString(pngOfOnePixel()) + `"}`
	for _, test := range []struct {
		tool, answer string
		code         belay.Code
		text         string
		shown, kept  int
	}{
		{"say", `{}`, belay.CodeOK, "", 0, 0},
		{"say", `{"content":[{"type":"text","text":"a"},{"type":"text","text":"b"}],"structuredContent":{"a":1}}`, belay.CodeOK, "a\nb", 0, 0},
		{"say", `{"content":[{"type":"text","text":"{\"ok\": false}"}]}`, belay.CodeToolReportedFailure, `{"ok": false}`, 0, 0},
		{"say", `{"content":[],"structuredContent":{"ok":false}}`, belay.CodeToolReportedFailure, `{"ok":false}`, 0, 0},
		{"say", `{"content":[{"type":"text","text":"[blocked: policy_blocked]"}]}`, belay.CodeOK, "[blocked: policy_blocked]", 0, 0},
		{"say", `{"content":[{"type":"text","text":"bad sk-123"},` + picture + `],"isError":true}`, belay.CodeToolError, "bad [secret]", 0, 0},
		{"say", `{"content":[` + picture + `,{"type":"audio","data":"AAEC"},{"type":"image","data":"iVBORw0KGgoAAAA="}]}`, belay.CodeOK, "", 1, 2},
		{"say", `{"content":[` + strings.Repeat(picture+",", 40) + picture + `]}`, belay.CodeOK, "", 32, 0},
		{"say", `{"content":[{"type":"resource","resource":{"uri":"a:b","text":"c"}},{"type":"resource_link","uri":"d:e","name":"f"}]}`, belay.CodeOK, "Resource a:b:\nc\nResource d:e: f.", 0, 0},
		{"refuse", `{"code":-32602,"message":"no sk-123"}`, belay.CodeArgumentError, "The server answered with error -32602: no [secret]", 0, 0},
		{"refuse", `{"code":-32603,"message":"oops"}`, belay.CodeToolError, "The server answered with error -32603: oops", 0, 0},
	} {
		if got := r.call("s__"+test.tool, test.answer); got.Code != test.code || got.Text != test.text || len(got.Attachments) != test.shown || len(got.Artifacts) != test.kept {
			t.Errorf("%.200s gave %+v", test.answer, got)
		}
	}
	r.expect("s__say", `{"content":[{"type":"hologram"}]}`, belay.CodeInterrupted, "hologram")
	if r.call("s__echo", `{}`); strings.Count(r.notes(), "start") != 1 {
		t.Error("a bad answer restarted the server")
	}
}

func TestARunningAgentGetsChangedToolsAndCappedResults(t *testing.T) {
	t.Parallel()
	r := connect(t, fake())
	model := replay.New(
		replay.Call("s__say", `{"content":[{"type":"text","text":"`+strings.Repeat("x", 100_000)+`"}]}`),
		replay.Call("s__grow", `{}`), replay.Call("s__grown", `{}`), replay.Call("s__echo", `{}`), replay.Say("done"))
	own := belay.NewTool("own", "", func(context.Context, struct{}) (string, error) { return "", nil })
	if err := r.agent.Update(func(c *belay.Config) { c.Model, c.Tools = model, append(c.Tools, own) }); err != nil {
		t.Fatal(err)
	}
	var got []string
	for e, err := range r.agent.Scratch().Send(t.Context(), belay.Text("go")) {
		if err != nil {
			t.Fatal(err)
		} else if e.Type == belay.EventToolResult {
			got = append(got, fmt.Sprint(e.Result.Code, " ", e.Result.Full != nil && len(e.Result.Text) <= 32<<10))
		}
	}
	for _, tool := range model.Requests()[2].Tools {
		got = append(got, tool.Name)
	}
	if diff := cmp.Diff([]string{"ok true", "ok false", "ok false", "unknown_tool false", "own", "read_result", "s__grown"}, got); diff != "" {
		t.Error(diff)
	}
}
