package cli

import (
	"github.com/belay/belay"
	"github.com/belay/belay/browser"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/sandbox"
)

func (a *assembly) addBrowser() error {
	if !a.Features.Browser {
		return nil
	}
	tools, err := browserTools(a.workspace.Sandbox, a.Settings)
	a.config.Tools = append(a.config.Tools, tools...)
	return err
}

func browserTools(box sandbox.Config, s *config.Settings) ([]*belay.Tool, error) {
	return browser.Tools(browser.Config{Sandbox: box, Program: s.Features.BrowserProgram, Granted: !s.FixedAccess})
}
