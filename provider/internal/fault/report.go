package fault

import (
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/belay/belay/provider/internal/rawjson"
)

// A report is what an error body says, wherever in it and in whichever type.
type report struct {
	labels   []string // codes, types and statuses, in lower case
	messages []string // outermost first
	params   []string
	status   int // a numeric code that is an HTTP status
	delay    time.Duration
	sizes    Sizes
}

// maxNesting bounds how often one gateway's error is unwrapped from another's.
const maxNesting = 4

func readReport(body []byte) *report {
	r := new(report)
	r.readText(string(body), 0)
	return r
}

// readText reads a body or a message. Gateways put the JSON of the upstream
// error into a string.
func (r *report) readText(text string, nesting int) {
	text = strings.TrimSpace(text)
	if nesting < maxNesting && (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")) {
		s, inner := rawjson.Scan([]byte(text)), *r
		inner.readValue(s, nesting+1)
		if s.End() == nil {
			*r = inner
			return
		}
	}
	if text != "" {
		r.messages = append(r.messages, text)
	}
}

func (r *report) readValue(s *rawjson.Scanner, nesting int) {
	switch s.Peek() {
	case jx.String:
		r.readText(s.Str(), nesting)
	case jx.Array:
		for range s.Elements {
			r.readValue(s, nesting)
		}
	default:
		for key := range s.Members {
			r.readMember(s, string(key), nesting)
		}
	}
}

func (r *report) readMember(s *rawjson.Scanner, key string, nesting int) {
	switch key {
	case "error", "errors", "innererror", "message", "Message", "msg", "detail", "details", "metadata", "raw", "violations":
		r.readValue(s, nesting)
	case "code", "type", "status", "status_code", "error_code", "error_type", "reason", "quotaId":
		label := strings.Trim(string(s.Raw()), `"`)
		if n, _ := strconv.Atoi(label); 400 <= n && n <= 599 {
			r.status = n
		} else {
			r.labels = append(r.labels, strings.ToLower(label))
		}
	case "param", "loc":
		r.params = append(r.params, string(s.Raw()))
	case "retryDelay":
		r.delay, _ = time.ParseDuration(s.Str())
	case "n_ctx":
		r.sizes.Window = s.Count()
	case "n_prompt_tokens":
		r.sizes.Input = s.Count()
	}
}
