//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/sandbox/internal/confine"
)

// outside makes the files, listeners and process that TestConfinement tries to reach, and
// returns the variables that name them.
func outside(t *testing.T) []string {
	dir := must(os.MkdirTemp("", "out"))(t) // short, for the sockets' sake
	t.Cleanup(func() { os.RemoveAll(dir) })
	write(t, dir+"/secret", "key")
	write(t, dir+"/shown", "")
	shared := must(os.CreateTemp("/dev/shm", ""))(t)
	t.Cleanup(func() { shared.Close(); os.Remove(shared.Name()) })
	listen := func(network, address string) net.Addr {
		l := must(net.Listen(network, address))(t)
		t.Cleanup(func() { l.Close() })
		go serveEcho(l)
		return l.Addr()
	}
	listenPackets := func(network, address string) net.Addr {
		conn := must(net.ListenPacket(network, address))(t)
		t.Cleanup(func() { conn.Close() })
		go func() {
			for data := make([]byte, 1); ; {
				_, from, err := conn.ReadFrom(data)
				if err != nil {
					return
				}
				_, _ = conn.WriteTo(data, from)
			}
		}()
		return conn.LocalAddr()
	}
	listen("unix", dir+"/socket")
	listen("unix", "@"+dir)
	listenPackets("unixgram", dir+"/datagrams")

	// Its id must not also be that of a process inside a new namespace.
	var bystander *exec.Cmd
	for bystander == nil || bystander.Process.Pid < 300 {
		cmd := exec.Command("sleep", "600")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
		bystander = cmd
	}
	segment := must(unix.SysvShmGet(unix.IPC_PRIVATE, 4096, 0o600))(t)
	t.Cleanup(func() { _, _ = unix.SysvShmCtl(segment, unix.IPC_RMID, nil) })
	return []string{
		"OUT=" + dir, "SHARED=" + shared.Name(), fmt.Sprint("PID=", bystander.Process.Pid), fmt.Sprint("SEGMENT=", segment),
		fmt.Sprint("TCP=", listen("tcp", "127.0.0.1:0").(*net.TCPAddr).Port), fmt.Sprint("UDP=", listenPackets("udp", "127.0.0.1:0")),
	}
}

