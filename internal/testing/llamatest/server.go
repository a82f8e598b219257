// Package llamatest runs a real llama-server or Ollama for tests, on a tiny model that has
// learned nothing. A grammar leaves the model two things to say: a tool call and
// an answer. The chat template ends each prompt with the first byte of the one
// that is due, and the model's habit of repeating itself does the rest.
//
// Requests need nothing special, and the server's own parser finds the call.
package llamatest

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/belay/belay/internal/testing/testenv"
)

// Answer is what the model says after a tool's result.
const Answer = "Done."

// The template has no marker before a call. With one, the server would replace
// the grammar by one of its own.
//
//go:embed chat.jinja
var template []byte

// Start runs llama-server until the test ends, and returns its origin. Its model
// calls tool with args, which are JSON in ASCII, and then gives [Answer]. A
// token of its window is a byte.
func Start(t testing.TB, window int, tool, args string) string {
	t.Helper()
	program, dir := testenv.Program(t, "llama-server"), t.TempDir()
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	call := fmt.Sprintf(`{"name": %q, "arguments": %s}`, tool, args)
	cmd := exec.Command(program,
		"--model", write("tiny.gguf", gguf()),
		"--chat-template-file", write("chat.jinja", template),
		"--grammar-file", write("grammar.gbnf", fmt.Appendf(nil, "root ::= %q | %q\n", call, Answer)),
		"--ctx-size", strconv.Itoa(window), "--temp", "0", "--parallel", "1", "--threads", "1",
		"--host", "127.0.0.1", "--port", "0", "--offline")
	return serve(t, cmd, regexp.MustCompile(`listening on http://(127\.0\.0\.1:\d+)\s`))
}

// serve runs a server until the test ends, and returns the origin that its log names.
func serve(t testing.TB, cmd *exec.Cmd, listening *regexp.Regexp) string {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it was killed, or its log has the cause
		close(exited)
	}()
	t.Cleanup(func() {
		if cmd.Process.Signal(os.Interrupt) == nil { // so that Ollama ends its runners
			select {
			case <-exited:
			case <-time.After(10 * time.Second):
			}
		}
		_ = cmd.Process.Kill()
		<-exited
		if t.Failed() {
			output, _ := os.ReadFile(log.Name())
			t.Logf("the end of the server's log:\n%s", output[max(0, len(output)-3000):])
		}
	})
	return awaitOrigin(t, log.Name(), listening, exited)
}

// awaitOrigin reads from the log which port the server was given.
func awaitOrigin(t testing.TB, log string, listening *regexp.Regexp, exited <-chan struct{}) string {
	deadline := time.After(time.Minute)
	for {
		output, _ := os.ReadFile(log)
		if match := listening.FindSubmatch(output); match != nil {
			return "http://" + string(match[1])
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-exited:
			t.Fatal("the server exited")
		case <-deadline:
			t.Fatal("the server did not start in a minute")
		}
	}
}
