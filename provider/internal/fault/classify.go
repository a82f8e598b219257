package fault

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay"
)

// MaxBody is how much of an error's text is read.
const MaxBody = 1 << 20

// Excerpt returns a copy of as much of a response as a [Failure] keeps.
func Excerpt(body []byte) []byte { return slices.Clone(body[:min(len(body), MaxBody)]) }

// InStream classifies an error that came inside a response with status 200.
func InStream(body []byte) *Failure { return Classify(0, nil, Excerpt(body)) }

// Classify classifies an error response. A provider's own code decides first,
// then the status. The message only tells apart what those leave alike, so that
// digits or words that happen to be in it cannot mislead.
func Classify(status int, header http.Header, body []byte) *Failure {
	r := readReport(body)
	message := strings.Join(r.messages, ": ")
	f := &Failure{
		Status:     status,
		Body:       body,
		Summary:    message,
		RetryAfter: cmp.Or(retryAfter(header), max(0, r.delay)),
		said:       strings.ToLower(strings.Join(slices.Concat(r.messages, r.labels, r.params), "\n")),
	}
	if status == 0 || status >= 500 && r.status != 0 {
		status = r.status // a gateway's 502 may wrap the upstream's 400
	}
	f.Code = byLabel(r.labels)
	switch {
	case f.Code != "":
	case f.badCall():
		f.Code, f.Advice = belay.ProviderTemporary, badCallAdvice
	default:
		f.Code = f.refine(byStatus(status, r.labels))
	}
	f.Refused = f.unexplained(status)
	f.Sizes = readSizes(f.said, r.sizes)

	switch header.Get("X-Should-Retry") {
	case "false":
		// Servers say this of overflows and replay mismatches too, but the next request after
		// those is a different one.
		f.Final = f.Code != belay.ContextOverflow && f.Code != belay.ToolReplayMismatch && f.Advice == ""
	case "true":
		f.Refused = false
		if f.Code == belay.InputInvalid {
			f.Code = belay.ProviderTemporary
		}
	}
	return f
}

// byLabel knows the codes and types that mean one thing at any status.
func byLabel(labels []string) belay.ErrorCode {
	for _, label := range labels {
		switch label {
		case "context_length_exceeded", "exceed_context_size_error", "request_too_large",
			"model_context_window_exceeded", "context_window_exceeded", "model_max_prompt_tokens_exceeded", "1261":
			return belay.ContextOverflow
		case "insufficient_quota", "credit_balance_exhausted", "enforced_spend_limit_reached",
			"billing_error", "billing_hard_limit_reached", "billing_not_active",
			"exceeded_current_quota_error", "1113":
			return belay.ProviderQuotaExhausted
		case "invalid_api_key", "api_key_invalid", "authentication_error", "unauthenticated":
			return belay.AuthInvalid
		case "content_filter", "content_filtered", "moderation_blocked", "data_inspection_failed", "datainspectionfailed", "responsibleaipolicyviolation", "invalid_prompt":
			return belay.ContentFiltered
		}
		if strings.HasSuffix(label, "_policy") || strings.HasSuffix(label, "policy_violation") { // bio_policy, cyber_policy
			return belay.ContentFiltered
		}
		if strings.Contains(label, "perday") { // Gemini's quota ids
			return belay.ProviderQuotaExhausted
		}
	}
	return ""
}

func byStatus(status int, labels []string) belay.ErrorCode {
	switch status {
	case 0:
		return byType(labels)
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		return belay.AuthInvalid
	case http.StatusPaymentRequired:
		return belay.ProviderQuotaExhausted
	case http.StatusRequestTimeout, http.StatusGatewayTimeout, 524:
		return belay.ProviderTimeout
	case http.StatusRequestEntityTooLarge:
		return belay.ContextOverflow
	case http.StatusTooManyRequests:
		return belay.ProviderRateLimited
	case http.StatusBadGateway, http.StatusServiceUnavailable, 498, 529:
		return belay.ProviderUnavailable
	case http.StatusConflict, http.StatusFailedDependency, http.StatusTooEarly, 499:
		return belay.ProviderTemporary
	}
	if status >= 500 {
		return belay.ProviderTemporary
	}
	return belay.InputInvalid
}

// byType stands in for the status, which an error inside a stream lacks.
func byType(labels []string) belay.ErrorCode {
	for _, label := range labels {
		switch label {
		case "rate_limit_error", "rate_limit_exceeded", "resource_exhausted", "too_many_requests":
			return belay.ProviderRateLimited
		case "overloaded_error", "server_is_overloaded", "unavailable", "service_unavailable_error":
			return belay.ProviderUnavailable
		case "timeout_error", "timeout", "deadline_exceeded":
			return belay.ProviderTimeout
		case "permission_error", "permission_denied":
			return belay.AuthInvalid
		}
	}
	for _, label := range labels {
		if strings.HasPrefix(label, "invalid_") || label == "badrequesterror" || label == "not_found_error" || strings.Contains(label, "image") {
			return belay.InputInvalid
		}
	}
	return belay.ProviderTemporary
}

