package vertex_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider"
	_ "github.com/belay/belay/provider/vertex"
)

// signIn sets up a user's credentials, whose tokens come from a server of the test's, and
// of Google's other variables only those given, as NAME=VALUE. With a file named, the
// library asks no metadata server. It returns the count of tokens issued.
func signIn(t *testing.T, variables string) *atomic.Int32 {
	issued := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("refresh_token") != "SECRET-refresh" || os.Getenv("REVOKED") != "" {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return
		}
		_, _ = fmt.Fprintf(w, `{"access_token":"SECRET-token-%d","token_type":"Bearer","expires_in":%s}`, issued.Add(1), os.Getenv("LIFETIME"))
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "credentials.json")
	file := `{"type":"authorized_user","client_id":"c","client_secret":"SECRET-client","refresh_token":"SECRET-refresh","quota_project_id":"quota","token_uri":%q}`
	if err := os.WriteFile(path, fmt.Appendf(nil, file, server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "GOOGLE_") || strings.HasPrefix(name, "ANTHROPIC_VERTEX_") || name == "CLOUD_ML_REGION" || name == "GEMINI_API_KEY" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	for variable := range strings.FieldsSeq("LIFETIME=3600 " + variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return issued
}

// An echo refuses each request, and repeats its headers. It keeps the latest.
type echo struct {
	request *http.Request
	body    []byte
}

func (e *echo) RoundTrip(r *http.Request) (*http.Response, error) {
	e.request = r
	e.body, _ = io.ReadAll(r.Body)
	return &http.Response{StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader(fmt.Sprint(r.Header)))}, nil
}

// ask opens a model on e and sends it some requests.
func (e *echo) ask(t *testing.T, c provider.Config, model string, requests int) error {
	c.Client = &http.Client{Transport: e}
	m, err := c.Open("vertex/" + model)
	for i := 0; m != nil && i < requests; i++ {
		_, err = m.Generate(t.Context(), &belay.Request{Messages: []*belay.Message{{Role: belay.RoleUser, Text: "Hi"}}}, nil)
	}
	if err == nil || strings.Contains(err.Error(), "SECRET") {
		t.Fatalf("got %v, want an error with no secret", err)
	}
	return err
}

func TestURLsAndCredentials(t *testing.T) {
	const (
		gemini, claude = "/publishers/google/models/gemini-3:streamGenerateContent?alt=sse", "/publishers/anthropic/models/claude-5@2026:streamRawPredict"
		user           = "Bearer SECRET-token-1,,quota"
	)
	for _, c := range []struct {
		variables        string
		config           provider.Config
		url, credentials string
	}{
		{"", provider.Config{}, "https://aiplatform.googleapis.com/v1/projects/quota/locations/global" + gemini, user},
		{"GOOGLE_CLOUD_PROJECT=p GOOGLE_CLOUD_LOCATION=us-east5 GOOGLE_API_KEY=unused CLOUD_ML_REGION=eu", provider.Config{},
			"https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5" + gemini, user},
		{"GOOGLE_CLOUD_PROJECT=p GOOGLE_CLOUD_LOCATION=us", provider.Config{}, "https://aiplatform.us.rep.googleapis.com/v1/projects/p/locations/us" + claude, user},
		{"GOOGLE_CLOUD_PROJECT=p ANTHROPIC_VERTEX_PROJECT_ID=a CLOUD_ML_REGION=eu ANTHROPIC_VERTEX_BASE_URL=http://g.test/v1", provider.Config{},
			"http://g.test/v1/projects/a/locations/eu" + claude, user},
		{"GOOGLE_CLOUD_PROJECT=p GOOGLE_VERTEX_BASE_URL=http://g.test/", provider.Config{}, "http://g.test/v1/projects/p/locations/global" + gemini, user},
		{"GOOGLE_API_KEY=SECRET-key GEMINI_API_KEY=unused", provider.Config{}, "https://aiplatform.googleapis.com/v1" + gemini, ",SECRET-key,"},
		{"GEMINI_API_KEY=unused GOOGLE_GEMINI_BASE_URL=http://g.test", provider.Config{}, "https://aiplatform.googleapis.com/v1/projects/quota/locations/global" + gemini, user},
		{"", provider.Config{BaseURL: "http://g.test/v1/projects/p/locations/l", Key: provider.NewSecret("SECRET-mine")},
			"http://g.test/v1/projects/p/locations/l" + claude, "Bearer SECRET-mine,,"},
	} {
		t.Run(c.variables, func(t *testing.T) {
			signIn(t, c.variables)
			e, model := new(echo), "gemini-3"
			if strings.HasSuffix(c.url, claude) {
				model = "claude-5@2026"
			}
			if err := e.ask(t, c.config, model, 1); e.request == nil {
				t.Fatal(err)
			}
			h := e.request.Header
			credentials := h.Get("Authorization") + "," + h.Get("X-Goog-Api-Key") + "," + h.Get("X-Goog-User-Project")
			if e.request.URL.String() != c.url || credentials != c.credentials {
				t.Errorf("got %s with %s, want %s with %s", e.request.URL, credentials, c.url, c.credentials)
			}
		})
	}
}

func TestTokensAreKeptUntilTheyExpire(t *testing.T) {
	for lifetime, want := range map[string]int32{"3600": 1, "1": 3} {
		issued, e := signIn(t, "LIFETIME="+lifetime), new(echo)
		_ = e.ask(t, provider.Config{}, "gemini-3", 3)
		if got := e.request.Header.Get("Authorization"); issued.Load() != want || got != fmt.Sprint("Bearer SECRET-token-", want) {
			t.Errorf("%d tokens of %s seconds, and the last request had %s", issued.Load(), lifetime, got)
		}
	}
}

func TestErrorsNameTheRemedy(t *testing.T) {
	for _, c := range []struct {
		variables, model string
		config           provider.Config
		want             string
	}{
		{"REVOKED=1", "gemini-3", provider.Config{}, "gcloud auth application-default login"},
		{"GOOGLE_APPLICATION_CREDENTIALS=absent.json", "gemini-3", provider.Config{}, "absent.json"},
		{"GOOGLE_CLOUD_LOCATION=a.test/", "gemini-3", provider.Config{}, "GOOGLE_CLOUD_LOCATION"},
		{"", "claude-5", provider.Config{Key: provider.NewSecret("SECRET-mine")}, "GOOGLE_CLOUD_PROJECT"},
		{"", "meta/llama", provider.Config{}, "Gemini or Claude"},
	} {
		t.Run(c.want, func(t *testing.T) {
			signIn(t, c.variables)
			if err := new(echo).ask(t, c.config, c.model, 1); !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
