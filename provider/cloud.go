package provider

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/cloud"
)

// openCloud opens a model through the package that serves its prefix.
func (c Config) openCloud(p preset, id string) (belay.Model, error) {
	open := cloud.Openers[p.prefix]
	if open == nil {
		return nil, fmt.Errorf(`this program does not link the provider: add import _ "github.com/belay/belay/provider/%s"`, p.prefix)
	}
	if c.Wire != "" {
		return nil, fmt.Errorf("%s/ chooses its own wire: remove the wire, or give a base URL too", p.prefix)
	}
	hasKey := c.hasKey()
	for name := range c.Header {
		hasKey = hasKey || strings.EqualFold(name, "Authorization")
	}
	access, err := open(cloud.Settings{Model: id, BaseURL: c.BaseURL, HasKey: hasKey})
	if err != nil {
		return nil, err
	}
	c.Wire, c.BaseURL, c.KeyHeader = Wire(access.Wire), access.BaseURL, cmp.Or(c.KeyHeader, access.KeyHeader)
	if access.Token == nil {
		p.keyEnv = access.KeyEnv
	}
	m, err := c.newModel(p, access.Format, id, "")
	if err != nil {
		return nil, err
	}
	header := m.endpoint.request.Header
	for name, values := range access.Header {
		if header[name] == nil { // the user's wins
			header[name] = values
		}
	}
	if access.Token != nil {
		m.endpoint.keys, m.endpoint.sign = &keyring{source: access.Source, token: access.Token}, access.Sign
	}
	return m, nil
}

func (c Config) hasKey() bool { return c.KeyFunc != nil || c.Key.value() != "" || c.KeyEnv != "" }

// signIn takes tokens from the vendor's library if that is linked and nothing else gives a key.
// Such a token opens more than one server, so it never travels in the clear.
func (e *endpoint) signIn(c Config, p preset) bool {
	signIn, url := cloud.SignIns[p.prefix], e.request.URL
	if signIn == nil || p.keyEnv == "" || c.hasKey() || getenv(p.keyEnv) != "" || e.hasCredential() || url.Scheme != "https" {
		return false
	}
	e.keys, e.route.KeyHeader = fetching(signIn(url.Hostname())), "Authorization"
	return true
}
