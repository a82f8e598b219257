package provider

import (
	"strings"

	"github.com/belay/belay/provider/internal/anthropic"
	"github.com/belay/belay/provider/internal/chat"
	"github.com/belay/belay/provider/internal/gemini"
	"github.com/belay/belay/provider/internal/responses"
	"github.com/belay/belay/provider/internal/wire"
)

// A preset is what a model's prefix stands for.
type preset struct {
	prefix      string
	wire        Wire
	baseURL     string
	keyEnv      string
	keyOptional bool
	quirks      wire.Quirks

	urlEnv      string                          // replaces baseURL
	readURL     func(value string) string       // makes a base URL of that variable, if it is not one
	completeURL func(url string, w Wire) string // wherever it is from
	firstKeyEnv string                          // wins over keyEnv
	tokenEnv    string                          // a bearer token, if there is no key
	keyHeader   string                          // if not the wire's
	// yields reports that a wire and a base URL make the prefix the user's own. The cloud's
	// credentials then stay away from that server.
	yields bool
	// cloud reports that the package named after the prefix finds the URL and the credentials.
	cloud bool
}

var presets = [...]preset{
	{prefix: "openai", wire: Responses, baseURL: "https://api.openai.com/v1", urlEnv: "OPENAI_BASE_URL", keyEnv: "OPENAI_API_KEY",
		quirks: wire.CompletionTokens | wire.CacheKeyField | wire.SchemaWithTools},
	{prefix: "anthropic", wire: Anthropic, baseURL: "https://api.anthropic.com", urlEnv: "ANTHROPIC_BASE_URL",
		keyEnv: "ANTHROPIC_API_KEY", tokenEnv: "ANTHROPIC_AUTH_TOKEN", quirks: wire.SchemaWithTools},
	{prefix: "gemini", wire: Gemini, baseURL: "https://generativelanguage.googleapis.com", urlEnv: "GOOGLE_GEMINI_BASE_URL", readURL: readGeminiURL,
		keyEnv: "GEMINI_API_KEY", firstKeyEnv: "GOOGLE_API_KEY", quirks: wire.SchemaWithTools},
	{prefix: "azure", wire: Responses, urlEnv: "AZURE_OPENAI_ENDPOINT", completeURL: completeAzureURL,
		keyEnv: "AZURE_OPENAI_API_KEY", tokenEnv: "AZURE_OPENAI_AD_TOKEN", keyHeader: "Api-Key", quirks: wire.CompletionTokens | wire.SchemaWithTools, yields: true},
	{prefix: "bedrock", cloud: true, yields: true, quirks: wire.SchemaWithTools},
	{prefix: "vertex", cloud: true, yields: true, quirks: wire.SchemaWithTools},
	{prefix: "compat", wire: ChatCompletions, keyEnv: "BELAY_API_KEY", keyOptional: true},
	{prefix: "deepseek", wire: ChatCompletions, baseURL: "https://api.deepseek.com/v1", keyEnv: "DEEPSEEK_API_KEY", quirks: wire.RequireReasoning | wire.OmitSearch},
	{prefix: "openrouter", wire: ChatCompletions, baseURL: "https://openrouter.ai/api/v1", keyEnv: "OPENROUTER_API_KEY", quirks: wire.SearchPlugin},
	{prefix: "groq", wire: ChatCompletions, baseURL: "https://api.groq.com/openai/v1", keyEnv: "GROQ_API_KEY", quirks: wire.OmitReasoning | wire.FewTools | wire.OmitSearch},
	{prefix: "mistral", wire: ChatCompletions, baseURL: "https://api.mistral.ai/v1", keyEnv: "MISTRAL_API_KEY",
		quirks: wire.ShortIDs | wire.Alternate | wire.OmitUsageOption | wire.CacheKeyField | wire.OmitSearch},
	{prefix: "xai", wire: ChatCompletions, baseURL: "https://api.x.ai/v1", keyEnv: "XAI_API_KEY", quirks: wire.CacheKeyHeader | wire.OmitSearch},
	{prefix: "ollama", wire: Ollama, baseURL: "http://localhost:11434", urlEnv: "OLLAMA_HOST", readURL: readOllamaHost,
		completeURL: completeOllamaURL, keyEnv: "OLLAMA_API_KEY", keyOptional: true},
	{prefix: "llamacpp", wire: ChatCompletions, baseURL: "http://localhost:8080/v1", keyEnv: "LLAMA_API_KEY", keyOptional: true, quirks: wire.OmitSearch},
}

func findPreset(prefix, model string) (preset, bool) {
	for _, p := range presets {
		if p.prefix == prefix {
			if prefix == "openrouter" && strings.HasPrefix(strings.TrimPrefix(model, "~"), "anthropic/") {
				p.quirks |= wire.AskCache | wire.PlainProperties
			}
			return p, true
		}
	}
	return preset{}, false
}

func prefixes() string {
	var names []string
	for _, p := range presets {
		names = append(names, p.prefix)
	}
	return strings.Join(names, ", ") + " or replay"
}

// format returns the implementation of w, or nil.
func (w Wire) format() wire.Format {
	switch w {
	case ChatCompletions:
		return chat.Format{}
	case Responses:
		return responses.Format{}
	case Anthropic:
		return anthropic.Format{}
	case Gemini:
		return gemini.Format{}
	}
	return nil
}
