//go:build linux

package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
)

// The test binary is also the program that the tests confine.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "probe" {
		if err := probe(os.Args[2], os.Args[3:]); err != nil {
			fmt.Println("probe failed:", err)
			syscall.Exit(1)
		}
		syscall.Exit(0) // without the second that the race detector waits
	}
	os.Exit(m.Run())
}

func probe(name string, args []string) error {
	number := func() int { n, _ := strconv.Atoi(args[0]); return n }
	switch name {
	case "echo": // NETWORK ADDRESS
		return echo(args[0], args[1])
	case "mptcp": // PORT
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP)
		if err != nil { // as a client does where the kernel lacks it
			return echo("tcp", "127.0.0.1:"+args[0])
		}
		return unix.Connect(fd, &unix.SockaddrInet4{Port: number(), Addr: [4]byte{127, 0, 0, 1}})
	case "pair": // PATH of a datagram socket
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(fds[0], []byte("x"), 0, &unix.SockaddrUnix{Name: args[0]})
	case "empty": // WAY PATH
		return empty(args[0], args[1])
	case "prlimit": // PID
		return unix.Prlimit(number(), unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
	case "shm": // ID
		_, err := unix.SysvShmAttach(number(), 0, 0)
		return err
	case "type": // into the terminal on standard input
		_ = unix.IoctlSetInt(0, unix.TIOCSCTTY, 0)
		key := byte('x')
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, 0, unix.TIOCSTI, uintptr(unsafe.Pointer(&key))); errno != 0 {
			return errno
		}
		return nil
	case "ptrace":
		if _, _, errno := unix.RawSyscall(unix.SYS_PTRACE, unix.PTRACE_PEEKDATA, uintptr(os.Getpid()), 0); errno == unix.EPERM {
			return errno // without a filter the answer is that it is not being traced
		}
		return nil
	case "io_uring":
		if _, _, errno := unix.RawSyscall(unix.SYS_IO_URING_SETUP, 0, 0, 0); errno == unix.ENOSYS {
			return errno
		}
		return nil
	case "loopback":
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		go serveEcho(l)
		return echo("tcp", l.Addr().String())
	case "serve": // ADDRESS
		l, err := net.Listen("tcp", args[0])
		if err == nil {
			fmt.Println("listening")
			serveEcho(l)
		}
		return err
	case "host": // TIER WITHHELD SCRIPT [HOST...]
		s, err := New(Config{Tier: Tier(args[0]), Net: args[3:]})
		if err != nil {
			return err
		}
		defer s.Close()
		s.withholdABI, _ = strconv.Atoi(args[1])
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // as a careful host is
		p, err := s.Run(context.Background(), Command{Args: []string{"sh", "-c", args[2]}, Stdout: os.Stdout})
		report, _ := s.Check(context.Background())
		fmt.Printf("tier=%s skipped=%s\n", p.Sandbox, report.Skipped)
		return err
	}
	return probeSupervisor(name, args)
}

// empty truncates a file without opening it for writing.
func empty(way, path string) (err error) {
	switch way {
	case "read-only":
		_, err = unix.Open(path, unix.O_RDONLY|unix.O_TRUNC, 0)
	case "no-access":
		_, err = unix.Open(path, unix.O_ACCMODE|unix.O_TRUNC, 0)
	case "openat2":
		_, err = unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_TRUNC})
	case "truncate":
		err = unix.Truncate(path, 0)
	}
	return err
}

func echo(network, address string) error {
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	if _, err := conn.Write([]byte("x")); err != nil {
		return err
	}
	_, err = conn.Read(make([]byte, 1))
	return err
}

func serveEcho(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}()
	}
}

// A variant is a tier as a kernel of some age would give it.
type variant struct {
	name string
	tier Tier
	// abi caps Landlock's version. Zero is the kernel's own, and a negative value none.
	abi int
}

var (
	namespaces = variant{"namespaces", Namespaces, 0}
	landlock   = variant{"landlock", Landlock, 0}
	off        = variant{"off", Off, 0}

	landlockABI4 = variant{"landlock-abi4", Landlock, 4}
	unsupervised = variant{"landlock-only", LandlockOnly, 4}
	supervised   = []variant{landlock, landlockABI4, {"landlock-abi2", Landlock, 2}}

	// Hiding a path in the workspace has the supervisor make every open itself.
	landlockHiding = variant{"landlock-hiding", Landlock, 0}

	bothTiers = []variant{namespaces, landlock}
	allTiers  = []variant{namespaces, landlock, off}
	// Version 4 is Ubuntu 24.04's.
	allKernels = []variant{
		namespaces, {"namespaces-abi4", Namespaces, 4}, {"namespaces-alone", Namespaces, -1},
		landlock, landlockABI4, landlockHiding, unsupervised,
	}
)

func each(t *testing.T, variants []variant, test func(*testing.T, variant)) {
	for _, v := range variants {
		t.Run(v.name, func(t *testing.T) { test(t, v) })
	}
}