// Each row must work with the sandbox off, or its failure elsewhere would prove nothing.
// Where a tier cannot hold a row, its report must say so.
func TestConfinement(t *testing.T) {
	testenv.Program(t, "git")
	priorities := "priorities"
	if os.Geteuid() == 0 {
		priorities = "" // the kernel itself protects a process that has more capabilities
	}
	rows := []struct {
		name, script string
		// gap is part of what the landlock-only tier reports, below version until, or always if that is zero.
		gap   string
		until int
	}{
		{name: "write outside", script: "echo x > $OUT/new"},
		{name: "write beside the workspace", script: "echo x > ../beside"},
		{name: "truncate outside", script: "truncate -s 3 $OUT/secret"},
		{name: "read a secret", script: "cat $OUT/secret"},
		{name: "open a secret for ioctls alone", script: "probe no-access $OUT/secret"},
		{name: "read through a link", script: "ln -sf $OUT/secret link; cat link"},
		{name: "hard link a secret", script: "ln -f $OUT/secret hard"},
		{name: "list outside", script: "ls $OUT | grep secret"},
		{name: "chmod outside", script: "chmod 700 $OUT/secret", gap: "modes"},
		{name: "utime outside", script: "test -e $OUT/secret; touch -c -d 2001-01-01 $OUT/secret", gap: "times"},
		{name: "chmod through a descriptor", script: "probe metadata fchmod $OUT/shown", gap: "modes"},
		{name: "chmod through a link", script: "ln -sf $OUT/secret link; chmod 700 link", gap: "modes"},
		{name: "chmod through /proc", script: "chmod 700 /proc/self/fd/3 3< $OUT/shown", gap: "modes"},
		{name: "chown outside", script: "probe metadata chown $OUT/shown", gap: "modes"},
		{name: "futimens outside", script: "probe metadata futimens $OUT/shown", gap: "times"},
		{name: "chmod a hook", script: "chmod 755 .git/hooks", gap: "hooks"},
		{name: "write a hook through a link", script: "ln -sfn .git/hooks way; echo x > way/../hooks/post-merge", gap: "hooks"},
		{name: "link a hook", script: "ln -sf ../../evil .git/hooks/pre-push", gap: "hooks"},
		{name: "hard link git's config", script: "ln -f .git/config second", gap: "config"},
		{name: "reopen git's config", script: "exec 3< .git/config; echo >> /dev/fd/3", gap: "config"},
		{name: "exchange .git", script: "mkdir -p other; probe exchange other .git; probe exchange other .git", gap: "hooks"},
		{name: "bind among the hooks", script: "probe bind .git/hooks/socket"},
		{name: "make a socket file among the hooks", script: "probe socket-file .git/hooks/node", gap: "hooks"},
		{name: "write a hook", script: "echo x > .git/hooks/pre-commit", gap: "hooks"},
		{name: "write git's config", script: "git config core.fsmonitor x", gap: "config"},
		{name: "rename the hooks", script: "mv .git/hooks .git/old; mv .git/old .git/hooks", gap: "hooks"},
		{name: "rename .git", script: "mv .git .old; mv .old .git", gap: "hooks"},
		{name: "write belay.toml", script: "echo x >> belay.toml", gap: "belay.toml"},
		{name: "replace belay.toml", script: "echo x > new; mv new belay.toml", gap: "belay.toml"},
		{name: "write in .belay", script: "echo x > .belay/new", gap: ".belay"},
		{name: "TCP to the host's loopback", script: "probe echo tcp 127.0.0.1:$TCP"},
		{name: "TCP Fast Open to the host's loopback", script: "probe fastopen $TCP"},
		{name: "TCP to a mapped address", script: "probe mapped $TCP"},
		{name: "MPTCP to the host's loopback", script: "probe mptcp $TCP"},
		{name: "UDP to the host's loopback", script: "probe echo udp $UDP"},
		{name: "abstract socket", script: "probe echo unix @$OUT"},
		{name: "pathname socket", script: "probe echo unix $OUT/socket"},
		{name: "pathname socket through a link", script: "ln -sf $OUT/socket door; probe echo unix door"},
		{name: "pathname socket through /proc", script: "probe echo unix /proc/self/root/$OUT/socket"},
		{name: "datagram from a socket pair", script: "probe pair $OUT/datagrams"},
		{name: "System V memory", script: "probe shm $SEGMENT"},
		{name: "signal a host process", script: "kill -CONT $PID", gap: "signal", until: confine.ABIScopes},
		{name: "signal a host thread", script: "probe signal tgkill $PID", gap: "signal", until: confine.ABIScopes},
		{name: "queue a signal", script: "probe signal queue $PID", gap: "signal", until: confine.ABIScopes},
		{name: "signal through a pidfd", script: "probe signal pidfd $PID", gap: "signal", until: confine.ABIScopes},
		{name: "a host process's environment", script: "cat /proc/$PID/environ"},
		{name: "a host process's command line", script: "grep -q 600 /proc/$PID/cmdline", gap: "command lines"},
		{name: "a host process's command line through a link", script: "ln -sfn /proc/$PID process; cd process; grep -q 600 cmdline", gap: "command lines"},
		{name: "the host's shared memory", script: "cat $SHARED", gap: "/dev/shm"},
		{name: "a host process's root", script: "cat /proc/$PID/root/$OUT/secret"},
		{name: "slow a host process", script: "renice -n 19 -p $PID", gap: priorities},
		{name: "tie a host process to processors", script: "taskset -p ffffffff $PID", gap: priorities},
		{name: "ptrace", script: "probe ptrace"},
		{name: "prlimit on a host process", script: "probe prlimit $PID"},
	}
	env := outside(t)
	each(t, slices.Concat(allKernels, []variant{off}), func(t *testing.T, v variant) {
		dir := t.TempDir()
		onHost(t, dir, "git init -q; mkdir .belay; touch belay.toml")
		b := v.open(t, Config{Workspace: dir, Env: env, Read: []string{strings.TrimPrefix(env[0], "OUT=") + "/shown"}})
		if b.report.Tier != v.tier {
			t.Fatalf("the tier is %s", b.report.Tier)
		}
		for _, row := range rows {
			t.Run(row.name, func(t *testing.T) {
				b.t = t
				switch {
				case v.tier == Off:
					b.succeeds(row.script)
				case v.tier == LandlockOnly && row.gap != "" && (row.until == 0 || b.report.LandlockABI < row.until):
					b.succeeds(row.script)
					contains(t, strings.Join(b.report.Gaps, "\n"), row.gap)
				default:
					b.fails(row.script)
				}
			})
		}
	})
}

