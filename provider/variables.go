package provider

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// getenv reads a variable as the vendors' SDKs do: a blank one is not set.
func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// locate sets the base URL, which is the first of the user's, the vendor's variable and
// the default. It returns the variable's name if that is the one.
func (p preset) locate(c *Config) (variable string) {
	if value := getenv(p.urlEnv); c.BaseURL == "" && value != "" {
		c.BaseURL, variable = value, p.urlEnv
		if p.readURL != nil {
			c.BaseURL = p.readURL(value)
		}
	}
	c.BaseURL = cmp.Or(c.BaseURL, p.baseURL)
	if p.completeURL != nil {
		c.BaseURL = p.completeURL(c.BaseURL, c.Wire)
	}
	return variable
}

// chooseKey decides which of the vendor's variables holds the key, and which header
// carries it. What the user has set stays.
func (p *preset) chooseKey(c *Config) {
	header := p.keyHeader
	switch {
	case c.KeyFunc != nil: // what expires is a token, which goes in the wire's own header
		header = ""
	case c.Key.value() != "" || c.KeyEnv != "":
	case getenv(p.firstKeyEnv) != "":
		p.keyEnv = p.firstKeyEnv
	case getenv(p.keyEnv) == "" && getenv(p.tokenEnv) != "":
		p.keyEnv, header = p.tokenEnv, "Authorization"
	}
	c.KeyHeader = cmp.Or(c.KeyHeader, header)
}

// withPath changes the path of a URL. It leaves one that is not valid for
// [newEndpoint] to refuse.
func withPath(rawURL string, change func(path string) string) string {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil || u.Host == "" {
		return rawURL
	}
	setPath(u, change(strings.TrimRight(u.EscapedPath(), "/")))
	return u.String()
}

// setPath keeps the escapes of a path, since %2F and / differ to a server.
func setPath(u *url.URL, escaped string) {
	plain, err := url.PathUnescape(escaped)
	if err != nil {
		plain = escaped
	}
	u.Path, u.RawPath = plain, escaped
}

// readGeminiURL adds the version, as Google's SDKs do even where a gateway's own path
// has a /v1/ in it.
func readGeminiURL(value string) string {
	return withPath(value, func(base string) string {
		switch path.Base(base) {
		case "v1", "v1beta", "v1alpha":
			return base
		}
		return base + "/v1beta"
	})
}

// readOllamaHost reads [SCHEME://][HOST][:PORT][/PATH] as Ollama's own client does.
// The port is 11434 only if there is no scheme.
func readOllamaHost(value string) string {
	value = strings.TrimSpace(strings.Trim(value, `"'`))
	if value == "ollama.com" {
		return "https://ollama.com"
	}
	scheme, rest, hasScheme := strings.Cut(value, "://")
	defaultPort := ""
	if !hasScheme {
		scheme, rest, defaultPort = "http", value, "11434"
	}
	address, base, _ := strings.Cut(rest, "/")
	at := strings.LastIndex(address, "@") + 1
	user, address := address[:at], address[at:]
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		port = defaultPort
	}
	// The server reads the same variable, so it often holds an address to listen on. Windows
	// cannot connect to one, and a proxy would be asked for it.
	switch host {
	case "", "0.0.0.0":
		host = "127.0.0.1"
	case "::":
		host = "::1"
	}
	return scheme + "://" + user + strings.TrimSuffix(net.JoinHostPort(host, port), ":") + "/" + base
}

// completeAzureURL leads from a resource's endpoint, or from the target URI that the
// portal shows for a deployment, to the v1 API. That refuses a dated version.
func completeAzureURL(rawURL string, _ Wire) string {
	rawURL, query, _ := strings.Cut(rawURL, "?")
	kept := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool { return strings.HasPrefix(pair, "api-version=20") })
	rawURL = withPath(rawURL, func(base string) string {
		if strings.HasSuffix(base, "/v1") {
			return base
		}
		resource, _, _ := strings.Cut(base+"/", "/openai/")
		return strings.TrimSuffix(resource, "/") + "/openai/v1"
	})
	return strings.TrimSuffix(rawURL+"?"+strings.Join(kept, "&"), "?")
}

// completeOllamaURL leads to where Ollama has OpenAI's wires, for a user who asks for one.
func completeOllamaURL(rawURL string, w Wire) string {
	return withPath(rawURL, func(base string) string {
		if (w == ChatCompletions || w == Responses) && !strings.Contains(base+"/", "/v1/") {
			return base + "/v1"
		}
		return base
	})
}
