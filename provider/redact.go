package provider

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// shortSecret is the length below which a secret could be part of any word.
const shortSecret = 8

// findSecrets returns whatever in a URL or in headers could be a credential.
func findSecrets(u *url.URL, query url.Values, header http.Header) []Secret {
	var found []string
	if u.User != nil {
		name := u.User.Username()
		password, ok := u.User.Password()
		if !ok {
			found = append(found, name)
		}
		found = append(found, password, base64.StdEncoding.EncodeToString([]byte(name+":"+password)))
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		if len(segment) >= 20 && strings.ContainsAny(segment, "0123456789") {
			found = append(found, segment)
		}
	}
	for _, set := range []map[string][]string{query, header} {
		for name, values := range set {
			for _, value := range values {
				if mayBeSecret(strings.ToLower(name), value) {
					_, token, _ := strings.Cut(value, " ") // after a scheme such as Bearer
					found = append(found, value, token)
				}
			}
		}
	}
	var secrets []Secret
	for _, s := range found {
		secrets = append(secrets, NewSecret(s))
	}
	return secrets
}

func mayBeSecret(name, value string) bool {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
	}
	return has("key", "auth", "token", "secret", "pass", "sig", "cookie") ||
		len(value) >= shortSecret && !has("version", "beta", "user-agent", "content-type", "accept")
}

// redact removes secrets from text, as they are and as a URL would spell them.
func redact(text string, secrets []Secret) string {
	var forms []string
	for _, secret := range secrets {
		if s := secret.value(); s != "" {
			quoted := strconv.Quote(s)
			forms = append(forms, s, url.QueryEscape(s), url.PathEscape(s), quoted[1:len(quoted)-1])
		}
	}
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) }) // one may hold another
	for _, form := range slices.Compact(forms) {
		if len(form) < shortSecret {
			text = replaceWord(text, form)
		} else {
			text = strings.ReplaceAll(text, form, redacted)
		}
	}
	return text
}

// replaceWord redacts only whole words, so that a local server's key "test" leaves
// "latest" alone.
func replaceWord(text, word string) string {
	var b strings.Builder
	for from := 0; ; {
		i := strings.Index(text[from:], word)
		if i < 0 {
			return b.String() + text[from:]
		}
		start, end := from+i, from+i+len(word)
		if start > 0 && isWordRune(rune(text[start-1])) || end < len(text) && isWordRune(rune(text[end])) {
			b.WriteString(text[from:end])
		} else {
			b.WriteString(text[from:start] + redacted)
		}
		from = end
	}
}

func isWordRune(r rune) bool {
	return r == '_' || r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// readable prepares a server's text for a terminal and for [redact]: it drops
// control characters, and undoes the JSON escapes that could disguise a key.
func readable(text string) string {
	var b strings.Builder
	for {
		before, after, found := strings.Cut(text, `\`)
		b.WriteString(before)
		if !found {
			break
		}
		text = strings.TrimLeft(after, `\`) // JSON within JSON has more of them
		code, err := strconv.ParseUint(text[min(1, len(text)):min(5, len(text))], 16, 8)
		switch {
		case strings.HasPrefix(text, "/"):
		case strings.HasPrefix(text, "u00") && len(text) >= 5 && err == nil && code > '"' && code <= '~':
			b.WriteByte(byte(code))
			text = text[5:]
		default:
			b.WriteString(`\` + after[:len(after)-len(text)])
		}
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, strings.TrimSpace(b.String()))
}
