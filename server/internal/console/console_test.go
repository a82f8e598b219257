package console_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/server/internal/console"
)

func get(path, etag string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("If-None-Match", etag)
	console.Handler().ServeHTTP(w, r)
	return w
}

func TestEveryFileIsServedUnderThePolicy(t *testing.T) {
	types := map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
	for _, file := range check(os.ReadDir("assets"))(t) {
		path := "/console/" + file.Name()
		if file.Name() == "index.html" {
			path = "/"
		}
		w := get(path, "")
		mediaType, _, _ := strings.Cut(w.Header().Get("Content-Type"), ";")
		if w.Code != http.StatusOK || mediaType != types[filepath.Ext(file.Name())] {
			t.Errorf("%s: %d, %s", path, w.Code, mediaType)
		}
		policy := w.Header().Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
		if again := get(path, w.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s, asked for again: %d", path, again.Code)
		}
	}
}

func TestNothingElseIsServed(t *testing.T) {
	for _, path := range []string{"/main.js", "/console/", "/console/index.html", "/console/missing.js", "/console/..%2Fconsole.go", "/console/%2E"} {
		if w := get(path, ""); w.Code != http.StatusNotFound {
			t.Errorf("%s: %d", path, w.Code)
		}
	}
}

// TestModules runs the tests of the modules that need no page.
func TestModules(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), testenv.Program(t, "node"), filepath.Join("testdata", "modules.test.js")).CombinedOutput()
	if err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
