package wire

import (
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
		if streamed != want || m.Text != want.Text || m.Reasoning != want.Reasoning {
			t.Fatalf("%q: streamed %q and kept %q, %q; want %q", whole, streamed, m.Text, m.Reasoning, want)
		}
	})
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
