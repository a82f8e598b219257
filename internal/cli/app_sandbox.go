package cli

import (
	"context"
	"io"

	"github.com/belay/belay/sandbox"
)

// startSandboxCheck starts a sandbox, so that a run that cannot be confined or have
// its ports is refused before it has cost anything. The result is sent before that sandbox is removed.
func (a *assembly) startSandboxCheck(ctx context.Context) <-chan error {
	checked := make(chan error, 1)
	a.background.Go(func() {
		box, err := sandbox.New(a.Sandbox)
		if err == nil {
			defer box.Close()
			_, err = box.Check(ctx)
		}
		for _, port := range a.Publish() {
			var published io.Closer
			if err == nil {
				published, err = box.Publish(ctx, port)
			}
			if err == nil {
				err = published.Close()
			}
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
