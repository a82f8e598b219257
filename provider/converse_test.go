package provider_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/provider"
)

// conversing returns a Bedrock model whose every response is stream, a byte at a time. It
// keeps the latest request in sent.
func conversing(t *testing.T, stream []byte, sent *[]byte) belay.Model {
	return openAt(t, mockllm.Bedrock, "http://model.test", provider.Config{Client: &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		*sent, _ = io.ReadAll(r.Body)
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(iotest.OneByteReader(bytes.NewReader(stream)))}, nil
	})}})
}

func TestBedrockRecordings(t *testing.T) {
	dir := testenv.Shared(t, "recordings-extra")
	index, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	check(t, err)
	var all map[string]*recording
	check(t, json.Unmarshal(index, &all))
	sealed, found := regexp.MustCompile(`"(?:signature|redactedContent)":"[^"]+"`), 0
	for name, want := range all {
		if !strings.HasPrefix(name, "bedrock/") {
			continue
		}
		stream, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		var sent []byte
		m, k := conversing(t, stream, &sent), newTalk(t)
		reply := k.round(m)
		equal(t, name, reply.Message.Text, want.Text)
		equal(t, name+" calls", len(reply.Message.ToolCalls), len(want.Calls))
		if u := reply.Usage; u.InputTokens == 0 || u.OutputTokens == 0 {
			t.Errorf("%s: usage %+v", name, u)
		}
		k.user("More").round(m)
		for _, reasoning := range sealed.FindAll(stream, -1) {
			found++
			contain(t, string(sent), string(reasoning))
		}

		end := bytes.Index(stream, []byte("stopReason"))
		for size := 0; size < end; size += 97 {
			if _, err := conversing(t, stream[:size], &sent).Generate(t.Context(), ask("Hi"), nil); err == nil {
				t.Fatalf("%s: its first %d bytes passed for a whole reply", name, size)
			}
		}
	}
	if found < 3 {
		t.Errorf("only %d blocks of reasoning", found)
	}
}

func TestBedrockServerToolsAndCitations(t *testing.T) {
	var stream, sent []byte
	for _, event := range [][2]string{
		{"messageStart", `{"role":"assistant"}`},
		{"contentBlockStart", `{"contentBlockIndex":0,"start":{"toolUse":{"name":"nova_grounding","toolUseId":"s","type":"server_tool_use"}}}`},
		{"contentBlockDelta", `{"contentBlockIndex":0,"delta":{"toolUse":{"input":"{\"query\":\"x\"}"}}}`},
		{"contentBlockStart", `{"contentBlockIndex":1,"start":{"toolResult":{"toolUseId":"s","type":"nova_grounding_result"}}}`},
		{"contentBlockDelta", `{"contentBlockIndex":1,"delta":{"toolResult":[{"text":"not the answer"}]}}`},
		{"contentBlockDelta", `{"delta":{"text":"Cold."},"contentBlockIndex":2}`},
		{"contentBlockDelta", `{"contentBlockIndex":2,"delta":{"citation":{"title":"Oslo","location":{"web":{"url":"https://a.test/","domain":"a.test"}}}}}`},
		{"contentBlockDelta", `{"contentBlockIndex":2,"delta":{"citation":{"title":"A file","source":"doc-1","location":{"documentPage":{"start":1}}}}}`},
		{"contentBlockStart", `{"contentBlockIndex":3,"start":{"toolUse":{"name":"look","toolUseId":"a","type":"tool_use"}}}`},
		{"contentBlockStart", `{"contentBlockIndex":4,"start":{"toolUse":{"name":"save","toolUseId":"b"}}}`},
		{"contentBlockDelta", `{"contentBlockIndex":4,"delta":{"toolUse":{"input":"{\"a\": "}}}`},
		{"contentBlockDelta", `{"contentBlockIndex":3,"delta":{"toolUse":{"input":""}}}`},
		{"contentBlockDelta", `{"contentBlockIndex":4,"delta":{"toolUse":{"input":"1}"}}}`},
		{"messageStop", `{"stopReason":"tool_use"}`},
		{"metadata", `{"usage":{"inputTokens":3,"cacheReadInputTokens":100,"cacheWriteInputTokens":20,"outputTokens":7}}`},
	} {
		stream = append(stream, mockllm.Frame("event", event[0], event[1])...)
	}
	equal(t, "reply", newTalk(t).round(conversing(t, stream, &sent)), &belay.Reply{
		Message: belay.Message{
			Role: belay.RoleAssistant, Text: "Cold.", Citations: []belay.Citation{{URL: "https://a.test/", Title: "Oslo"}},
			ToolCalls: []belay.ToolCall{{ID: "a", Name: "look", Args: []byte("{}")}, {ID: "b", Name: "save", Args: []byte(`{"a": 1}`)}},
		},
		Usage: belay.Usage{InputTokens: 123, CachedTokens: 100, CacheWriteTokens: 20, OutputTokens: 7},
	})
	equal(t, "what AWS's client reads", readWithSDK(t, stream), list(
		"0 nova_grounding s server_tool_use", `0 {"query":"x"}`, "https://a.test/ Oslo", "3 look a tool_use", "4 save b ", `4 {"a": `, "3 ", "4 1}"))
}

