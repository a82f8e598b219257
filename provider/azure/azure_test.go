//go:build unix

package azure_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider"
	_ "github.com/belay/belay/provider/azure"
)

// az gives a new token each time, which names what it is for.
const az = `#!/bin/sh
[ -z "$SIGNED_OUT" ] || { echo "Please run 'az login'" >&2; exit 1; }
while [ "$1" != --resource ] && [ "$1" != --scope ]; do shift; done
read -r n <"$0.count"; echo $((n + 1)) >"$0.count"
echo "{\"accessToken\": \"SECRET-$n-${2%/.default}\", \"expires_on\": 4102444800}"
`

// setAzure leaves Azure's library only a CLI of the test's, and so no metadata server to ask.
func setAzure(t *testing.T, variables string) {
	dir := t.TempDir()
	for name, content := range map[string]string{"az": az, "az.count": "1\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
	for variable := range strings.FieldsSeq("AZURE_TOKEN_CREDENTIALS=AzureCLICredential AZURE_OPENAI_API_KEY= AZURE_OPENAI_AD_TOKEN= " + variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// A server keeps the credentials that it gets. It refuses the second request, and repeats its header.
type server struct{ got []string }

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.got = append(s.got, r.Header.Get("Authorization")+r.Header.Get("Api-Key"))
	status, body := http.StatusOK, `{"output":[{"type":"message","content":[{"text":"Hi"}]}]}`
	if len(s.got) == 2 {
		status, body = http.StatusUnauthorized, s.got[1]+" has expired"
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestSignIn(t *testing.T) {
	tokens := func(domain string) []string {
		first, second := "Bearer SECRET-1-https://cognitiveservices."+domain, "Bearer SECRET-2-https://cognitiveservices."+domain
		return []string{first, first, second}
	}
	for _, c := range []struct {
		variables string
		config    provider.Config
		sent      []string
		err       string
	}{
		{variables: "AZURE_OPENAI_ENDPOINT=https://r.test", sent: tokens("azure.com")},
		{variables: "AZURE_OPENAI_ENDPOINT=https://r.openai.azure.us", sent: tokens("azure.us")},
		{variables: "AZURE_OPENAI_ENDPOINT=https://r.test AZURE_OPENAI_API_KEY=SECRET-key", sent: []string{"SECRET-key", "SECRET-key"}, err: "AZURE_OPENAI_API_KEY"},
		{variables: "AZURE_OPENAI_ENDPOINT=https://r.test SIGNED_OUT=1", err: "set AZURE_OPENAI_API_KEY, or run az login"},
		{variables: "AZURE_OPENAI_ENDPOINT=http://r.test", err: "no key"},
		{variables: "AZURE_OPENAI_ENDPOINT=https://r.test MY_KEY=", config: provider.Config{KeyEnv: "MY_KEY"}, err: "no key: set MY_KEY"},
		{config: provider.Config{Wire: provider.Responses, BaseURL: "https://own.test"}, sent: []string{"", ""}, err: "No key was sent"},
	} {
		t.Run(c.variables, func(t *testing.T) {
			setAzure(t, c.variables)
			s := new(server)
			c.config.Client = &http.Client{Transport: s}
			m, err := c.config.Open("azure/d")
			for i := 0; i < 2 && err == nil; i++ {
				_, err = m.Generate(t.Context(), &belay.Request{Messages: []*belay.Message{{Role: belay.RoleUser, Text: "Hi"}}}, nil)
			}
			if !slices.Equal(s.got, c.sent) {
				t.Errorf("sent %q, want %q", s.got, c.sent)
			}
			if (err == nil) != (c.err == "") || err != nil && (!strings.Contains(err.Error(), c.err) || strings.Contains(err.Error(), "SECRET")) {
				t.Errorf("got %v, want %q and no secret", err, c.err)
			}
		})
	}
}
