package config

import (
	"cmp"
	"fmt"
	"maps"
)

// A base URL stays with the provider that it was given for, whichever model is then the main one.
// Otherwise a vendor's key would go to a gateway, or a gateway's key and the prompt to the vendor.

// provider returns the main model's, or "" if there is none, as a script may have it.
func (s *Settings) provider() string {
	if s.Model == "" && s.env.Get("OPENAI_MODEL") != "" {
		return "openai"
	}
	return prefixOf(s.Model)
}

// noteServer takes in the base URL that l has just set.
func (s *Settings) noteServer(l layer) {
	s.urlPrefix = ""
	if prefix := prefixOf(l.text("model")); prefix != "" {
		s.servers[prefix] = s.BaseURL
		if l.shared {
			s.urlPrefix = prefix
		}
	}
}

func (s *Settings) chooseServers(req Request) {
	main, remembered := s.provider(), layer{values: req.Remembered}
	s.Servers = map[string]string{}
	maps.Copy(s.Servers, req.Servers)
	if url := remembered.text("base-url"); url != "" && len(s.Servers) == 0 { // the turn has only its flags
		s.Servers[cmp.Or(prefixOf(remembered.text("model")), main)] = url
	}
	switch {
	case (layer{values: req.Flags}).text("base-url") != "":
		s.Servers[main] = s.BaseURL
	case s.Servers[main] != "":
		s.BaseURL, s.sources["base-url"] = s.Servers[main], []string{firstRun}
	case s.urlPrefix != "" && s.urlPrefix != main:
		if s.BaseURL = s.servers[main]; s.BaseURL == "" {
			delete(s.sources, "base-url")
		}
	}
	maps.Copy(s.servers, s.Servers)
	if s.BaseURL != "" {
		s.servers[main] = s.BaseURL
	}
}

// StoredServers returns Servers as a turn stores them, with a mark for a URL that may hold a secret.
func (s *Settings) StoredServers() map[string]string {
	stored := maps.Clone(s.Servers)
	for prefix, url := range stored {
		if hideCredentials(url) != url {
			stored[prefix] = redacted
		}
	}
	return stored
}

// server returns the base URL of a provider, or "" for that of its table or preset.
func (s *Settings) server(prefix string) (string, error) {
	url := cmp.Or(s.servers[prefix], s.servers[""])
	switch {
	case url != redacted:
		return url, nil
	case s.user.Providers[prefix].URL != "":
		return "", nil
	}
	return "", fmt.Errorf("this session's base URL for %[1]s/ may hold a secret, so it was not stored: give it again, as url in [providers.%[1]s]", prefix)
}
