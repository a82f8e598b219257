package provider_test

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/provider"
)

type recordedCall struct {
	Name string
	Args any
}

type recording struct {
	Text  string
	Calls []recordedCall `json:"tool_calls"`
	Cited []string

	wire   provider.Wire
	stream []byte
}

func loadRecordings(t testing.TB) map[string]*recording { return loadFolder(t, "recordings", 211) }

// loadSearches returns the recordings of replies that searched the web.
func loadSearches(t testing.TB) map[string]*recording {
	all := loadFolder(t, "recordings-extra", 9)
	maps.DeleteFunc(all, func(_ string, r *recording) bool { return r.wire == "bedrock" })
	return all
}

func loadFolder(t testing.TB, folder string, least int) map[string]*recording {
	dir := testenv.Shared(t, folder)
	index, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	check(t, err)
	var all map[string]*recording
	check(t, json.Unmarshal(index, &all))
	if len(all) < least {
		t.Fatalf("only %d recordings", len(all))
	}
	for name, r := range all {
		r.wire = provider.Wire(path.Dir(name))
		r.stream, err = os.ReadFile(filepath.Join(dir, name))
		check(t, err)
	}
	return all
}

func TestRecordings(t *testing.T) {
	all := loadRecordings(t)
	maps.Copy(all, loadSearches(t))
	for name, want := range all {
		t.Run(name, func(t *testing.T) {
			for _, body := range []io.Reader{bytes.NewReader(want.stream), iotest.OneByteReader(bytes.NewReader(want.stream))} {
				var text, reasoning strings.Builder
				reply, err := streaming(t, want.wire, body).Generate(t.Context(), ask("Hi"), func(d belay.Delta) {
					text.WriteString(d.Text)
					reasoning.WriteString(d.Reasoning)
				})
				check(t, err)
				m := reply.Message
				if m.Text != want.Text || text.String() != want.Text || reasoning.String() != m.Reasoning {
					t.Errorf("text %q, deltas %q, want %q", m.Text, text.String(), want.Text)
				}
				var calls []recordedCall
				for _, call := range m.ToolCalls {
					c := recordedCall{Name: call.Name}
					check(t, json.Unmarshal(call.Args, &c.Args))
					calls = append(calls, c)
				}
				if diff := cmp.Diff(want.Calls, calls, cmpopts.EquateEmpty()); diff != "" {
					t.Errorf("calls (-want +got):\n%s", diff)
				}
				if want.Cited != nil {
					cited := []string{}
					for _, c := range m.Citations {
						cited = append(cited, c.URL)
					}
					slices.Sort(cited)
					equal(t, "cited", cited, want.Cited)
				}
				u := reply.Usage
				if len(want.Cited) > 0 && want.wire != provider.Gemini && u.Searches == 0 { // Gemini's fetched a page
					t.Error("no search was counted")
				}
				if bytes.Contains(want.stream, []byte(`_tokens"`)) || want.wire == provider.Gemini {
					if u.InputTokens == 0 || u.OutputTokens == 0 || u.CachedTokens > u.InputTokens || u.ReasoningTokens > u.OutputTokens {
						t.Errorf("usage %+v", u)
					}
				}
			}
		})
	}
}

// Every signature and encrypted block of a real stream is in the next request.
func TestRecordedReasoningGoesBack(t *testing.T) {
	sealed := regexp.MustCompile(`"(?:signature|thoughtSignature|encrypted_content|encrypted_index|data)": ?("[^"]+")`)
	found := 0
	all := loadRecordings(t)
	maps.Copy(all, loadSearches(t))
	for name, r := range all {
		var sent []byte
		client := &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			sent, _ = io.ReadAll(req.Body)
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(r.stream))}, nil
		})}
		m, k := openAt(t, mockllm.Wire(r.wire), "http://model.test", provider.Config{Client: client}), newTalk(t)
		k.round(m)
		k.user("More").round(m)
		for line := range bytes.Lines(r.stream) {
			if r.wire == provider.Responses && !bytes.Contains(line, []byte("output_item.done")) {
				continue // other events have other copies
			}
			for _, match := range sealed.FindAllSubmatch(line, -1) {
				found++
				if !bytes.Contains(sent, match[1]) {
					t.Errorf("%s: %.60s did not go back", name, match[0])
				}
			}
		}
	}
	if found < 30 {
		t.Errorf("only %d found", found)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// streaming returns a model whose first response is body.
func streaming(t testing.TB, wire provider.Wire, body io.Reader) belay.Model {
	client := &http.Client{Transport: roundTripper(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, nil
	})}
	m, err := provider.Config{Wire: wire, BaseURL: "http://model.test", Client: client}.Open("test/model")
	check(t, err)
	return m
}

func ask(text string) *belay.Request {
	return &belay.Request{Messages: []*belay.Message{{Role: belay.RoleUser, Text: text}}}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
