//go:build !linux

package checkpoint

// Elsewhere the tree is walked: FSEvents needs cgo, and kqueue a descriptor for each file.
type events struct{}

func newEvents() *events { return nil }

func (*events) add(string, string) bool { return false }

func (*events) drain() ([]string, bool) { return nil, false }

func (*events) close() {}
