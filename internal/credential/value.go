package credential

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
)

// Values are secrets by their names. A second value of a name is under NAME#2.
type Values map[string]string

// Add keeps a value that is known to be secret.
func (v Values) Add(name, value string) {
	key := name
	for n := 2; v[key] != "" && v[key] != value; n++ {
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
		v.AddSetting(name, value)
		// What is passed by hand is more often secret than a file's setting, so a phrase counts too.
		if kindOf(name) == otherName && phrase().MatchString(value) && len(value) >= 8 {
			v.Add(name, value)
		}
	}
	return v
}

// AddSetting keeps as much of a setting as is secret, by its name and its looks: all
// of API_KEY, the password of a DATABASE_URL, and nothing of PORT=80.
func (v Values) AddSetting(name, value string) {
	value = strings.TrimSpace(value)
	kind := kindOf(name)
	switch {
	case value == "" || reference().MatchString(value) || switchWord().MatchString(value):
	case urlStart().MatchString(value):
		v.addURL(name, value)
	case kind == secretName && !filePath().MatchString(value):
		v.Add(name, strings.TrimPrefix(strings.TrimPrefix(value, "Bearer "), "Basic "))
	case pairs().MatchString(value): // a connection string, or a command's flags
		for _, pair := range pairs().FindAllStringSubmatch(value, -1) {
			if kindOf(pair[1]) == secretName {
				v.Add(name, pair[2])
			}
		}
	case kind == otherName && opaque(value):
		v.Add(name, value)
	}
}

// addURL takes a URL apart by hand, since one with a raw # or % in its password does not parse.
func (v Values) addURL(name, value string) {
	_, rest, _ := strings.Cut(value, "://")
	if match := credentials().FindStringSubmatch(rest); match != nil {
		user, password, hasPassword := strings.Cut(match[1], ":")
		if hasPassword && !reference().MatchString(password) && password != user && !placeholder(password) {
			v.Add(name, password)
			if plain, err := url.PathUnescape(password); err == nil {
				v.Add(name, plain)
			}
			if len(password) < minValue { // too short to be masked on its own
				v.Add(name, match[1])
			}
		}
		if len(user) >= 16 && opaque(user) {
			v.Add(name, user)
		}
		rest = rest[len(match[0]):]
	}
	address, _, _ := strings.Cut(rest, "?")
	for _, segment := range strings.Split(address, "/")[1:] {
		if len(segment) >= 20 && opaque(segment) && strings.ContainsAny(segment, "0123456789") {
			v.Add(name, segment)
		}
	}
	for _, pair := range pairs().FindAllStringSubmatch(rest, -1) {
		if kindOf(pair[1]) == secretName {
			v.Add(name, pair[2])
		}
	}
}

var (
	reference   = lazy(`^(?:\$\{[^}]*\}|\$[A-Z_]+|\$\(.*\)|<[^>]*>|\{\{.*\}\})$`)
	switchWord  = lazy(`^(?i:true|false|yes|no|on|off|null|none|\d{1,3}|[|>][+-]?|[\[{][\]}]?)$`)
	urlStart    = lazy(`^[a-zA-Z][\w+.:-]*://`)
	credentials = lazy(`^([^/@:\s]*(?::\S*)?)@`)
	filePath    = lazy(`^(?:~|\.\.?|[A-Za-z]:)[/\\]|^/[a-z][a-z\d._-]*(?:/|$)|^[\w./-]+\.(?:json|pem|key|txt|ya?ml)$`)
	pairs       = lazy(`([A-Za-z][\w.-]*)=([^\s;&=][^\s;&]*)`)
	// plain matches numbers with units, versions, hosts, mail addresses, locales, flags and lists.
	plain    = lazy(`^v?\d+(?:[.:-]\d+)*[a-zA-Z]{0,3}$|^(?:[\w.+-]+@)?[a-z\d-]+(?:(?:\.[a-z\d-]+)+(?::\d+)?|:\d+)$|^[a-z]{2}_[A-Z]{2}\b|^--?[a-z]|^[a-z\d_./:*-]*[,/][a-z\d_.,/:*-]*$|\s`)
	phrase   = lazy(`^\pL[\pL\d]*(?:[ _!#@-]+[\pL\d]*)+$`)
	nameWord = lazy(`[A-Z]+[a-z]*|[a-z]+`)
	// secretAnywhere lacks the words that also start settings, such as AUTH_STRATEGY.
	secretAnywhere = lazy(`(?:secret|passw(?:or)?d|passphrase|apikey)$`)
	secret         = lazy(`(?:secrets?|token|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|secret)key)$|^(?:keys?|pass|pwd?|auth|authorization|salt|pepper|pin|cookie|sig|signature|pat)$`)
)

// opaque reports whether a value reads as no ordinary setting does.
func opaque(value string) bool {
	return len(value) >= 8 && (len(value) >= 16 || strings.ContainsAny(value, "0123456789")) && !plain().MatchString(value) && !filePath().MatchString(value)
}

type nameKind int

const (
	otherName nameKind = iota
	secretName
	settingName
)

var settingWords = strings.Fields(`name names user username email host hostname domain port region zone bucket db database schema table queue topic
	env environment mode level type format version model engine driver provider method algorithm alg scope scopes issuer audience header prefix
	path file dir folder home root url uri id project image tag branch tz timezone locale lang module class target toolchain term
	ttl timeout expiry expires expiration lifetime ms seconds minutes hours days length size limit count rounds enabled required`)

// kindOf goes by the last word first, so that TOKEN_TTL is a setting and DB_TOKEN a secret.
func kindOf(name string) nameKind {
	words := nameWord().FindAllString(name, -1)
	for i := range words {
		words[i] = strings.ToLower(words[i])
	}
	switch {
	case len(words) == 0:
		return otherName
	case slices.Contains(settingWords, words[len(words)-1]):
		return settingName
	case secret().MatchString(words[len(words)-1]), slices.ContainsFunc(words, secretAnywhere().MatchString):
		return secretName
	}
	return otherName
}

var placeholders = strings.Fields(`password passwd secret changeme change-me change_me example postgres postgresql mariadb mongodb rabbitmq redis mysql root admin
	minioadmin default development production testing localhost placeholder required ollama docker pass test guest`)

// placeholder reports whether a value is a stock word, which ordinary text is full of.
func placeholder(value string) bool { return slices.Contains(placeholders, strings.ToLower(value)) }
