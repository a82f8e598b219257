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
	a.config.Tools = append(a.config.Tools, wiki.Tools()...)
	if a.Features.Recall {
		a.config.Hooks = append(a.config.Hooks, wiki.Recall())
	}
	return nil
}
