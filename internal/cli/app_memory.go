package cli

import (
	"github.com/belay/belay/memory"
)

func (a *assembly) addMemory() error {
	if !a.Features.Memory {
		return nil
	}
	wiki, err := memory.Open(a.Home.Memory())
	if err != nil {
		return err
	}
	offer := wiki.Offer()
	if !a.Features.Recall {
		offer.Hooks = nil
	}
	a.config.Add(offer)
	return nil
}
