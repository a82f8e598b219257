// Package runbox gives the tools of one run the same sandbox, and so the same
// loopback: a browser can open what a background command serves.
package runbox

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/belay/belay/internal/scope"
	"github.com/belay/belay/sandbox"
)

type key string

// A slot owns the first sandbox of a configuration.
type slot struct {
	first       *sandbox.Sandbox
	replacement atomic.Pointer[sandbox.Sandbox]
}

func (s *slot) Close() error { return s.first.Close() }

func slotFor(ctx context.Context, config sandbox.Config) (*slot, error) {
	return scope.Lasting(ctx, key(fmt.Sprintf("%#v", config)), func() (*slot, error) {
		first, err := sandbox.New(config)
		return &slot{first: first}, err
	})
}

// Get returns the run's sandbox of exactly this configuration, which the run's end closes.
func Get(ctx context.Context, config sandbox.Config) (*sandbox.Sandbox, error) {
	s, err := slotFor(ctx, config)
	if err != nil {
		return nil, err
	}
	return cmp.Or(s.replacement.Load(), s.first), nil
}

// Set makes Get return a sandbox to which more has been opened. The caller still closes that.
func Set(ctx context.Context, config sandbox.Config, box *sandbox.Sandbox) {
	if s, err := slotFor(ctx, config); err == nil { // outside a run, nobody shares
		s.replacement.Store(box)
	}
}