// refine reads the message for the failures that have no status of their own.
func (f *Failure) refine(code belay.ErrorCode) belay.ErrorCode {
	switch {
	case code == belay.ProviderRateLimited:
		// Rate limits speak of quotas, billing and too many tokens too.
		if f.Says("request too large") {
			return belay.ContextOverflow // more than a minute's allowance: no wait helps
		}
		if f.RetryAfter == 0 && f.Says("insufficient balance", "spend limit", "spending limit", "usage limit") {
			return belay.ProviderQuotaExhausted
		}
	case f.Says("maximum context length", "exceeds the context window", "prompt is too long", "prompt too long",
		"exceed context limit", "exceeds the maximum number of tokens", "reduce the length of the messages",
		"exceeds the available context size", "context size has been exceeded", "max context length",
		"maximum prompt length", "input is too long", "context length exceeded", "context window exceeds",
		"exceeded model token limit", "greater than the context length", "longer than the maximum model length",
		"longer than the model's context length", "exceeds the context length", "range of input length", "prompt token count of", "input tokens exceed",
		"exceeds the maximum input", "too many input tokens", "prompt exceeds max length"):
		return belay.ContextOverflow
	case code != belay.InputInvalid && code != belay.AuthInvalid:
	case f.Says("credit balance", "insufficient balance", "insufficient credits", "available credits",
		"spend limit", "spending limit", "usage limit", "key limit exceeded"):
		return belay.ProviderQuotaExhausted
	case f.Says("content management policy", "content filtering policy", "was flagged", "content exists risk"):
		return belay.ContentFiltered
	case f.Says("incorrect api key", "invalid api key", "api key not valid", "api key expired"):
		return belay.AuthInvalid
	case f.Says("did not allow prompt caching"): // Bedrock says so with 403
		return belay.InputInvalid
	case f.unpaired():
		return belay.ToolReplayMismatch
	}
	return code
}

// badCall reports that the model wrote a call that the server could not parse. The phrases
// are Groq's, Ollama's, llama.cpp's and Bedrock's.
func (f *Failure) badCall() bool {
	return f.Says("tool_use_failed", "output_parse_failed", "malformed_function_call", "tool call validation failed",
		"error parsing tool call", "failed to parse tool call", "failed to parse input at pos", "invalid sequence as part of tooluse")
}

// unexplained reports whether some part of the request may be at fault. A file that cannot be
// read gets 404 from OpenRouter, 500 from local servers, and whatever a gateway makes of those.
func (f *Failure) unexplained(status int) bool {
	switch f.Code {
	case belay.InputInvalid:
		if status == http.StatusNotFound || f.Says("not_found_error") || f.UnknownModel() {
			return f.Says("image", "pdf", "file input", "mmproj", "multimodal", "endpoints found that")
		}
		return status == 0 || status == http.StatusBadRequest || status == http.StatusUnsupportedMediaType || status == http.StatusUnprocessableEntity
	case belay.ProviderTemporary:
		return f.Advice == ""
	case belay.ProviderUnavailable:
		return status == http.StatusBadGateway
	case belay.AuthInvalid:
		return status == http.StatusForbidden
	}
	return f.Code == belay.ContextOverflow || f.Code == belay.ContentFiltered || f.Code == belay.ToolReplayMismatch
}

// unpaired reports a complaint that calls and results do not match.
func (f *Failure) unpaired() bool {
	return f.Says("tool_use", "tool_result") && f.Says("without", "unexpected", "corresponding", "must be unique", "sequence") ||
		f.Says("expected toolresult blocks", "toolresult blocks at") ||
		f.Says("tool_call") && f.Says("must be followed by", "must be a response to", "not found", "duplicate") ||
		f.Says("no tool output found", "no tool call found", "function response parts", "function response turn",
			"function call turn", "number of function calls and responses")
}

// retryAfter reads a wait in milliseconds, in seconds or until a date.
func retryAfter(header http.Header) time.Duration {
	if d := duration(header.Get("Retry-After-Ms"), time.Millisecond); d > 0 {
		return d
	}
	value := header.Get("Retry-After")
	until, err := http.ParseTime(value)
	if err != nil {
		return duration(value, time.Second)
	}
	now, err := http.ParseTime(header.Get("Date")) // the server's clock may differ from ours
	if err != nil {
		now = time.Now()
	}
	return max(0, until.Sub(now))
}

func duration(number string, unit time.Duration) time.Duration {
	n, err := strconv.ParseFloat(number, 64)
	if err != nil || math.IsNaN(n) || n < 0 {
		return 0
	}
	return time.Duration(min(n*float64(unit), 1<<62))
}
