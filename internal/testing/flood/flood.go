// Package flood makes input without end, and measures what refusing it costs.
package flood

import (
	"runtime"
	"testing"
)

// A Reader gives Head, and then Piece(0), Piece(1) and so on for ever.
type Reader struct {
	Head  string
	Piece func(i int) string
	// Size counts the bytes that have been read.
	Size int

	pieces int
}

func (r *Reader) Read(p []byte) (int, error) {
	for r.Head == "" {
		r.Head = r.Piece(r.pieces)
		r.pieces++
	}
	n := copy(p, r.Head)
	r.Head, r.Size = r.Head[n:], r.Size+n
	return n, nil
}

// AllocatesAtMost fails the test if the process allocates more than limit bytes while f
// runs. So the test cannot be a parallel one.
func AllocatesAtMost(t testing.TB, limit int, f func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	if got := after.TotalAlloc - before.TotalAlloc; got > uint64(limit) {
		t.Errorf("allocated %d KiB, want at most %d KiB", got>>10, limit>>10)
	}
}
