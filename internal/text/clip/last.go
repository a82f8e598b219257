package clip

import (
	"slices"
	"strings"
	"sync"
)

// Last keeps about the last 64 KiB that were written to it, such as what a program
// said before it failed. Its zero value is ready, and it is safe for concurrent use.
type Last struct {
	mu   sync.Mutex
	data []byte
}

const lastSize = 64 << 10

func (l *Last) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.data = append(l.data, p[max(0, len(p)-lastSize):]...)
	if len(l.data) > 2*lastSize {
		l.data = slices.Delete(l.data, 0, len(l.data)-lastSize)
	}
	return len(p), nil
}

// String returns it as valid text, without space at its ends.
func (l *Last) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.ToValidUTF8(strings.TrimSpace(string(l.data)), "\ufffd")
}