// readWithSDK returns the pieces of calls and the cited pages, to show that a stream is as Bedrock spells it.
func readWithSDK(t *testing.T, stream []byte) (pieces []string) {
	client := bedrockruntime.New(bedrockruntime.Options{
		Region: "test", BaseEndpoint: new("https://model.test"), Credentials: credentials.NewStaticCredentialsProvider("id", "key", ""),
		HTTPClient: &http.Client{Transport: roundTripper(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(stream))}, nil
		})},
	})
	out, err := client.ConverseStream(t.Context(), &bedrockruntime.ConverseStreamInput{ModelId: new("m")})
	check(t, err)
	defer out.GetStream().Close()
	for event := range out.GetStream().Events() {
		switch e := event.(type) {
		case *types.ConverseStreamOutputMemberContentBlockStart:
			if call, ok := e.Value.Start.(*types.ContentBlockStartMemberToolUse); ok {
				pieces = append(pieces, fmt.Sprintf("%d %s %s %s", *e.Value.ContentBlockIndex, *call.Value.Name, *call.Value.ToolUseId, call.Value.Type))
			}
		case *types.ConverseStreamOutputMemberContentBlockDelta:
			switch delta := e.Value.Delta.(type) {
			case *types.ContentBlockDeltaMemberToolUse:
				pieces = append(pieces, fmt.Sprintf("%d %s", *e.Value.ContentBlockIndex, *delta.Value.Input))
			case *types.ContentBlockDeltaMemberCitation:
				if page, ok := delta.Value.Location.(*types.CitationLocationMemberWeb); ok {
					pieces = append(pieces, *page.Value.Url+" "+*delta.Value.Title)
				}
			}
		}
	}
	check(t, out.GetStream().Err())
	return pieces
}

// Other families refuse cache points, a file in a result, and text beside a call or a result.
func TestBedrockOtherFamilies(t *testing.T) {
	s := mockllm.New(t, mockllm.Reply{Status: http.StatusBadRequest, Text: "Conversation blocks and tool result blocks cannot be provided in the same turn."}, mockllm.Say("ok"))
	k := newTalk(t, "shot")
	k.add(belay.Message{Text: "I will look.", ToolCalls: []belay.ToolCall{{ID: "a", Name: "shot"}}}, image)
	k.Messages[2].ToolOutputs[0].Files = 1
	k.round(connectAs(t, s, mockllm.Bedrock, provider.Config{}, "bedrock/meta.llama-mock"))

	got := last(s).Messages
	equal(t, "cache points", bytes.Contains(last(s).Body, []byte("cachePoint")), false)
	equal(t, "text beside the call and the result", got[1].Text+got[2].Text, "")
	equal(t, "files in the result, and after it", list(len(got[2].Files), len(got[4].Files)), list(0, 1))
}

// The checksums would stop almost all of what FuzzResponse tries.
func FuzzBedrockEvent(f *testing.F) {
	f.Add("contentBlockDelta", `{"delta":{"reasoningContent":{"text":"a","signature":"b","redactedContent":"YQ=="}}}`)
	f.Add("contentBlockStart", `{"start":{"toolUse":{"name":"f","toolUseId":"a","input":{}}}}`)
	f.Fuzz(func(t *testing.T, name, payload string) {
		var sent []byte
		stream := mockllm.Frame("event", name, payload) + mockllm.Frame("event", "messageStop", `{"stopReason":"end_turn"}`)
		m, k := conversing(t, []byte(stream), &sent), newTalk(t, "f")
		if reply, err := m.Generate(k.ctx, &k.Request, nil); err == nil {
			k.add(reply.Message)
			k.user("More").round(m)
		}
		if !json.Valid(sent) {
			t.Fatalf("sent %q", sent)
		}
	})
}