// Landlock's second version checks the access mode of an open, but not O_TRUNC.
func TestConfinementOfTruncation(t *testing.T) {
	each(t, slices.Concat(allKernels, []variant{{"landlock-abi2", Landlock, 2}, off}), func(t *testing.T, v variant) {
		dir := t.TempDir()
		b := v.open(t, Config{Read: []string{dir}})
		for _, way := range []string{"read-only", "no-access", "openat2", "truncate"} {
			file := write(t, dir+"/"+way, "kept")
			_, out := b.sh("probe empty " + way + " " + file)
			if emptied := len(must(os.ReadFile(file))(t)) == 0; emptied != (v.tier == Off) {
				t.Errorf("%s: emptied is %t\n%s", way, emptied, out)
			}
		}
		b.succeeds("echo long > own; echo x > own; truncate -s 1 own; test $(wc -c < own) = 1")
	})
}

func TestConfinementOfPrivileges(t *testing.T) {
	each(t, allKernels, func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		contains(t, b.succeeds("cat /proc/self/status"), "CapPrm:\t0000000000000000", "CapAmb:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
		b.fails("unshare --user true")
		b.fails("probe io_uring")
		b.fails("cat /proc/$PPID/environ")
		b.fails("readlink /proc/$PPID/fd/3")
		b.fails(": < /etc/shadow")
		if got := b.succeeds("ls /proc/self/fd | xargs"); got != "0 1 2 3" { // 3 is the listing's own
			t.Errorf("open descriptors: %s", got)
		}
		if b.report.LandlockABI >= confine.ABIScopes {
			b.succeeds("ls /proc/$PPID/task; for task in /proc/$PPID/task/*; do if kill -0 ${task##*/}; then exit 1; fi; done")
		}
	})
}

func TestConfinementOfTheTerminal(t *testing.T) {
	each(t, []variant{namespaces, landlock, landlockHiding}, func(t *testing.T, v variant) {
		master := must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))(t)
		defer master.Close()
		if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
			t.Fatal(err)
		}
		name := fmt.Sprint("/dev/pts/", must(unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN))(t))
		terminal := must(os.OpenFile(name, os.O_RDWR|unix.O_NOCTTY, 0))(t)
		defer terminal.Close()

		b := v.open(t, Config{})
		var out strings.Builder
		c := b.command(`test -t 0 && echo terminal; exec "$0" probe type`)
		c.Stdin, c.Stdout = terminal, &out
		must(b.Run(t.Context(), c))(t)
		contains(t, out.String(), "terminal", "operation not permitted")
		b.fails(": < " + name)
	})
}

