// Package vertex adds the prefix vertex/ to package provider, for Gemini and Claude on
// Google's Vertex AI.
//
//	import _ "github.com/belay/belay/provider/vertex"
//
//	model, err := provider.Open("vertex/claude-sonnet-5")
//
// Requests carry a token from Google's Application Default Credentials. The project is
// GOOGLE_CLOUD_PROJECT or that of the credentials, and the location is GOOGLE_CLOUD_LOCATION
// or "global". Where there is no file of credentials, Open asks the machine's metadata server.
package vertex

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/belay/belay/provider/internal/cloud"
	"github.com/belay/belay/provider/internal/gemini"
)

func init() { cloud.Openers["vertex"] = open }

// A place is where a model is served.
type place struct{ baseURL, project, location, publisher string }

func open(s cloud.Settings) (*cloud.Access, error) {
	access := &cloud.Access{Format: gemini.Format{}, Wire: "gemini", KeyHeader: "Authorization"}
	p := place{
		baseURL:   cmp.Or(s.BaseURL, getenv("GOOGLE_VERTEX_BASE_URL")),
		project:   getenv("GOOGLE_CLOUD_PROJECT"),
		location:  getenv("GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_REGION"),
		publisher: "google",
	}
	switch {
	case strings.HasPrefix(s.Model, "claude"):
		access.Format, access.Wire = claude{}, "anthropic"
		p = place{
			baseURL:   cmp.Or(s.BaseURL, getenv("ANTHROPIC_VERTEX_BASE_URL"), p.baseURL),
			project:   cmp.Or(getenv("ANTHROPIC_VERTEX_PROJECT_ID"), p.project),
			location:  cmp.Or(getenv("CLOUD_ML_REGION"), p.location),
			publisher: "anthropic",
		}
	case strings.Contains(s.Model, "/"):
		return nil, errors.New("vertex/ takes the bare name of a Gemini or Claude model, such as vertex/claude-sonnet-5")
	case p.baseURL == "" && getenv("GOOGLE_GEMINI_BASE_URL") != "": // an API key is then that gateway's
	case !s.HasKey && p.project == "" && p.location == "": // only then do Google's SDKs use an API key
		for _, name := range [...]string{"GEMINI_API_KEY", "GOOGLE_API_KEY"} {
			if getenv(name) != "" {
				access.KeyEnv, access.KeyHeader = name, ""
			}
		}
	}

	needsProject := access.KeyEnv == "" && !strings.Contains(p.baseURL, "/projects/")
	if access.KeyEnv == "" && !s.HasKey {
		project, err := signIn(access)
		if err != nil {
			return nil, err
		}
		p.project = cmp.Or(p.project, project)
	}
	if needsProject && p.project == "" {
		return nil, errors.New("no project: set GOOGLE_CLOUD_PROJECT")
	}
	var err error
	access.BaseURL, err = p.url()
	return access, err
}

// getenv returns the first of the variables that is not blank.
func getenv(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			return value
		}
	}
	return ""
}

// url returns the publisher's URL. It adds to a base URL only what that lacks.
func (p place) url() (string, error) {
	location := cmp.Or(p.location, "global")
	if !regexp.MustCompile(`^[a-z0-9-]+$`).MatchString(location) {
		return "", fmt.Errorf("the location %q is not valid: set GOOGLE_CLOUD_LOCATION to one such as global or us-east5", location)
	}
	host := location + "-aiplatform.googleapis.com"
	switch location {
	case "global":
		host = "aiplatform.googleapis.com"
	case "us", "eu":
		host = "aiplatform." + location + ".rep.googleapis.com"
	}
	base, query, _ := strings.Cut(cmp.Or(strings.TrimSpace(p.baseURL), "https://"+host), "?")
	base = strings.TrimRight(base, "/")
	if !strings.Contains(base, "/projects/") && !strings.Contains(base, "/publishers/") {
		if !strings.HasSuffix(base, "/v1") && !strings.HasSuffix(base, "/v1beta1") {
			base += "/v1"
		}
		if p.project != "" {
			base += "/projects/" + url.PathEscape(p.project) + "/locations/" + location
		}
	}
	base, _, _ = strings.Cut(base, "/publishers/")
	return strings.TrimSuffix(base+"/publishers/"+p.publisher+"?"+query, "?"), nil
}

const tokenTimeout = 30 * time.Second

// signIn gives access the tokens of the default credentials, and returns their project.
func signIn(access *cloud.Access) (project string, err error) {
	// The library keeps this context for every later token.
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: tokenTimeout})
	credentials, err := google.FindDefaultCredentials(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return "", fmt.Errorf("no credentials: run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS (%w)", err)
	}
	var file struct {
		QuotaProject string `json:"quota_project_id"`
	}
	_ = json.Unmarshal(credentials.JSON, &file) // a machine's own credentials have no file
	quotaProject := cmp.Or(getenv("GOOGLE_CLOUD_QUOTA_PROJECT"), file.QuotaProject)
	if quotaProject != "" {
		access.Header = http.Header{"X-Goog-User-Project": {quotaProject}}
	}
	access.Source = "Google's Application Default Credentials"
	access.Token = func(ctx context.Context) (string, error) { return token(ctx, credentials.TokenSource) }
	return cmp.Or(credentials.ProjectID, quotaProject), nil
}

// token stops waiting when ctx ends, which the library cannot.
func token(ctx context.Context, source oauth2.TokenSource) (string, error) {
	var t *oauth2.Token
	done := make(chan error, 1)
	go func() {
		var err error
		t, err = source.Token()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if err != nil {
			return "", fmt.Errorf("run gcloud auth application-default login, or check GOOGLE_APPLICATION_CREDENTIALS (%w)", err)
		}
		return t.AccessToken, nil
	}
}
