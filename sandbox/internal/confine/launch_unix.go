//go:build unix

package confine

import (
	"errors"
	"os"
)

// Launch starts a helper, which the caller must close. It does not wait, so the caller
// can work out the Spec while the helper's runtime starts.
func Launch(tier string, overrideOwner bool) (*Helper, error) {
	path, attr, err := helperProcess(tier, overrideOwner)
	if err != nil {
		return nil, err
	}
	control, fd, err := socketPair()
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(fd), "sandbox")
	// The helper's three standard streams stay closed, and its runtime fills them with
	// the null device. It would otherwise hold the host's pipes open.
	process, err := os.StartProcess(path, []string{helperName}, &os.ProcAttr{
		Dir: "/", Env: []string{"GOMAXPROCS=1"}, Files: []*os.File{controlFD: theirs}, Sys: attr,
	})
	theirs.Close()
	if err != nil {
		control.Close()
		return nil, failed("start the helper", errors.Unwrap(err))
	}
	h := &Helper{control: control, process: process, gone: make(chan struct{})}
	go func() {
		_, _ = process.Wait()
		close(h.gone)
	}()
	return h, nil
}
