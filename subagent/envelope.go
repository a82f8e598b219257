package subagent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"
	"unicode"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

const (
	version   = "v1"
	uriPrefix = "relay://attachments/"

	maxEnvelopeSize = 256 << 10
	maxFiles        = 32
	maxFileSize     = 8 << 20
	maxTotalSize    = 64 << 20
	maxPathSize     = 1024
)

// An envelope hands files from one run to another by pointer. Unknown keys are ignored.
type envelope struct {
	Version string `json:"schema_version"`
	// Session holds the files, and Turn is the turn of it that shared them.
	Session  string   `json:"trace_id"`
	Turn     string   `json:"run_id"`
	Manifest manifest `json:"attachments"`
}

type manifest struct {
	Scope      string    `json:"scope_id"`
	Count      int       `json:"count"`
	TotalBytes int64     `json:"total_bytes"`
	Pointers   []pointer `json:"pointers"`
}

type pointer struct {
	Version   string   `json:"schema_version"`
	URI       string   `json:"pointer_uri"`
	Path      string   `json:"rel_path"`
	MediaType string   `json:"mime_type"`
	Bytes     int64    `json:"bytes"`
	SHA256    string   `json:"sha256"`
	Source    string   `json:"source_agent"`
	Created   string   `json:"created_at"`
	Lifetime  Lifetime `json:"ttl_policy"`
}

func invalid(format string, args ...any) error {
	return &belay.Error{Code: belay.RelayInvalid, Reason: fmt.Sprintf(format, args...)}
}

// quote keeps what an envelope says short, and on one line, in a message.
func quote(text string) string { return fmt.Sprintf("%q", clip.Chars(text, 200)) }

// parseEnvelope checks all that an envelope can be checked for on its own. The version
// comes first, since the rest of another version's may mean something else.
func parseEnvelope(data []byte) (e envelope, err error) {
	if len(data) > maxEnvelopeSize {
		return e, invalid("an envelope can have at most %d KiB", maxEnvelopeSize>>10)
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(data, &members) != nil || members == nil {
		return e, invalid("an envelope must be a JSON object")
	}
	var stated string
	_ = json.Unmarshal(members["schema_version"], &stated) // what is not a string is no version
	if err := checkVersion(stated); err != nil {
		return e, err
	}
	if !strings.HasPrefix(string(members["attachments"]), "{") {
		return e, invalid("attachments must be an object")
	}
	if err := json.Unmarshal(data, &e); err != nil {
		return e, invalid("a field has the wrong type: %s", clip.Line(err.Error(), 200))
	}
	return e, e.Manifest.check()
}

func checkVersion(stated string) error {
	if strings.ToLower(strings.TrimSpace(stated)) == version {
		return nil
	}
	return &belay.Error{Code: belay.RelayUnsupportedVersion, Reason: fmt.Sprintf("schema_version is %s, and the only one is %q", quote(stated), version)}
}

func checkTotals(count int, size int64) error {
	if count > maxFiles || size > maxTotalSize {
		return invalid("an envelope can have at most %d files, of %d MiB together", maxFiles, maxTotalSize>>20)
	}
	return nil
}

// check also gives each pointer its one spelling.
func (m *manifest) check() error {
	if !madeOf(m.Scope, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", 1, 128) {
		return invalid("scope_id %s must be from 1 to 128 letters, digits, dots, dashes and underscores", quote(m.Scope))
	}
	if err := checkTotals(len(m.Pointers), 0); err != nil {
		return err
	}
	var total int64
	seen := map[string]bool{}
	for i := range m.Pointers {
		p := &m.Pointers[i]
		if err := p.check(m.Scope); err != nil {
			return err
		}
		if seen[p.URI] {
			return invalid("%s is listed twice", p.URI)
		}
		seen[p.URI], total = true, total+p.Bytes
	}
	if m.Count != len(m.Pointers) || m.TotalBytes != total {
		return invalid("count and total_bytes are %d and %d, but the pointers come to %d and %d", m.Count, m.TotalBytes, len(m.Pointers), total)
	}
	return checkTotals(m.Count, total)
}

func (p *pointer) check(scope string) error {
	const hex = "0123456789abcdef"
	if err := checkVersion(cmp.Or(p.Version, version)); err != nil {
		return err
	}
	prefix := uriPrefix + scope + "/"
	id, inScope := strings.CutPrefix(p.URI, prefix)
	id, p.SHA256, p.Lifetime = strings.ToLower(id), strings.ToLower(p.SHA256), cmp.Or(p.Lifetime, LifetimeTurn)
	switch {
	case !inScope || !madeOf(id, hex, 8, 64):
		return invalid("pointer_uri %s must be %s and from 8 to 64 hex digits", quote(p.URI), prefix)
	case len(p.Path) > maxPathSize || !fs.ValidPath(p.Path) || p.Path == "." || strings.Contains(p.Path, `\`) || strings.ContainsFunc(p.Path, unicode.IsControl):
		return invalid("rel_path %s must be a relative path of at most %d bytes, with forward slashes, that does not climb", quote(p.Path), maxPathSize)
	case p.Bytes < 0 || p.Bytes > maxFileSize:
		return invalid("%s must have from 0 to %d MiB", quote(p.Path), maxFileSize>>20)
	case !madeOf(p.SHA256, hex, 64, 64):
		return invalid("the sha256 of %s must be 64 hex digits", quote(p.Path))
	case p.Lifetime != LifetimeTurn && p.Lifetime != LifetimeSession && p.Lifetime != LifetimeKeep:
		return invalid("ttl_policy %s must be turn, session or keep", quote(string(p.Lifetime)))
	}
	p.URI = prefix + id
	return nil
}

func madeOf(text, alphabet string, least, most int) bool {
	return len(text) >= least && len(text) <= most && strings.Trim(text, alphabet) == ""
}
