package credential

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// maxToken is the length of the longest token or private key that is followed to its end.
const maxToken = 16 << 10

// shapes returns the needles of the secrets that are known by their form.
var shapes = sync.OnceValue(func() []needle {
	needles := []needle{
		{text: "PRIVATE KEY", find: findKey, unfinished: keyUnfinished},
		{text: "://", find: findPassword, unfinished: inOneWord},
	}
	for _, s := range []struct{ label, prefixes, rest string }{
		{"github-token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", `\w{30,}`},
		{"gitlab-token", "glpat- glrt- gldt- glptt-", `[\w-]{20,}(?:\.[\w-]+)*`},
		{"api-key", "sk-", `[\w-]{20,}`},
		{"api-key", "gsk_ xai- pplx- r8_ hf_ npm_ dop_v1_ shpat_ lin_api_ ntn_ sbp_ dapi", `[A-Za-z\d]{30,}`},
		{"api-key", "pypi-AgE hvs. dckr_pat_ sntrys_ glsa_ tskey- AGE-SECRET-KEY-", `[\w-]{24,}`},
		{"stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", `[A-Za-z\d]{16,}`},
		{"aws-key", "AKIA ASIA", `[A-Z\d]{16}\b`},
		{"google-key", "AIza ya29. GOCSPX-", `[\w-]{28,}(?:\.[\w-]+)*`},
		{"slack-token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xapp-", `\d[\w-]{15,}`},
		{"slack-webhook", "hooks.slack.com/services/", `\w+/\w+/\w{16,}`},
		{"sendgrid-key", "SG.", `[\w-]{16,}\.[\w-]{16,}`},
		{"jwt", "eyJ", `[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}`},
	} {
		rest := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + s.rest) })
		for prefix := range strings.FieldsSeq(s.prefixes) {
			needles = append(needles, needle{text: prefix, unfinished: inOneWord, find: func(text string, at int) []span {
				if !startsWord(text, at) {
					return nil
				}
				start := at + len(prefix)
				body := rest().FindString(text[start:min(start+maxToken, len(text))])
				if body == "" || prefix == "sk-" && !unbroken().MatchString(body) {
					return nil
				}
				return []span{tagged(text, at, start+len(body), s.label)}
			}})
		}
	}
	return needles
})

// lazy spares every start of a program the compiling.
func lazy(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

var (
	// unbroken tells a key from a name such as sk-folding-cube-animation.
	unbroken  = lazy(`[A-Za-z\d]{16}`)
	userinfo  = lazy(`^://([\w.%+~-]*):([^\s/@"'<>\\\[\]]+)@`)
	keyHeader = lazy(`^PRIVATE KEY(?: BLOCK)?-----`)
	keyStart  = lazy(`^(?:\\[nr]|[^A-Za-z\d+/=])*([A-Za-z\d+/=]+)`)
)

// tagged tells one token from another by a hash, which is too short to help guess a long value.
func tagged(text string, start, end int, label string) span {
	sum := sha256.Sum256([]byte(text[start:end]))
	return span{start, end, fmt.Sprintf("%s:%x", label, sum[:3])}
}

func inOneWord(rest string) bool {
	return len(rest) < maxToken && !strings.ContainsAny(rest, " \t\r\n\"")
}

// findPassword finds the password of a URL. It has no tag, since it may be short enough to guess.
func findPassword(text string, at int) []span {
	rest := text[at:min(at+1024, len(text))]
	if i := strings.IndexAny(rest[len("://"):], "@/ \n"); i < 0 || rest[len("://")+i] != '@' { // most URLs, and cheaply
		return nil
	}
	match := userinfo().FindStringSubmatch(rest)
	if match == nil || len(match[2]) < minValue || placeholder(match[2]) || strings.ContainsAny(match[2][:1], "${%*") {
		return nil
	}
	end := at + len(match[0]) - 1
	user := notInLabel().ReplaceAllString(match[1], "_")
	return []span{{end - len(match[2]), end, "password:" + user[:min(len(user), 32)]}}
}

const (
	// A run of base64 of minKeyLine is a line of a key, and so is the last before its footer.
	minKeyLine = 40
	// maxKeyGap allows for a key's own headers, and for what a listing puts before each line.
	maxKeyGap = 200
)

func findKey(text string, at int) []span {
	lines, _ := keyLines(text, at)
	return lines
}

func keyUnfinished(rest string) bool {
	_, open := keyLines(rest, 0)
	return open || len(rest) < len("PRIVATE KEY BLOCK-----") && !strings.Contains(rest, "\n")
}

// keyLines returns the lines of the private key whose header has PRIVATE KEY at at, and whether more may follow.
func keyLines(text string, at int) (lines []span, open bool) {
	header := keyHeader().FindString(text[at:min(at+32, len(text))])
	if header == "" {
		return nil, false
	}
	at += len(header)
	body, _, ended := strings.Cut(text[at:min(at+maxToken, len(text))], "-----END")
	var short []span
	pos, last := 0, 0
	for pos-last < maxKeyGap {
		run := keyStart().FindStringSubmatchIndex(body[pos:])
		if run == nil {
			if ended && len(lines) > 0 {
				lines = append(lines, short...)
			}
			return lines, !ended && len(body) < maxToken && len(body)-last < maxKeyGap
		}
		line := tagged(text, at+pos+run[2], at+pos+run[3], "private-key")
		pos += run[1]
		switch size := line.end - line.start; {
		case size >= minKeyLine:
			lines, short, last = append(lines, line), nil, pos
		case size >= 4 && strings.Trim(text[line.start:line.end], "0123456789") != "":
			short = append(short, line)
		}
	}
	return lines, false
}
