package gitrepo

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// BenchmarkWatch is what a command pays for a workspace of 5,000 folders.
func BenchmarkWatch(b *testing.B) {
	root := b.TempDir()
	for i := range 5000 {
		if err := os.MkdirAll(filepath.Join(root, strconv.Itoa(i%50), strconv.Itoa(i)), 0o755); err != nil {
			b.Fatal(err)
		}
	}
	time.Sleep(clockSlack)
	w := NewWatch([]string{root}, nil)
	w.Customised()
	for b.Loop() {
		w.Begin()
		w.End()
	}
}
