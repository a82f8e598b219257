package wire

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay"
)

func TestThinkTagsAcrossAnyChunks(t *testing.T) {
	token := rapid.SampledFrom([]string{thinkOpen, thinkClose, "<", "</", "<th", "</think", "ink>", " ", "\n", "a"})
	rapid.Check(t, func(t *rapid.T) {
		whole := strings.Join(rapid.SliceOf(token).Draw(t, "tokens"), "")
		var want, streamed belay.Delta
		if inner, ok := strings.CutPrefix(strings.TrimLeft(whole, space), thinkOpen); ok {
			want.Reasoning, want.Text, _ = strings.Cut(inner, thinkClose)
			want.Text = strings.TrimLeft(want.Text, space)
		} else {
			want.Text = whole
		}
		kept := want
		if thought, answer, ok := cutLoneClose(want.Text); ok && (want.Reasoning == "" || strings.TrimSpace(thought) == "") {
			kept = belay.Delta{Text: answer, Reasoning: want.Reasoning + strings.TrimSpace(thought)}
		}

		b := Builder{Emit: func(d belay.Delta) {
			streamed.Text, streamed.Reasoning = streamed.Text+d.Text, streamed.Reasoning+d.Reasoning
		}}
		for rest := whole; rest != ""; {
			chunk := []byte(rest[:rapid.IntRange(1, min(9, len(rest))).Draw(t, "size")])
			b.Text(chunk)
			rest = rest[len(chunk):]
			clear(chunk) // as the next event would
		}
		m := b.Reply("", nil).Message
		if streamed != want || m.Text != kept.Text || m.Reasoning != kept.Reasoning {
			t.Fatalf("%q: streamed %q and kept %q, %q; want %q", whole, streamed, m.Text, m.Reasoning, want)
		}
	})
}

func TestLoneClosingTag(t *testing.T) {
	for text, answer := range map[string]string{
		"So it is 4.\n</think>\n\nFour":   "Four",
		"it is 4</think>Four":             "Four",
		"It is 4. </think> Four":          "Four",
		"one ` is odd\nso </think>\nFour": "Four",
		"</think>{}":                      "{}",
		"Strip </think> from it.":         "",
		"Strip `</think>` from it.":       "",
		`It ends in "</think>".`:          "",
		"```\n</think>\n```":              "",
		`{"log":"a.</think>b"}`:           "",
		"Use <think>this</think>.":        "",
	} {
		b := Builder{Emit: func(belay.Delta) {}}
		b.Text([]byte(text))
		m := b.Reply("", nil).Message
		if m.Text != cmp.Or(answer, text) || !strings.HasPrefix(text, m.Reasoning) {
			t.Errorf("%q has the answer %q and the reasoning %q", text, m.Text, m.Reasoning)
		}
	}
}

// Whatever the stored layout says, nothing of the message is lost or doubled.
func TestPartsHoldTheWholeMessage(t *testing.T) {
	part := rapid.Custom(func(t *rapid.T) Part {
		kind := rapid.SampledFrom([]PartKind{TextPart, CallPart, DataPart, "newer"}).Draw(t, "kind")
		return Part{Kind: kind, Size: rapid.IntRange(-1, 4).Draw(t, "size"), Data: []byte(`{"a":1}`)}
	})
	rapid.Check(t, func(t *rapid.T) {
		m := &belay.Message{Text: rapid.StringOfN(rapid.RuneFrom([]rune("aé")), 0, 4, -1).Draw(t, "text"), Opaque: opaque("", rapid.SliceOf(part).Draw(t, "parts"))}
		var want, got []string
		for i := range rapid.IntRange(0, 3).Draw(t, "calls") {
			want = append(want, fmt.Sprint(i))
			m.ToolCalls = append(m.ToolCalls, belay.ToolCall{ID: want[i]})
		}
		text := ""
		for _, p := range Parts(m) {
			text += string([]rune(p.Text))
			if p.Kind == CallPart {
				got = append(got, p.Call.ID)
			}
		}
		if text != m.Text || !slices.Equal(got, want) {
			t.Fatalf("got %q and the calls %q", text, got)
		}
	})
}
