package provider_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider"
)

// setVariables leaves of the vendors' variables only those given, as NAME=VALUE.
func setVariables(t *testing.T, variables ...string) {
	for name := range strings.FieldsSeq(`OPENAI_BASE_URL OPENAI_API_KEY ANTHROPIC_BASE_URL ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN
		GOOGLE_GEMINI_BASE_URL GOOGLE_API_KEY GEMINI_API_KEY OLLAMA_HOST OLLAMA_API_KEY OLLAMA_CONTEXT_LENGTH
		AZURE_OPENAI_ENDPOINT AZURE_OPENAI_API_KEY AZURE_OPENAI_AD_TOKEN`) {
		t.Setenv(name, "")
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func TestURLVariables(t *testing.T) {
	const generate = "/models/m:streamGenerateContent?alt=sse"
	for _, c := range [][3]string{
		{"openai", "OPENAI_BASE_URL= http://g.test/v1/\n", "http://g.test/v1/responses"},
		{"openai", "OPENAI_BASE_URL=http://g.test/a%2Fb?team=x", "http://g.test/a%2Fb/responses?team=x"},
		{"openai", "OPENAI_BASE_URL= ", "https://api.openai.com/v1/responses"},
		{"groq", "OPENAI_BASE_URL=http://g.test/v1", "https://api.groq.com/openai/v1/chat/completions"},
		{"anthropic", "ANTHROPIC_BASE_URL=http://g.test/v1/team/anthropic/", "http://g.test/v1/team/anthropic/v1/messages"},
		{"gemini", "GOOGLE_GEMINI_BASE_URL=http://g.test/", "http://g.test/v1beta" + generate},
		{"gemini", "GOOGLE_GEMINI_BASE_URL=http://g.test/v1/team/google", "http://g.test/v1/team/google/v1beta" + generate},
		{"gemini", "GOOGLE_GEMINI_BASE_URL=http://g.test/v1beta", "http://g.test/v1beta" + generate},
		{"azure", "AZURE_OPENAI_ENDPOINT=https://r.test/", "https://r.test/openai/v1/responses"},
		{"azure", "AZURE_OPENAI_ENDPOINT=https://r.test/openai/v1/", "https://r.test/openai/v1/responses"},
		{"azure", "AZURE_OPENAI_ENDPOINT=https://r.test/team/openai", "https://r.test/team/openai/v1/responses"},
		{"azure", "AZURE_OPENAI_ENDPOINT=https://r.test/openai/deployments/m/chat/completions?api-version=2025-01-01-preview", "https://r.test/openai/v1/responses"},
		{"azure", "AZURE_OPENAI_ENDPOINT=https://r.test/openai/v1?api-version=preview", "https://r.test/openai/v1/responses?api-version=preview"},
	} {
		setVariables(t, c[1])
		config := provider.Config{Key: provider.NewSecret(testKey)}
		r, _ := intercept(t, config, c[0]+"/m")
		equal(t, c[1], r.URL.String(), c[2])

		config.BaseURL = "http://mine.test/v1"
		r, _ = intercept(t, config, c[0]+"/m")
		equal(t, "the user's URL wins", r.URL.Host, "mine.test")
	}
}

func TestOllamaHost(t *testing.T) {
	for value, want := range map[string]string{
		"box":                    "http://box:11434",
		"box:1234":               "http://box:1234",
		":1234":                  "http://127.0.0.1:1234",
		"0.0.0.0":                "http://127.0.0.1:11434",
		"[::]:1234":              "http://[::1]:1234",
		"::1":                    "http://[::1]:11434",
		"[fd00::1]":              "http://[fd00::1]:11434",
		"box:66000":              "http://box:11434",
		"http://box":             "http://box",
		"https://box/":           "https://box",
		"https://u:p@box:8/llm/": "https://u:p@box:8/llm",
		"box/llm":                "http://box:11434/llm",
		` " box:1 " `:            "http://box:1", //nolint:gocritic // the spaces are the input
		"ollama.com":             "https://ollama.com",
	} {
		setVariables(t, "OLLAMA_HOST="+value)
		r, _ := intercept(t, provider.Config{Wire: provider.ChatCompletions}, "ollama/m")
		equal(t, value, r.URL.String(), want+"/v1/chat/completions")
	}
}

func TestKeyVariables(t *testing.T) {
	fetch := func(context.Context) (string, error) { return "fetched", nil }
	for _, c := range []struct {
		prefix, variables string
		config            provider.Config
		want              string
	}{
		{"anthropic", "ANTHROPIC_AUTH_TOKEN=t", provider.Config{}, "Authorization: Bearer t"},
		{"anthropic", "ANTHROPIC_AUTH_TOKEN=t ANTHROPIC_API_KEY=k", provider.Config{}, "X-Api-Key: k"},
		{"anthropic", "ANTHROPIC_AUTH_TOKEN=t", provider.Config{Key: provider.NewSecret("k")}, "X-Api-Key: k"},
		{"anthropic", "ANTHROPIC_AUTH_TOKEN=t MY_KEY=k", provider.Config{KeyEnv: "MY_KEY"}, "X-Api-Key: k"},
		{"gemini", "GOOGLE_API_KEY=a GEMINI_API_KEY=b", provider.Config{}, "X-Goog-Api-Key: a"},
		{"azure", "AZURE_OPENAI_API_KEY=k", provider.Config{}, "Api-Key: k"},
		{"azure", "AZURE_OPENAI_AD_TOKEN=t", provider.Config{}, "Authorization: Bearer t"},
		{"azure", "AZURE_OPENAI_API_KEY=k", provider.Config{KeyFunc: fetch}, "Authorization: Bearer fetched"},
		{"azure", "AZURE_OPENAI_API_KEY=k", provider.Config{Wire: provider.Anthropic}, ""},
	} {
		setVariables(t, strings.Fields(c.variables)...)
		c.config.BaseURL = "http://g.test"
		r, _ := intercept(t, c.config, c.prefix+"/m")
		var got []string
		for _, name := range list("Authorization", "X-Api-Key", "X-Goog-Api-Key", "Api-Key") {
			if value := r.Header.Get(name); value != "" {
				got = append(got, name+": "+value)
			}
		}
		equal(t, c.variables, strings.Join(got, ", "), c.want)
	}
}

func TestErrorsNameVariablesAndHideTheirSecrets(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(w, fmt.Sprint("no route for ", r.URL, r.Header))
	}))
	defer echo.Close()
	url := strings.Replace(echo.URL, "//", "//me:SECRET-password@", 1) + "/SECRET0123456789abcdefgh?key=SECRET-query"
	for _, c := range [][3]string{
		{"anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"},
		{"openai", "OPENAI_BASE_URL", "OPENAI_API_KEY"},
		{"gemini", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_KEY"},
		{"azure", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_AD_TOKEN"},
		{"ollama", "OLLAMA_HOST", "OLLAMA_API_KEY"},
	} {
		hidden := func(err error) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("got %v, want an error with %s and no secret", err, c[1])
			}
		}
		setVariables(t, c[1]+"="+url, c[2]+"=SECRET-token")
		m, err := provider.Open(c[0] + "/m")
		check(t, err)
		_, err = m.Generate(t.Context(), ask("Hi"), nil)
		failure(t, err, belay.InputInvalid)
		hidden(err)

		t.Setenv(c[1], "ftp://SECRET") // the request must not go to the vendor instead
		_, err = provider.Open(c[0] + "/m")
		hidden(err)
	}
}
