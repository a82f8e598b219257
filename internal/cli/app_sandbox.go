package cli

import (
	"context"

	"github.com/belay/belay/sandbox"
)

// startSandboxCheck starts a sandbox, so that a run that cannot be confined
// is refused before it has cost anything. The result is sent before that sandbox is removed.
func (a *assembly) startSandboxCheck(ctx context.Context) <-chan error {
	checked := make(chan error, 1)
	a.background.Go(func() {
		box, err := sandbox.New(a.Sandbox)
		if err == nil {
			defer box.Close()
			_, err = box.Check(ctx)
		}
		checked <- err
	})
	return checked
}

func checkSandbox(ctx context.Context, cfg sandbox.Config) (sandbox.Report, error) {
	box, err := sandbox.New(cfg)
	if err != nil {
		return sandbox.Report{}, err
	}
	defer box.Close()
	return box.Check(ctx)
}