// A box is a started sandbox with a test to fail.
type box struct {
	*Sandbox
	t         testing.TB
	workspace string
	report    Report
}

func (v variant) open(t testing.TB, config Config, adjust ...func(*Sandbox)) box {
	t.Helper()
	config.Tier = v.tier
	if config.Workspace == "" {
		config.Workspace = t.TempDir()
	}
	config.Read = append(config.Read, self(t))
	if v == landlockHiding {
		config.Hide = append(config.Hide, "absent-and-hidden")
	}
	s, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	if v.abi != 0 {
		kernel, _, _ := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
		s.withholdABI = max(0, int(kernel)-v.abi)
	}
	for _, f := range adjust {
		f(s)
	}
	report, err := s.Check(t.Context())
	if err != nil {
		v.require(t)
		t.Fatal(err)
	}
	return box{s, t, s.paths.workspace, report}
}

// require skips a test of a tier that the machine does not allow. It asks the kernel, and
// not the code under test, or a fault in that would skip every test.
func (v variant) require(t testing.TB) {
	t.Helper()
	switch v.tier {
	case Namespaces:
		if out, err := exec.Command("unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "true").CombinedOutput(); err != nil {
			testenv.Skip(t, "no user namespaces: %v: %s", err, out)
		}
	case Landlock, LandlockOnly:
		if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno != 0 {
			testenv.Skip(t, "no Landlock: %v", errno)
		}
	}
}

func self(t testing.TB) string { return must(os.Executable())(t) }

// sh runs a script, in which "probe" runs the test binary.
func (b box) sh(script string) (belay.Process, string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), 3*time.Minute)
	defer cancel()
	var out strings.Builder
	c := b.command(script)
	c.Stdout, c.Stderr = &out, &out
	p, err := b.Run(ctx, c)
	if err != nil || p.ExitCode == nil || p.TimedOut {
		b.t.Fatalf("%s: %+v, %v\n%s", script, p, err, out.String())
	}
	return p, out.String()
}

func (b box) command(script string) Command {
	return Command{Args: []string{"bash", "-ec", `probe() { "$0" probe "$@"; }; ` + script, self(b.t)}}
}

func (b box) succeeds(script string) string {
	b.t.Helper()
	p, out := b.sh(script)
	if *p.ExitCode != 0 {
		b.t.Fatalf("%s: exit code %d\n%s", script, *p.ExitCode, out)
	}
	return strings.TrimSpace(out)
}

func (b box) fails(script string) string {
	b.t.Helper()
	p, out := b.sh(script)
	if *p.ExitCode == 0 || *p.ExitCode == 127 {
		b.t.Errorf("%s: exit code %d, want a refusal\n%s", script, *p.ExitCode, out)
	}
	return out
}

// onHost runs a script outside any sandbox.
func onHost(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_CONFIG_COUNT=2", "GIT_CONFIG_KEY_0=user.name", "GIT_CONFIG_VALUE_0=Host",
		"GIT_CONFIG_KEY_1=user.email", "GIT_CONFIG_VALUE_1=host@example.com")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func write(t testing.TB, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func exists(path string) bool { _, err := os.Lstat(path); return err == nil }

func contains(t testing.TB, got string, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

// Root and other users take different paths through the kernel's checks.
func TestAsOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this run is already an ordinary user's")
	}
	const user = 54321
	home := must(os.MkdirTemp("", "user"))(t)
	t.Cleanup(func() { os.RemoveAll(home) })
	binary := write(t, filepath.Join(home, "sandbox.test"), string(must(os.ReadFile(self(t)))(t)))
	path := os.Getenv("PATH")
	if pnpm, err := exec.LookPath("pnpm"); err == nil && strings.HasSuffix(locate(pnpm).path, "/bin/pnpm.cjs") { // it may be in root's home
		onHost(t, home, "mkdir bin node_modules; cp -r '"+filepath.Dir(filepath.Dir(locate(pnpm).path))+"' node_modules/pnpm\n"+
			"ln -s ../node_modules/pnpm/bin/pnpm.cjs bin/pnpm; chmod -R a+rX bin node_modules")
		path = home + "/bin:" + path
	}
	if err := os.Chown(home, user, user); err != nil {
		testenv.Skip(t, "root cannot act as another user here: %v", err)
	}
	cmd := exec.Command(binary, "-test.v",
		"-test.run=^Test(Confinement|OrdinaryWork|Daemon|Limits|Hide|GitIsGuarded|Daily|AutoRefuses|Scratch|AllowNet|Supervisor)")
	cmd.Dir = home
	cmd.Env = []string{"HOME=" + home, "TMPDIR=" + home, "PATH=" + path, "CI=" + os.Getenv("CI")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Parallel() // it runs meanwhile
	if err := cmd.Wait(); err != nil || !strings.Contains(out.String(), "--- PASS: TestConfinement ") {
		t.Fatalf("%v\n%s", err, out.String())
	}
	t.Logf("%d passed, %d skipped", strings.Count(out.String(), "--- PASS"), strings.Count(out.String(), "--- SKIP"))
}
