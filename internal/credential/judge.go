package credential

import (
	"slices"
	"strings"
)

// A value that is masked is masked in all text, source code too. So this file judges as
// carefully what is no secret as what is one.

const (
	minOpaque = 8
	// A part of a value needs minToken characters to be secret by its looks alone.
	minToken = 16
)

// A nameKind is what a setting's name says about its value, from the least secret up.
type nameKind int

const (
	settingName nameKind = iota
	otherName
	secretName
)

var (
	nameWord = lazy(`[A-Z]+[a-z]*|[a-z]+`)
	// secretAnywhere lacks the words that also start settings, such as AUTH_STRATEGY.
	secretAnywhere = lazy(`(?:secret|passw(?:or)?d|passphrase|apikey)$`)
	secretWord     = lazy(`(?:secrets?|token|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|secret)key|(?:db|pg|sql|mail|smtp|admin|root|user)(?:pass|pwd?))$|` +
		`^(?:keys?|pass|pwd?|psk|auth|authorization|salt|pepper|pin|sig|signature|pat|mnemonic|phrase)$`)

	settingWords = strings.Fields(`name names namespace user username email host hostname domain port region zone bucket db database schema table queue topic
		env environment mode level type kind format version model engine driver provider method algorithm alg scope scopes issuer audience header prefix
		path file dir folder home root url uri id project image tag branch tz timezone locale lang module class target toolchain term
		ttl timeout expiry expires expiration lifetime ms seconds minutes hours days length size limit count rounds enabled required`)
	// After one of these, a key opens nothing.
	plainKeys = strings.Fields(`cache sort partition primary foreign routing hash range index row object s3 state storage cookie header meta idempotency`)
)

// kindOf goes by the last word first, so that TOKEN_TTL is a setting and DB_TOKEN a secret.
func kindOf(name string) nameKind {
	words := nameWord().FindAllString(name, -1)
	for i := range words {
		words[i] = strings.ToLower(words[i])
	}
	if len(words) == 0 || name == "key" { // YAML and JSON have "key" beside "value"
		return otherName
	}
	last := words[len(words)-1]
	switch {
	case slices.Contains(settingWords, last):
		if slices.ContainsFunc(words, secretWord().MatchString) { // as in SECRET_ID and PASSWORD_ROOT
			return otherName
		}
		return settingName
	case last == "key" && len(words) > 1 && slices.Contains(plainKeys, words[len(words)-2]):
		return otherName
	case secretWord().MatchString(last), slices.ContainsFunc(words, secretAnywhere().MatchString):
		return secretName
	}
	return otherName
}

// isSecret reports whether all of a value is secret, and not only parts of it.
func isSecret(kind nameKind, value string) bool {
	switch kind {
	case secretName:
		return !isPath(value) && !jsonStart().MatchString(value)
	case otherName:
		return opaque(value) && !strings.Contains(strings.TrimRight(value, "="), "=")
	}
	return false
}

var (
	reference  = lazy(`^(?:\$\{[^}]*\}|\$[A-Z_]+|\$\(.*\)|<[\pL _.-]*>|\$?\{\{.*\}\})$`)
	switchWord = lazy(`^(?i:true|false|yes|no|on|off|enabled|disabled|inherit|null|none|\d{1,3}|[|>][+-]?|[\[{][\]}]?)$`)
	blank      = lazy(`^(?i:your[ _-][a-z _-]*|[a-z_-]*(?:\.\.\.|x{3,})|\*+)$`)
	jsonStart  = lazy(`^[\[{]\s*\\?["{]`)
	filePath   = lazy(`^(?:~|\.\.?|[A-Za-z]:|\$\{?[A-Z_]+\}?)[/\\]|^[\w./-]+\.(?:json|pem|key|txt|ya?ml)$`)
	rootedPath = lazy(`^/[a-z][a-z\d._-]*(?:/|$)`)
	base64Text = lazy(`^[A-Za-z\d+/]+=*$`)
	// plainForm matches numbers with units, versions, times, hosts, mail addresses, locales, flags and lists.
	plainForm = lazy(`^v?\d+(?:[.:T+-]\d+)*[a-zA-Z]{0,3}$|^(?:[\w.+-]+@)?[a-z\d-]+(?:(?:\.[a-z\d-]+)+(?::\d+)?|:\d+)$|^[a-z]{2}_[A-Z]{2}\b|^--?[a-z]|^[a-z\d_./:*\[\]-]*[,/][a-z\d_.,/:*\[\]-]*$|\s`)
)

// unset reports whether a value only stands for one: a reference, a switch or a blank to fill in.
func unset(value string) bool {
	return value == "" || reference().MatchString(value) || switchWord().MatchString(value) || blank().MatchString(value)
}

// isPath knows that one key in 64 starts with a slash.
func isPath(value string) bool {
	return filePath().MatchString(value) || rootedPath().MatchString(value) && (!base64Text().MatchString(value) || wordy(value))
}

func plain(value string) bool {
	return plainForm().MatchString(value) || isPath(value) || urlStart().MatchString(value)
}

var secretPhrase = lazy(`^[a-z\d_-]*(?:secret|passw(?:or)?d)[a-z\d_-]*$`)

// opaque reports whether a value reads as no ordinary setting does.
func opaque(value string) bool {
	return len(value) >= minOpaque && !plain(value) && (!wordy(value) || len(value) >= minToken && secretPhrase().MatchString(value))
}

var (
	unbrokenRun = lazy(`[^-_./:,@ ()\[\]*%]+`)
	syllables   = lazy(`[A-Z]?[a-z]+|[A-Z]+|\d+|.`)
	noWord      = lazy(`^(?i:.{16,}|.*[b-df-hj-np-tv-xz]{6}.*|[b-df-hj-np-tv-xz]{5}|\d{3,})$`)
	vowel       = lazy(`(?i)[aeiouy]`)
	twoNumbers  = lazy(`\d\D+\d`)
)

// wordy reports whether a value is made of words and small numbers, as the names of
// classes, machines and models are. Random text seldom is.
func wordy(value string) bool {
	for _, run := range unbrokenRun().FindAllString(value, -1) {
		pieces := syllables().FindAllString(run, -1)
		switch size := len(run); {
		case slices.ContainsFunc(pieces, noWord().MatchString),
			size >= minOpaque && (size < 3*len(pieces) || twoNumbers().MatchString(run)),
			size >= minToken && (size < 4*len(pieces) || size > 3*len(vowel().FindAllString(run, -1))):
			return false
		}
	}
	return true
}

var placeholders = strings.Fields(`password passwd secret changeme change-me change_me example postgres postgresql mariadb mongodb rabbitmq redis mysql root admin
	minioadmin default development production testing localhost placeholder required ollama docker pass test guest username database string`)

// placeholder reports whether a value is a stock word, which ordinary text is full of.
func placeholder(value string) bool { return slices.Contains(placeholders, strings.ToLower(value)) }
