//go:build linux

package mcp

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/sandbox"
)

// TestMain lets the test binary stand in for a server, with the quirks in its arguments.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "fake" {
		fakeServer(os.Args[2:])
		syscall.Exit(0) // os.Exit takes a second under the race detector
	}
	// The clock of a pattern's deadline stops by itself, seconds after the last match.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

// note leaves a line in the working folder, for the test to count.
func note(line string) {
	if f, err := os.OpenFile("notes", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		fmt.Fprintln(f, line)
		f.Close()
	}
}

// fakeServer speaks the old era by hand, so that it can do what no SDK would.
func fakeServer(quirks []string) {
	has := func(quirk string) bool { return slices.Contains(quirks, quirk) }
	note("start")
	switch {
	case has("modern"):
		server := sdk.NewServer(&sdk.Implementation{Name: "modern"}, &sdk.ServerOptions{SupportedProtocolVersions: []string{firstNewProtocol}})
		server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
			return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
				if method == "initialize" {
					return nil, &jsonrpc.Error{Code: sdk.CodeUnsupportedProtocolVersion, Message: "unsupported protocol version"}
				}
				return next(ctx, method, request)
			}
		})
		addEcho(server, "echo")
		_ = server.Run(context.Background(), &sdk.StdioTransport{})
		return
	case has("crash"):
		fmt.Println("starting v1")
		fmt.Fprintf(os.Stderr, "the key %q is refused\n", os.Getenv("KEY"))
		syscall.Exit(3)
	case has("stubborn"):
		// Like a launcher's child: in a session of its own, and deaf to signals.
		child := exec.Command("sh", "-c", `trap "" TERM HUP; exec 9>lock; flock 9; echo locked; exec sleep 100`)
		child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		out, _ := child.StdoutPipe()
		_ = child.Start()
		_, _ = out.Read(make([]byte, 1))
		terms := make(chan os.Signal, 1)
		signal.Notify(terms, syscall.SIGTERM)
		note("locked")
		defer func() { note("eof"); <-terms; note("term"); time.Sleep(time.Minute) }()
	}

	tools := cmp.Or(os.Getenv("TOOLS"), `{"name":"echo"},{"name":"say"},{"name":"refuse"},{"name":"die"},{"name":"hang"},{"name":"grow"},{"name":"env"},{"name":"flood"},{"name":"cat"}`)
	scanner := bufio.NewScanner(os.Stdin)
	scanner.Buffer(nil, 64<<20)
	for greeted := false; scanner.Scan(); {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name, Cursor string
				Arguments    json.RawMessage
			}
		}
		if json.Unmarshal(scanner.Bytes(), &request) != nil || request.ID == nil || has("mute") {
			continue
		}
		answer := func(member, value string) {
			if has("noisy") {
				os.Stderr.Write(make([]byte, 256<<10))
				fmt.Print("starting v1\n{\"level\":\"info\"}\n[1, 2]\n\n\xff\x00\nready {now}> ")
			}
			fmt.Printf("{\"jsonrpc\":\"2.0\",\"id\":%s,%q:%s}\r\n", request.ID, member, value)
		}
		say := func(text string) {
			answer("result", fmt.Sprintf(`{"content":[{"type":"text","text":%s}]}`, jsonx.Quote(text)))
		}
		args := string(request.Params.Arguments)
		if request.Method == "tools/call" {
			note(request.Params.Name)
		}
		switch call := request.Method + " " + request.Params.Name + request.Params.Cursor; {
		case request.Method == "initialize":
			greeted = true
			answer("result", `{"protocolVersion":"2025-03-26","capabilities":{"tools":{}},"serverInfo":{"name":"fake","version":"1"}}`)
		case !greeted && has("probe-exits"):
			syscall.Exit(1)
		case !greeted && has("probe-hangs"):
			time.Sleep(time.Minute)
		case !greeted && has("probe-32602"):
			answer("error", `{"code":-32602,"message":"Invalid request parameters"}`)
		case call == "tools/list " || call == "tools/list next" && has("endless"):
			answer("result", `{"tools":[],"nextCursor":"next"}`)
		case call == "tools/list next":
			answer("result", `{"tools":[`+tools+`]}`)
		case call == "tools/call say":
			answer("result", args)
		case call == "tools/call refuse":
			answer("error", args)
		case call == "tools/call die":
			fmt.Fprintln(os.Stderr, "out of cheese")
			syscall.Exit(7)
		case call == "tools/call hang":
			time.Sleep(time.Minute)
		case call == "tools/call grow":
			tools = `{"name":"grown"}`
			fmt.Println(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
			say("done")
		case call == "tools/call env":
			say(strings.Join(os.Environ(), "\n"))
		case call == "tools/call flood":
			say(strings.Repeat("x", 33<<20))
		case call == "tools/call cat":
			var in struct{ Path string }
			_ = json.Unmarshal([]byte(args), &in)
			data, err := os.ReadFile(in.Path)
			say(fmt.Sprint(string(data), " ", err == nil))
		case request.Method == "tools/call":
			say(request.Params.Name + " " + args)
		default:
			answer("error", `{"code":-32601,"message":"Method not found"}`)
		}
	}
}

func addEcho(server *sdk.Server, name string) {
	server.AddTool(&sdk.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: name + " " + string(r.Params.Arguments)}}}, nil
	})
}

func fake(quirks ...string) Server {
	self, _ := os.Executable()
	return Server{Name: "s", Command: append([]string{self, "fake"}, quirks...)}
}

// A rig is an agent with the tools of some servers.
type rig struct {
	*testing.T
	dir    string
	client *Client
	agent  *belay.Agent
}

func connect(t *testing.T, servers ...Server) *rig {
	return connectWith(t, Config{Servers: servers, Allow: []string{"*"}})
}

func connectWith(t *testing.T, config Config) *rig {
	t.Helper()
	r := &rig{T: t, dir: cmp.Or(config.Sandbox.Workspace, t.TempDir())}
	config.Sandbox.Workspace, config.Logger = r.dir, slog.New(slog.DiscardHandler)
	r.client = must(Connect(t.Context(), config))(t)
	t.Cleanup(func() { r.client.Close() })
	r.agent = must(belay.New(belay.Config{}))(t)
	if err := r.client.Attach(r.agent); err != nil {
		t.Fatal(err)
	}
	return r
}

func confined(dir string) sandbox.Config {
	self, _ := os.Executable()
	return sandbox.Config{Workspace: dir, Read: []string{self}}
}

// call returns the result of a call through the gate, or a code of "waiting".
func (r *rig) call(tool, args string) belay.Result {
	r.Helper()
	result := belay.Result{Code: "waiting"}
	for e, err := range r.agent.Scratch().CallTool(r.Context(), tool, json.RawMessage(args)) {
		if err == nil && e.Type == belay.EventToolResult {
			result = *e.Result
		}
	}
	return result
}

func (r *rig) expect(tool, args string, code belay.Code, texts ...string) belay.Result {
	r.Helper()
	result := r.call(tool, args)
	if result.Code != code {
		r.Fatalf("%s gave %s, want %s: %.2000s\n%+v", tool, result.Code, code, result.Text, r.client.Status())
	}
	contains(r.T, result.Text, texts...)
	return result
}

func (r *rig) notes() string {
	data, _ := os.ReadFile(filepath.Join(r.dir, "notes"))
	return strings.Join(strings.Fields(string(data)), " ")
}

func (r *rig) failure(i int) string { return fmt.Sprint(r.client.Status()[i].Err) }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came to pass that " + what)
		}
	}
}
