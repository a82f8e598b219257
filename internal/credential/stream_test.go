package credential

import (
	"io"
	"strings"
	"testing"
)

func TestEscapesHideNoSecretWhereverAPollFalls(t *testing.T) {
	m := NewMasker(Values{"A": "made-up-value"})
	const text = "is \x1b[1mmade-\x1b[0m\x1b]0;title\aup-value\x1b[K.\r\n"
	for i := range len(text) {
		out := m.Output(1 << 20)
		_, _ = io.WriteString(out, text[:i])
		first, _ := out.Take(true)
		_, _ = io.WriteString(out, text[i:])
		if rest, notes := out.Take(false); first+rest != "is [masked:A].\n" || notes != nil {
			t.Errorf("split at %d: got %q, %q and %q", i, first, rest, notes)
		}
	}
}

func TestARedrawnHeaderStillMasksItsKey(t *testing.T) {
	out := NewMasker(nil).Output(1 << 20)
	_, _ = io.WriteString(out, "-----BEGIN "+"PRIVATE KEY-----\r"+strings.Repeat("Q7", 32)+"\n")
	if text, _ := out.Take(false); !strings.HasPrefix(text, "[masked:private-key:") {
		t.Errorf("got %q", text)
	}
}

func TestVerbatimOutputOnlyMasks(t *testing.T) {
	out := NewMasker(Values{"A": "made-up-value"}).VerbatimOutput(1 << 20)
	_, _ = io.WriteString(out, "\x1b[1ma\rmade-up-value\r\n")
	if text, _ := out.Take(false); text != "\x1b[1ma\r[masked:A]\r\n" {
		t.Errorf("got %q", text)
	}
}
