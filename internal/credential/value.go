package credential

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
)

// Values are secrets by their names. A second value of a name is under NAME#2.
type Values map[string]string

// Add keeps a value that is known to be secret.
func (v Values) Add(name, value string) {
	key := name
	for n := 2; v[key] != "" && v[key] != value; n++ {
		if n == 32 { // a list of thousands must not take the square of that
			n = max(n, len(v))
		}
		key = fmt.Sprintf("%s#%d", name, n)
	}
	if value != "" {
		v[key] = value
	}
}

// Secrets makes values that no longer change a source for an agent.
func (v Values) Secrets(context.Context) map[string]string { return v }

// FromEnv returns the secrets among variables, which are NAME=VALUE, or NAME for this process's value.
func FromEnv(env []string) Values {
	v := Values{}
	for _, variable := range env {
		name, value, ok := strings.Cut(variable, "=")
		if !ok {
			value = os.Getenv(name)
		}
		v.AddPassed(name, value)
		// A model can use a variable by its name, so it need not see even an ID.
		if isSecret(otherName, value) && !credentials().MatchString(value) {
			v.Add(name, value)
		}
	}
	return v
}

// AddPassed is [Values.AddSetting] for what a user passes to a program by hand, which is more often secret.
func (v Values) AddPassed(name, value string) {
	v.AddSetting(name, value)
	words := len(value) >= minOpaque && phrase().MatchString(value) || len(value) >= minToken && !plain(value) && !pair().MatchString(value)
	if words && kindOf(name) == otherName {
		v.Add(name, value)
	}
}

var (
	phrase      = lazy(`^\pL[\pL\d]*(?:[ _!#@-]+[\pL\d]*)+$`)
	fallback    = lazy(`^\$\{\w+:?[-=](.*)\}$`)
	scheme      = lazy(`^(?:Bearer|Basic|[Tt]oken) +`)
	urlStart    = lazy(`^[a-zA-Z][\w+.:-]*://`)
	credentials = lazy(`^([^/@:\s]*)(?::(\S*))?@`)
	// pair matches a name and what leads to its value, in a connection string, a query, headers or JSON.
	pair      = lazy(`([A-Za-z][\w.-]*)(?:=|: +|\\?["']: *)`)
	pairValue = lazy(`^(?:\\?"([^"\\]*)|'([^']*)|((?:(?:Bearer|Basic) )?[^\s;&"'=][^\s;&"']*))`)
	field     = lazy(`[^\s,;&="'\\{}<>()\[\]]+=*`)
)

// AddSetting keeps as much of a setting as is secret, by its name and its looks: all
// of API_KEY, the password of a DATABASE_URL, and nothing of PORT=80.
func (v Values) AddSetting(name, value string) {
	value = fallback().ReplaceAllString(strings.TrimSpace(value), "$1")
	if unset(value) {
		return
	}
	if prefix := urlStart().FindString(value); prefix != "" {
		v.addURL(name, value[len(prefix):])
		return
	}
	kind := kindOf(name)
	if login := credentials().FindStringSubmatch(value); login != nil && login[2] != "" && kind != secretName {
		v.addURL(name, value) // as in user:password@tcp(host)/db
		return
	}
	if isSecret(kind, value) {
		v.Add(name, scheme().ReplaceAllString(value, ""))
	}
	v.addPairs(name, value)
	// A command may take one part of a value, or print it with its neighbours changed.
	for _, part := range field().FindAllString(value, -1) {
		if len(part) >= minToken && !urlStart().MatchString(part) && isSecret(min(kind, otherName), part) {
			v.Add(name, part)
		}
	}
}

// addPairs keeps the secrets among the named parts of a text.
func (v Values) addPairs(name, text string) {
	for _, at := range pair().FindAllStringSubmatchIndex(text, -1) {
		key, match := text[at[2]:at[3]], pairValue().FindStringSubmatch(text[at[1]:min(at[1]+maxToken, len(text))])
		if match == nil {
			continue
		}
		value := scheme().ReplaceAllString(match[1]+match[2]+match[3], "")
		if kind := kindOf(key); !unset(value) && isSecret(kind, value) && (kind == secretName || len(value) >= minToken) {
			v.Add(name, value)
		}
	}
}

// addURL takes apart what follows a URL's scheme. It does so by hand, since a raw # or % in a password does not parse.
func (v Values) addURL(name, rest string) {
	if match := credentials().FindStringSubmatch(rest); match != nil {
		user, password := match[1], match[2]
		if password != "" && !reference().MatchString(password) && password != user && !placeholder(password) {
			v.Add(name, password)
			if plain, err := url.PathUnescape(password); err == nil {
				v.Add(name, plain)
			}
			if len(password) < minValue { // too short to be masked on its own
				v.Add(name, user+":"+password)
			}
		}
		if len(user) >= minToken && opaque(user) {
			v.Add(name, user)
		}
		rest = rest[len(match[0]):]
	}
	address, _, _ := strings.Cut(rest, "?")
	for _, segment := range strings.Split(address, "/")[1:] {
		if len(segment) >= 20 && opaque(segment) {
			v.Add(name, segment)
		}
	}
	v.addPairs(name, rest)
}
