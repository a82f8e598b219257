package cli

import (
	"fmt"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/review"
)

func (a *assembly) addReview() error {
	if a.config.Model == nil {
		return nil // so there is nobody to make a plan
	}
	cfg, err := a.Review()
	if cfg == nil {
		return err
	}
	return review.Add(&a.config, *cfg)
}

// refuseBlockingReview is for callers whose calls are spread over many sessions. A review belongs to one.
func refuseBlockingReview(s *config.Settings, caller string) error {
	if s.Reach.Review != "blocking" {
		return nil
	}
	return fmt.Errorf("a blocking review would hold every call with effects, since %s cannot submit a plan: pass --review advisory or --review off", caller)
}
