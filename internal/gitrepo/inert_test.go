package gitrepo

import (
	"slices"
	"testing"
)

// What is kept of any text is read back as it was, so no value can smuggle a setting in.
func FuzzInertSettings(f *testing.F) {
	f.Add("[remote \"a.b\\\"\"]\nurl = \"x\\n[core]\\npager = y\"\n[core] bare\npager = z")
	f.Add("[remote.o]\nurl = ext::sh\n[user]name=a\\\n b")
	f.Fuzz(func(t *testing.T, text string) {
		isPlain(text)
		kept := slices.DeleteFunc(parseConfig(text), func(s setting) bool { return !s.inert() })
		if got := parseConfig(formatConfig(kept)); !slices.Equal(got, kept) {
			t.Errorf("got %q, want %q", got, kept)
		}
	})
}
