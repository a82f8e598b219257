package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/mcp/internal/lines"
	"github.com/belay/belay/sandbox"
)

// grace is how long a server has to end by itself, and again after SIGTERM.
const grace = time.Second

// A process is a server's running program, and the transport to it. Each has a
// sandbox of its own, whose helper ends the whole tree even if this process is killed.
type process struct {
	*lines.Conn
	peer          *peer
	box           *sandbox.Sandbox
	tier          sandbox.Tier
	job           *sandbox.Job
	stdin, stdout *os.File
	said          clip.Last // its stderr, and the noise on its stdout
}

func (p *peer) start(ctx context.Context) (*process, error) {
	config := p.client.config.Sandbox
	if !p.Confined {
		config = sandbox.Config{
			Tier: sandbox.Off, Workspace: config.Workspace, Env: append(ownFolders(), config.Env...),
			Limits: sandbox.Limits{CPUTime: -1, Memory: -1, FileSize: -1, OpenFiles: -1, Processes: -1},
		}
	}
	box, err := sandbox.New(config)
	if err != nil {
		return nil, err
	}
	r := &process{peer: p, box: box}
	if err := r.launch(ctx); err != nil {
		r.release()
		return nil, err
	}
	r.Conn = lines.New(r.stdout, r.stdin, func(line []byte) { fmt.Fprintf(&r.said, "%s\n", line) })
	return r, nil
}

// ownFolders undoes the private home and caches that even an unconfined sandbox
// has: npx would download its package at each start, and no login would be found.
// To these programs an empty variable is one that is not set.
func ownFolders() []string {
	home, _ := os.UserHomeDir()
	env := []string{"HOME=" + home, "TMPDIR=" + os.TempDir()}
	for name, standard := range map[string]string{"XDG_CACHE_HOME": ".cache", "CARGO_HOME": ".cargo", "GRADLE_USER_HOME": ".gradle"} {
		env = append(env, name+"="+filepath.Join(home, standard), name)
	}
	for _, name := range []string{"GOCACHE", "GOPATH", "GOFLAGS", "npm_config_cache", "pnpm_config_store_dir", "MAVEN_OPTS"} {
		env = append(env, name+"=", name)
	}
	return append(env, "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP")
}

func (r *process) launch(ctx context.Context) error {
	report, err := r.box.Check(ctx)
	if err != nil {
		return err
	}
	r.tier = report.Tier
	s := &r.peer.Server
	command := sandbox.Command{Args: s.Command, Dir: s.Dir, Stderr: &r.said}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		command.Env = append(command.Env, name+"="+s.Env[name])
	}
	// The program gets the pipes themselves, so a write that fails is known not to have arrived.
	var stdin, stdout *os.File
	if stdin, r.stdin, err = os.Pipe(); err != nil {
		return err
	}
	defer stdin.Close()
	if r.stdout, stdout, err = os.Pipe(); err != nil {
		return err
	}
	defer stdout.Close()
	command.Stdin, command.Stdout = stdin, stdout

	r.job, err = r.box.Start(context.WithoutCancel(ctx), command)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case r.tier == sandbox.Off:
		return fmt.Errorf("%w: check its command and cwd, and that the program is installed", err)
	}
	return fmt.Errorf("%w: check its command and cwd, and that the sandbox may read them (--allow-read)", err)
}

// stop closes the program's input, then sends SIGTERM, then kills.
func (r *process) stop() {
	for _, ask := range []func(){func() { r.stdin.Close() }, r.job.Terminate} {
		ask()
		select {
		case <-r.job.Done():
		case <-time.After(grace):
		}
	}
	r.Close()
	r.release()
}

func (r *process) release() {
	_ = r.box.Close() // a later sandbox removes the scratch folder that this cannot
	r.stdin.Close()
	r.stdout.Close()
}

func (r *process) Connect(context.Context) (sdk.Connection, error) { return r, nil }

// Read sees a change of tools before the result that follows it. The SDK's
// handler may run after that result has been returned.
func (r *process) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := r.Conn.Read(ctx)
	if request, ok := message.(*jsonrpc.Request); ok && request.Method == "notifications/tools/list_changed" {
		r.peer.toolsChanged()
	}
	return mendMessage(message), err
}

func (r *process) Write(ctx context.Context, message jsonrpc.Message) error {
	err := r.Conn.Write(ctx, message)
	if !errors.Is(err, lines.ErrUnsent) {
		deliveryOf(ctx).mayHaveRun.Store(true)
	}
	return err
}

// explain adds to err how the program ended and what it last said. It has stopped.
func (r *process) explain(err error) error {
	switch end := r.job.Wait(); {
	case errors.Is(r.Err(), lines.ErrTooLong):
		err = lines.ErrTooLong
	case err != nil && !brokenPipe(err):
	case end.ResourceLimit != "":
		err = fmt.Errorf("it hit the %s limit", end.ResourceLimit)
	case end.KilledByHost || end.ExitCode == nil:
		err = errors.New("it closed the connection")
	case end.Signal != "":
		err = fmt.Errorf("it was ended by %s", end.Signal)
	default:
		err = fmt.Errorf("it exited with code %d", *end.ExitCode)
	}
	// Secrets go before the cut, which could leave half of one.
	if said := clip.Tail(r.peer.hidden.Replace(r.said.String()), shownTail); said != "" {
		return fmt.Errorf("%w. Its last output:\n%s", err, said)
	}
	return err
}

func brokenPipe(err error) bool {
	return errors.Is(err, io.EOF) || errors.As(err, new(*fs.PathError)) || errors.Is(err, sdk.ErrConnectionClosed)
}

const shownTail = 2 << 10
