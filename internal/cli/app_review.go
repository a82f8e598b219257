package cli

import (
	"fmt"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/review"
)

func (a *assembly) addReview() error {
	if a.config.Model == nil {
		return nil // only a model submits plans
	}
	cfg, err := a.Review()
	if cfg == nil {
		return err
	}
	return review.Add(&a.config, *cfg)
}

// refuseBlockingReview is for callers that spread their calls over many sessions,
// since a passed review unblocks only the session that asked for it.
func refuseBlockingReview(s *config.Settings, caller string) error {
	if s.Features.Review != "blocking" {
		return nil
	}
	return fmt.Errorf("a blocking review would hold every call with effects, since %s cannot submit a plan: pass --review advisory or --review off", caller)
}