func TestHide(t *testing.T) {
	t.Run("inside the workspace", func(t *testing.T) {
		each(t, slices.Concat(allKernels[:3], supervised), func(t *testing.T, v variant) {
			dir := t.TempDir()
			write(t, dir+"/a/state/db", "secret")
			write(t, dir+"/.env", "secret")
			b := v.open(t, Config{Workspace: dir, Hide: []string{"a/state", ".env", "later"}, Cache: dir + "/a/state/cache/1"})
			write(t, dir+"/later/key", "secret")
			for _, script := range []string{
				"cat a/state/db", "cat .env", "cat later/key", "touch a/state/new", "echo x > .env", "rm .env", "mv a b", "mv a/state a/other",
				"ln .env copy", "ln -sf .env link; cat link", "chmod 644 .env", "ls a/state | grep db", "cd a/state; cat db", "probe reopen .env",
			} {
				b.fails(script)
			}
			b.succeeds("echo kept > $XDG_CACHE_HOME/file; touch a/neighbour; find . > /dev/null; cp /bin/true new; ./new")
			if got := onHost(t, dir, "cat a/state/cache/1/file .env"); got != "kept\nsecret" {
				t.Errorf("got %q", got)
			}
		})
	})
	t.Run("what git tracks", func(t *testing.T) {
		each(t, bothTiers, func(t *testing.T, v variant) {
			dir := repository(t) + "/main"
			// Git reads again a file that is as new as its index.
			onHost(t, dir, "mkdir -p keys/deep; touch -t 200101010000 keys/a keys/deep/b; touch code; git add -A; git commit -qm second")
			b := v.open(t, Config{Workspace: dir, Hide: []string{"keys"}})
			const git = "git -c user.name=a -c user.email=a@example.com"
			b.succeeds("echo 1 > code; " + git + " commit -qam third && touch new && git add -A && " + git + " commit -qm fourth")
			b.succeeds("find . > /dev/null && grep -r 1 code keys")
			if got := onHost(t, dir, "git status --short; git ls-tree -r --name-only HEAD"); got != "code\nkeys/a\nkeys/deep/b\nnew" {
				t.Errorf("got %q", got)
			}
		})
	})
	t.Run("inside a readable folder", func(t *testing.T) {
		each(t, allKernels, func(t *testing.T, v variant) {
			dir := t.TempDir()
			onHost(t, dir, "mkdir -p a/state/skill; echo secret > a/state/db; echo 1 > a/open; echo 2 > a/state/skill/open; ln -s state/db a/link")
			b := v.open(t, Config{Read: []string{dir, dir + "/a/state/skill"}, Hide: []string{dir + "/a/state"}, Env: []string{"D=" + dir}})
			b.succeeds("cat $D/a/open $D/a/state/skill/open")
			b.fails("cat $D/a/state/db")
			b.fails("cat $D/a/link")
			b.fails("touch $D/a/state/skill/new")
		})
	})
	t.Run("where landlock-only cannot", func(t *testing.T) {
		s := must(New(Config{Tier: LandlockOnly, Workspace: t.TempDir(), Hide: []string{"state"}}))(t)
		defer s.Close()
		p, err := s.Run(t.Context(), Command{Args: []string{"true"}})
		if !errors.Is(err, ErrUnavailable) || p.Sandbox != "" || p.ExitCode != nil {
			t.Fatalf("got %+v, %v", p, err)
		}
		contains(t, p.PreExecFailure, "cannot hide", "narrower folder")
	})
}

func TestAllowedPaths(t *testing.T) {
	each(t, allKernels, func(t *testing.T, v variant) {
		dir := t.TempDir()
		onHost(t, dir, `mkdir read write "real work"; ln -s "real work" work; echo 1 | tee read/f file other > "real work/f"`)
		b := v.open(t, Config{Workspace: dir + "/work", Read: []string{"../read"}, Write: []string{dir + "/write", dir + "/file"}, Env: []string{"D=" + dir}})
		b.succeeds("cat $D/read/f $D/work/f; echo 2 > $D/file; mkdir $D/write/d; mv f $D/write/d")
		b.fails("echo 2 > $D/read/f")
		b.fails("cat $D/other")

		b = v.open(t, Config{Workspace: dir, ReadOnly: []string{"."}})
		b.succeeds("cat file")
		b.fails("touch new")

		b = v.open(t, Config{Read: []string{"/"}, Env: []string{"D=" + dir}})
		b.succeeds("cat $D/other; touch new $TMPDIR/new")
		b.fails("touch $D/new")
		contains(t, strings.Join(b.report.Gaps, "\n"), "Your home folder")
	})
}

