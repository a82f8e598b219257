//go:build linux

package api_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/internal/testing/testenv"
)

// TestSamplesKeepTheirMeaning gives the binary what users have typed or stored.
// Each folder in samples/ has such files, a run.sh that uses them, and in
// want.jsonl what the release printed for it.
func TestSamplesKeepTheirMeaning(t *testing.T) {
	bin := t.TempDir()
	if out, err := exec.Command(testenv.Program(t, "go"), "build", "-o", bin, "../cmd/belay").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, sample := range must(os.ReadDir("samples")) {
		t.Run(sample.Name(), func(t *testing.T) {
			dir := filepath.Join("samples", sample.Name())
			out := runSample(t, bin, dir)
			got := jsonValues(t, out)
			for _, want := range jsonValues(t, must(os.ReadFile(dir+"/want.jsonl"))) {
				if !contains(got, []any{want}) {
					t.Errorf("nothing that was printed has %s", must(json.Marshal(want)))
				}
			}
			if t.Failed() {
				t.Logf("%s/run.sh printed:\n%s", dir, out)
			}
		})
	}
}

// runSample runs a sample's script in a copy of its folder, with BELAY_HOME in
// home/ and the workspace in work/. MODEL_URL is a model that says "done", and
// logs its requests in the file REQUESTS.
func runSample(t *testing.T, bin, sample string) []byte {
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	check(t, os.CopyFS(dir, os.DirFS(sample)))
	check(t, errors.Join(os.MkdirAll(dir+"/work", 0o755), os.Mkdir(dir+"/user", 0o755)))

	requests := must(os.Create(dir + "/requests.jsonl"))
	defer requests.Close()
	model := mockllm.New(t)
	model.Respond = func(*mockllm.Request) mockllm.Reply {
		return mockllm.Reply{Text: "done", InputTokens: 1000, CachedTokens: 400}
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		line := map[string]any{"url": r.URL.String(), "header": r.Header, "body": json.RawMessage(body)}
		if err := errors.Join(err, json.NewEncoder(requests).Encode(line)); err != nil {
			t.Error(err)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		model.ServeHTTP(w, r)
	}))
	defer server.Close()

	var stderr bytes.Buffer
	script := exec.CommandContext(t.Context(), testenv.Program(t, "bash"), "-eu", "../run.sh")
	script.Dir, script.Stderr = dir+"/work", &stderr
	script.Env = []string{
		"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + dir + "/user", "BELAY_HOME=" + dir + "/home",
		"MODEL_URL=" + server.URL, "REQUESTS=" + requests.Name(),
	}
	out, err := script.Output()
	if err != nil {
		t.Fatalf("%s/run.sh: %v\n%s\n%s", sample, err, out, &stderr)
	}
	return out
}

func jsonValues(t *testing.T, data []byte) (values []any) {
	for d := json.NewDecoder(bytes.NewReader(data)); d.More(); {
		var value any
		if err := d.Decode(&value); err != nil {
			t.Fatalf("%v in:\n%s", err, data)
		}
		values = append(values, value)
	}
	if len(values) == 0 {
		t.Fatal("there is no JSON to compare")
	}
	return values
}

// contains reports whether got has all the fields and items of want, and maybe
// more. "…" stands for any value: a time, an id, a path or Belay's own wording.
func contains(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, ok := got.(map[string]any)
		for name, value := range want {
			field, present := fields[name]
			ok = ok && present && contains(field, value)
		}
		return ok
	case []any:
		items, ok := got.([]any)
		for _, value := range want {
			ok = ok && slices.ContainsFunc(items, func(item any) bool { return contains(item, value) })
		}
		return ok
	}
	return want == "…" || got == want
}
