package telemetry

import (
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/belay/belay"
)

// The conventions named this one after 1.41.0, the last version that semconv has them in.
const keySkill attribute.Key = "gen_ai.skill.name"

// Attributes that the conventions do not define.
const (
	keyAttempt   attribute.Key = "belay.attempt"
	keyCode      attribute.Key = "belay.tool.code"
	keyCompacted attribute.Key = "belay.compaction"
	keyCost      attribute.Key = "belay.usage.cost"
	keyCostBound attribute.Key = "belay.usage.cost_bound"
	keyParent    attribute.Key = "belay.parent_session"
	keyResumed   attribute.Key = "belay.resumed"
	keySandbox   attribute.Key = "belay.sandbox"
	keyStatus    attribute.Key = "belay.status"
	keyStep      attribute.Key = "belay.natural.step"
	keyTenant    attribute.Key = "belay.tenant"
	keyTurn      attribute.Key = "belay.turn"
)

// modelAttributes splits a model's name, and calls its provider what the conventions do.
func modelAttributes(name string) (provider, model attribute.KeyValue) {
	prefix, id, ok := strings.Cut(name, "/")
	if !ok {
		prefix, id = "_OTHER", name
	}
	switch prefix {
	case "gemini":
		prefix = "gcp.gemini"
	case "mistral":
		prefix = "mistral_ai"
	case "xai":
		prefix = "x_ai"
	}
	return semconv.GenAIProviderNameKey.String(prefix), semconv.GenAIRequestModelKey.String(id)
}

// usageAttributes leaves out the counts that are zero, which mostly means not known.
func usageAttributes(u belay.Usage) (attrs []attribute.KeyValue) {
	for _, count := range []attribute.KeyValue{
		semconv.GenAIUsageInputTokensKey.Int(u.InputTokens),
		semconv.GenAIUsageOutputTokensKey.Int(u.OutputTokens),
		semconv.GenAIUsageCacheReadInputTokensKey.Int(u.CachedTokens),
		semconv.GenAIUsageCacheCreationInputTokensKey.Int(u.CacheWriteTokens),
		semconv.GenAIUsageReasoningOutputTokensKey.Int(u.ReasoningTokens),
	} {
		if count.Value.AsInt64() > 0 {
			attrs = append(attrs, count)
		}
	}
	if u.Cost > 0 {
		attrs = append(attrs, keyCost.Float64(u.Cost))
		attrs = withString(attrs, keyCostBound, string(u.CostBound))
	}
	return attrs
}

// withString adds an attribute unless it is empty.
func withString(attrs []attribute.KeyValue, key attribute.Key, value string) []attribute.KeyValue {
	if value == "" {
		return attrs
	}
	return append(attrs, key.String(value))
}