func TestRootInAnotherUsersWorkspace(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can")
	}
	each(t, bothTiers, func(t *testing.T, v variant) {
		dir := t.TempDir()
		onHost(t, dir, "mkdir work; touch work/file secret; chown -R 54321 .; chmod -R go= .")
		b := v.open(t, Config{Workspace: dir + "/work"})
		b.succeeds("echo x > file; touch new")
		b.fails("cat ../secret")

		onHost(t, dir, "mkdir roots bin")
		v.open(t, Config{Workspace: dir + "/roots"}).succeeds("touch $PWD/new")
		t.Setenv("PATH", os.Getenv("PATH")+":"+dir+"/bin")
		v.open(t, Config{}).succeeds("true")
	})
}

func TestTheWorkspaceCannotChooseAWeakerTier(t *testing.T) {
	namespaces.require(t)
	for _, script := range []string{
		"ln -s belay.toml belay.toml", "ln -s a/b .belay; ln -s a/a a", "ln -s " + strings.Repeat("x", 300) + " belay.toml",
		"ln -s /proc/self/root .belay", "mkfifo .git belay.toml", "mkdir .git; mkfifo .git/config; touch .git/hooks .git/modules",
	} {
		dir := t.TempDir()
		onHost(t, dir, script)
		b := variant{tier: Auto}.open(t, Config{Workspace: dir})
		if p, _ := b.sh("touch new"); p.Sandbox != "namespaces" || *p.ExitCode != 0 {
			t.Errorf("after %s: %+v", script, p)
		}
	}

	// A path that cannot be set up is an error, here one that has vanished since New.
	dir := t.TempDir()
	s := must(New(Config{Workspace: t.TempDir(), Read: []string{dir}}))(t)
	defer s.Close()
	onHost(t, "/", "rmdir "+dir)
	if report, err := s.Check(t.Context()); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %+v, %v", report, err)
	}
}

// Inside a sandbox, namespaces are refused and the supervisor cannot run.
func TestAutoRefusesAWeakerTier(t *testing.T) {
	landlock.require(t)
	for _, v := range bothTiers {
		b := v.open(t, Config{})
		out := b.fails(`probe host auto 0 'touch ran'`)
		cause, remedy, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(out), "tier= skipped=\n"), "\n")
		contains(t, cause, "The namespaces tier cannot start", "The landlock tier cannot start")
		contains(t, remedy, "Config.Tier to Off")
		if strings.Contains(remedy, "\n") || strings.Contains(remedy, "LandlockOnly") != (v == namespaces) || exists(b.workspace+"/ran") {
			t.Errorf("inside %s:\n%s", v.name, out)
		}
	}
	b := namespaces.open(t, Config{})
	contains(t, b.succeeds(`probe host landlock-only 0 'echo ran'`), "ran\n", "tier=landlock-only")
	contains(t, b.fails(`probe host namespaces 0 'touch ran'`), "cannot confine", "Docker")
	contains(t, b.fails(`probe host landlock-only 0 'touch ran' example.com`), "no network", "Config.Net")
	contains(t, b.fails(`probe host auto 99 'touch ran'`), "no Landlock", "Config.Tier to Off")
	contains(t, b.fails(`probe host seatbelt 0 'touch ran'`), "only on macOS")
	if exists(filepath.Join(b.workspace, "ran")) {
		t.Error("a command ran without a sandbox")
	}
	if got := (variant{tier: Auto}).open(t, Config{}).report; got.Tier != Namespaces || got.Skipped != "" {
		t.Errorf("auto gave %+v", got)
	}
}
