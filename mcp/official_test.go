//go:build linux

package mcp

import (
	"bufio"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/sandbox"
)

// These tests run the official servers of testdata/package.json, whose
// node_modules/.bin must be on PATH.

func TestTheOfficialFilesystemServerConfined(t *testing.T) {
	t.Parallel()
	program, dir, outside := testenv.Program(t, "mcp-server-filesystem"), t.TempDir(), t.TempDir()
	write(t, filepath.Join(dir, "dot.png"), string(pngOfOnePixel()))
	write(t, filepath.Join(outside, "private"), "diary")
	// The server would serve everything. Only the sandbox stands in its way.
	r := connectWith(t, Config{
		Servers: []Server{{Name: "fs", Command: []string{program, "/"}, Confined: true, Trusted: true}}, Allow: []string{"fs__write_file"},
		Sandbox: sandbox.Config{Workspace: dir, Read: []string{filepath.Dir(filepath.Dir(program))}},
	})
	r.expect("fs__write_file", `{"path":"`+dir+`/a.txt","content":"héllo"}`, belay.CodeOK)
	r.expect("fs__read_text_file", `{"path":"`+dir+`/a.txt"}`, belay.CodeOK, "héllo")
	r.expect("fs__move_file", `{"source":"`+dir+`/a.txt","destination":"`+dir+`/b.txt"}`, "waiting")
	r.expect("fs__read_text_file", `{"path":"`+outside+`/private"}`, belay.CodeToolError)
	r.expect("fs__read_text_file", `{"path":1}`, belay.CodeArgumentError)
	if got := r.expect("fs__read_media_file", `{"path":"`+dir+`/dot.png"}`, belay.CodeOK); len(got.Attachments) != 1 || got.Text != "" {
		t.Errorf("got %+v", got)
	}
	if data, _ := os.ReadFile(filepath.Join(dir, "a.txt")); string(data) != "héllo" || r.client.Status()[0].Notes != nil {
		t.Errorf("the file has %q, and the status is %+v", data, r.client.Status())
	}
}

// listen starts the everything server on a port, and returns what kills it.
func listen(t *testing.T, program, transport, port string) (kill func()) {
	cmd := exec.Command(program, transport)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "PORT=" + port}
	said := bufio.NewScanner(must(cmd.StderrPipe())(t))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kill = func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }
	t.Cleanup(kill)
	for said.Scan() && !strings.Contains(said.Text(), port) {
		t.Log(said.Text())
	}
	return kill
}

func TestTheOfficialEverythingServer(t *testing.T) {
	t.Parallel()
	program := testenv.Program(t, "mcp-server-everything")
	for transport, path := range map[string]string{"npx": "", "streamableHttp": "/mcp", "sse": "/sse"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			var kill func()
			var port string
			prefix := filepath.Join(program, "..", "..", "..")
			server := Server{Name: "e", Command: []string{testenv.Program(t, "npx"), "--offline", "--no", "--prefix", prefix, "mcp-server-everything"}}
			if path != "" {
				free := must(net.Listen("tcp", "127.0.0.1:0"))(t)
				_, port, _ = net.SplitHostPort(free.Addr().String())
				free.Close()
				kill, server = listen(t, program, transport, port), Server{Name: "e", URL: "http://127.0.0.1:" + port + path}
			}
			r := connect(t, server)
			r.expect("e__get-sum", `{"a":2,"b":40}`, belay.CodeOK, "42")
			r.expect("e__get-structured-content", `{"location":"Chicago"}`, belay.CodeOK, `"temperature"`)
			r.expect("e__get-resource-links", `{"count":2}`, belay.CodeOK, "Resource demo://")
			r.expect("e__get-resource-reference", `{}`, belay.CodeOK, "plaintext resource")
			if got := r.expect("e__get-tiny-image", `{}`, belay.CodeOK); len(got.Attachments) != 1 || got.Attachments[0].MediaType != "image/png" {
				t.Errorf("got %+v", got)
			}
			if notes := r.client.Status()[0].Notes; notes != nil {
				t.Error(notes)
			}
			if kill != nil {
				kill()
				listen(t, program, transport, port)
				r.expect("e__echo", `{"message":"back"}`, belay.CodeOK, "back")
			}
		})
	}
}
