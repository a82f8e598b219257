package mcp

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/jsonx"
)

// minSecret spares values such as "1" and "on", which would riddle every message.
const minSecret = 4

// redactor returns what takes a server's secrets out of a text.
func (s *Server) redactor() *strings.Replacer {
	secrets := slices.AppendSeq(slices.Clone(s.secrets), maps.Values(s.Env))
	for _, value := range s.Headers {
		_, token, _ := strings.Cut(value, " ") // after "Bearer"
		secrets = append(secrets, value, token)
	}
	if u, err := url.Parse(s.URL); err == nil {
		secrets = append(secrets, urlSecrets(u)...)
	}

	var forms []string
	for _, secret := range secrets {
		if secret = strings.TrimSpace(secret); len(secret) >= minSecret && secret != "true" && secret != "false" {
			quoted := jsonx.Quote(secret)
			forms = append(forms, secret, string(quoted[1:len(quoted)-1]), url.QueryEscape(secret))
		}
	}
	// Where one secret starts another, the longer must be tried first.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, "[secret]")
	}
	return strings.NewReplacer(pairs...)
}

// secretValues returns what an agent masks in every text. Unlike the redactor, which
// sees only errors, it has to spare ordinary settings such as a folder or a region.
func secretValues(servers []Server) credential.Values {
	values := credential.Values{}
	for _, s := range servers {
		for _, name := range slices.Sorted(maps.Keys(s.Env)) {
			values.AddPassed(name, s.Env[name])
		}
		for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
			values.AddSetting(name, s.Headers[name])
		}
		values.AddSetting(s.Name+".url", s.URL)
		for i, arg := range s.Command {
			if strings.Contains(arg, "=") || strings.Contains(arg, "://") {
				values.AddSetting(s.Name+".url", arg)
			} else if i > 0 && strings.HasPrefix(s.Command[i-1], "--") {
				values.AddSetting(s.Command[i-1][2:], arg)
			}
		}
		for _, value := range s.secrets {
			if !slices.Contains(slices.Collect(maps.Values(values)), value) {
				values.AddSetting("mcp", value)
			}
		}
	}
	return values
}

func urlSecrets(u *url.URL) []string {
	secrets := []string{u.RawQuery}
	if password, _ := u.User.Password(); u.User != nil {
		secrets = append(secrets, cmp.Or(password, u.User.Username()),
			base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
	for _, values := range u.Query() {
		secrets = append(secrets, values...)
	}
	// Some services put the key in the path. Words such as "mcp" are none.
	const minKey = 12
	for segment := range strings.SplitSeq(u.Path, "/") {
		if len(segment) >= minKey {
			secrets = append(secrets, segment)
		}
	}
	return secrets
}
