package llamatest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

// The prompt ends with the first byte of a call, or after a result with that of a string.
const ollamaTemplate = `{{ range .Tools }}{{ . }}
{{ end }}{{ $role := "" }}{{ range .Messages }}{{ $role = .Role }}<|{{ .Role }}|>
{{ .Content }}{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}
{{ end }}<|assistant|>
{{ if eq $role "tool" }}"{{ else }}{{ "{" }}{{ end }}`

// StartOllama runs Ollama until the test ends, and returns its origin. It has the model
// "tiny", whose context length is 65,536 bytes. Ollama takes no grammar for a model, so the
// model repeats a byte without end unless the request has [OllamaBody] or a schema.
func StartOllama(t testing.TB) string {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "ollama"), "serve")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "OLLAMA_HOST=127.0.0.1:0", "OLLAMA_NO_CLOUD=1"}
	origin := serve(t, cmd, regexp.MustCompile(`Listening on (127\.0\.0\.1:\d+)\s`))

	post := func(path string, body []byte) {
		resp, err := http.Post(origin+path, "application/json", bytes.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if answer, _ := io.ReadAll(resp.Body); resp.StatusCode/100 != 2 {
			t.Fatalf("%s: %s: %s", path, resp.Status, answer)
		}
	}
	weights := gguf()
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(weights))
	post("/api/blobs/"+digest, weights)
	model, err := json.Marshal(map[string]any{
		"model": "tiny", "stream": false, "files": map[string]string{"tiny.gguf": digest}, "template": ollamaTemplate,
		"parameters": map[string]any{"temperature": 0, "repeat_penalty": 1, "num_thread": 1},
	})
	if err != nil {
		t.Fatal(err)
	}
	post("/api/create", model)
	return origin
}

// OllamaBody returns an extra body with which the model calls tool with args, and then
// gives [Answer] in quotes.
func OllamaBody(tool, args string) []byte {
	return fmt.Appendf(nil, `{"format":{"enum":[{"name":%q,"arguments":%s},%q]}}`, tool, args, Answer)
}
