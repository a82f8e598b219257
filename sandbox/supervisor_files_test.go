//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/testing/testenv"
)

func probeFiles(name string, args []string) error {
	switch name {
	case "metadata": // WAY PATH
		fd, err := unix.Open(args[1], unix.O_RDONLY, 0)
		switch {
		case err != nil:
			panic(err) // the row would prove nothing
		case args[0] == "fchmod":
			return unix.Fchmod(fd, 0o700)
		case args[0] == "chown":
			return unix.Chown(args[1], os.Getuid(), os.Getgid())
		}
		return unix.UtimesNanoAt(fd, "", nil, unix.AT_EMPTY_PATH)
	case "ioctl": // REQUEST
		fd, err := unix.Open(".", unix.O_RDONLY, 0)
		request, bad := strconv.ParseUint(args[0], 0, 32)
		if err = errors.Join(err, bad); err != nil {
			panic(err)
		}
		return unix.IoctlSetPointerInt(fd, uint(request), 0)
	case "meet-reader": // PIPE
		_, err := unix.Open(args[0], unix.O_WRONLY|unix.O_NONBLOCK, 0)
		return err
	case "socket-file": // PATH
		return unix.Mknod(args[0], unix.S_IFSOCK|0o600, 0)
	case "no-access": // PATH
		_, err := unix.Open(args[0], unix.O_ACCMODE, 0)
		return err
	case "exchange": // PATH PATH
		return unix.Renameat2(unix.AT_FDCWD, args[0], unix.AT_FDCWD, args[1], unix.RENAME_EXCHANGE)
	case "reopen", "reopen-later": // PATH
		fd, err := unix.Open(args[0], unix.O_PATH, 0)
		if name == "reopen-later" && os.WriteFile("holding", nil, 0o600) == nil {
			for exists("holding") {
				time.Sleep(time.Millisecond)
			}
		}
		if err == nil {
			_, err = os.ReadFile(fmt.Sprint("/proc/self/fd/", fd))
		}
		return err
	case "race-files": // WAY FOLDER...
		return raceFiles(args[0], args[1:])
	}
	return fmt.Errorf("unknown probe %s", name)
}

// raceFiles tries to read and to change the file "f" in each folder, while another thread makes
// its path lead there and to a folder of its own by turns. It prints what it read of the others.
func raceFiles(way string, folders []string) error {
	for i, folder := range folders {
		good, bad := fmt.Sprint("g", i), fmt.Sprint("b", i)
		if err := errors.Join(os.Mkdir(good, 0o755), os.Symlink(folder, bad)); err != nil {
			return err
		}
		word := func(path string) uint64 {
			return *(*uint64)(unsafe.Pointer(&append([]byte(path), 0, 0, 0, 0, 0, 0, 0, 0)[0]))
		}
		path, dir := new(atomic.Uint64), unix.AT_FDCWD
		path.Store(word(good + "/f"))
		var flip func(turn int)
		switch way {
		case "memory":
			words := [2]uint64{word(good + "/f"), word(bad + "/f")}
			flip = func(turn int) { path.Store(words[turn%2]) }
		case "folder":
			flip = func(int) { _ = unix.Renameat2(dir, good, dir, bad, unix.RENAME_EXCHANGE) }
		case "file":
			flip = func(int) {
				_ = unix.Symlink("../"+bad+"/f", good+"/next")
				_ = unix.Rename(good+"/next", good+"/f")
				_ = os.WriteFile(good+"/next", nil, 0o600)
				_ = unix.Rename(good+"/next", good+"/f")
			}
		case "descriptor":
			own, _ := unix.Open(good, unix.O_PATH, 0)
			other, _ := unix.Open(bad, unix.O_PATH, 0)
			dir, _ = unix.Dup(own)
			path.Store(word("f"))
			flip = func(turn int) { _ = unix.Dup3([2]int{own, other}[turn%2], dir, 0) }
		}
		var stop atomic.Bool
		var turns atomic.Int64
		go func() {
			for !stop.Load() {
				flip(int(turns.Add(1)))
			}
		}()
		call := func(trap uintptr, a, b uintptr) (int, bool) {
			fd, _, errno := unix.Syscall6(trap, uintptr(dir), uintptr(unsafe.Pointer(path)), a, b, 0, 0)
			return int(fd), errno == 0
		}
		// Only rounds in which the other thread ran count.
		for rounds, last := 0, int64(0); rounds < 100; {
			if fd, ok := call(unix.SYS_OPENAT, unix.O_RDONLY, 0); ok {
				data := make([]byte, 16)
				n, _ := unix.Read(fd, data)
				if n > 1 {
					fmt.Println(string(data[:n]))
				}
				unix.Close(fd)
			}
			if fd, ok := call(unix.SYS_OPENAT, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, 0o600); ok {
				unix.Close(fd)
			}
			call(unix.SYS_FCHMODAT, 0o600, 0)
			call(unix.SYS_UTIMENSAT, 0, 0)
			call(unix.SYS_UNLINKAT, 0, 0)
			if now := turns.Load(); now != last {
				rounds, last = rounds+1, now
			}
		}
		stop.Store(true)
	}
	return nil
}

func TestSupervisorAgainstChangingFiles(t *testing.T) {
	each(t, []variant{off, landlock, supervised[2], landlockHiding}, func(t *testing.T, v variant) {
		for _, way := range []string{"memory", "folder", "file", "descriptor"} {
			t.Run(way, func(t *testing.T) {
				dir := t.TempDir()
				config := Config{Workspace: dir + "/work", ReadOnly: []string{"guarded"}}
				folders := []string{dir + "/work/guarded", dir + "/outside"}
				if v == landlockHiding {
					config.Hide, folders = []string{"hidden"}, append(folders, dir+"/work/hidden")
				}
				write(t, folders[0]+"/f", "1")
				for _, folder := range folders[1:] {
					write(t, folder+"/f", "secret")
				}
				look := "stat -c '%i %a %s %z' " + strings.Join(folders, "/f ") + "/f 2>&1 || true"
				before := onHost(t, dir, look)
				out := v.open(t, config).succeeds("probe race-files " + way + " " + strings.Join(folders, " "))
				if after := onHost(t, dir, look); (after != before || out != "") != (v == off) {
					t.Errorf("it read %q, and the files went from\n%s\nto\n%s", out, before, after)
				}
			})
		}
	})
}

// What the supervisor does for a command must be what the kernel would have done.
func TestSupervisorsFiles(t *testing.T) {
	testenv.Program(t, "python3")
	script := write(t, t.TempDir()+"/files.py", `
import ctypes, errno, fcntl, os, platform, resource, shutil, signal, threading, time
from os import *
libc = ctypes.CDLL(None, use_errno=True)
def old(number, *args): # a call that only amd64 has
    if platform.machine() == "x86_64" and libc.syscall(number, *args) < 0:
        raise OSError(ctypes.get_errno(), "")
def look(path):
    s = lstat(path)
    return oct(s.st_mode), s.st_size if s.st_mode & 0o100000 else 0, s.st_nlink, s.st_mtime_ns < 1e12 and (s.st_atime_ns, s.st_mtime_ns)
def flags(fd):
    return fcntl.fcntl(fd, fcntl.F_GETFL) & (O_ACCMODE | O_APPEND | O_NONBLOCK), get_inheritable(fd)
def meet(first, second):
    t = threading.Timer(0.05, lambda: close(open("pipe", second)))
    began = time.monotonic()
    t.start()
    close(open("pipe", first))
    waited = time.monotonic() - began > 0.04
    t.join()
    return waited
def interrupted(call, *args):
    def stop(*_): raise OSError(errno.EINTR, "")
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    call(*args)
def restarted(): # by the kernel, since libc does not try again
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    system("sleep 0.2 && : < pipe &")
    return libc.open(b"pipe", O_WRONLY) > 0
def crowded(call, *args):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try: call(*args)
    finally: resource.setrlimit(resource.RLIMIT_NOFILE, limits)
def descend(levels):
    for _ in range(levels):
        mkdir("n" * 250)
        chdir("n" * 250)
def pair(*numbers): return (ctypes.c_long * len(numbers))(*numbers)
for line in """
umask(0o27) and 0; mkdir("d"); mkdir("d"); mkdir("d/e/"); mkdir("d/."); mkdir("x/y"); mkdir(""); mkdir("/usr"); mkdir("n" * 300); look("d")
flags(open("f", O_CREAT | O_WRONLY | O_APPEND, 0o666)); look("f"); open("f", O_CREAT | O_EXCL); open("f/", O_RDONLY); open("f/x", O_CREAT); open("d", O_WRONLY)
umask(0o77); mkdir("private"); look("private"); umask(0o22); flags(open("f", O_RDWR | O_NONBLOCK)); flags(libc.open(b"f", O_WRONLY)); open("absent", O_RDONLY); open("absent", O_WRONLY); open("f", O_DIRECTORY)
libc.open(8, O_WRONLY); ctypes.get_errno(); open("a/" * 3000, O_WRONLY); open("f", O_WRONLY, dir_fd=999)
symlink("made", "l"); open("l", O_CREAT | O_EXCL); open("l/", O_CREAT | O_EXCL); open("d/.", O_CREAT | O_EXCL); open("l", O_WRONLY | O_NOFOLLOW); close(open("l", O_CREAT | O_WRONLY)); look("made"); symlink("x", "l")
symlink("loop", "loop"); open("loop", O_WRONLY); mkdir("loop/x"); symlink("d/e", "de"); close(open("de/../up", O_CREAT)); look("d/up"); rmdir("de/"); unlink("de/")
symlink(getcwd() + "/d", "abs"); mkdir(getcwd() + "/abs//z"); rename("abs/z/", "z/"); rename("z", "d"); rename("f", "d"); rename("absent", "x"); rmdir("z"); rmdir("d"); rmdir("d/e/."); unlink("d")
link("f", "g"); link("l", "m", follow_symlinks=False); look("m"); link("l", "o", src_dir_fd=open(".", O_PATH)); look("o"); link("f", "g"); link("absent", "p"); link("d", "p")
link("/proc/self/fd/%d" % open(".", O_TMPFILE | O_WRONLY), "t", src_dir_fd=open(".", O_PATH)); look("t")
chmod("l", 0o604); look("made"); fchmod(open("f", O_RDONLY), 0o400); look("f"); open("f", O_WRONLY); truncate("f", 1); chmod("f", 0o600); truncate("f", 7); look("f"); truncate("d", 0); chmod("absent", 0)
chmod("d", 0); open("d/up", O_WRONLY); mkdir("d/q"); chmod("d/", 0o700); chown("f", -1, getgid()); lchown("loop", -1, -1); chown("loop", -1, -1); fchown(open("f", O_RDONLY), -1, -1)
utime("f", ns=(1, 2)); look("f"); utime("l", ns=(3, 4), follow_symlinks=False); look("l"); utime(open("f", O_RDONLY), ns=(5, 6)); look("f"); utime("f"); look("f")
old(132, b"f", pair(7, 8)); look("f"); old(235, b"f", pair(1, 2, 3, 4)); look("f"); old(85, b"f", 0); look("f")
setxattr("f", "user.a", b"v"); getxattr("f", "user.a"); setxattr("f", "user.a", b"", XATTR_CREATE); removexattr(open("f", O_RDONLY), "user.a"); listxattr("f"); removexattr("l", "user.a")
mkfifo("pipe"); look("pipe"); open("pipe", O_WRONLY | O_NONBLOCK); meet(O_WRONLY, O_RDONLY); meet(O_RDONLY, O_WRONLY)
interrupted(open, "pipe", O_WRONLY); interrupted(open, "pipe", O_RDONLY); restarted(); open("/dev/null", O_CREAT | O_EXCL); open("/usr", O_CREAT | O_EXCL); link("f", "/usr")
crowded(open, "lock", O_CREAT | O_EXCL); look("lock")
truncate("f", 7); crowded(open, "f", O_CREAT | O_WRONLY | O_TRUNC); look("f"); utime("f", ns=(1, 2)); close(open("f", O_RDWR | O_APPEND | O_TRUNC)); look("f")
libc.socket(1, 1, 0) and 0; libc.socket(2, 1, 0) and 0
descend(20); close(open("f", O_CREAT)); rename("f", "g"); chmod("g", 0o600); look("g"); chmod(".", 0o700); listdir("."); chdir("../" * 20); shutil.rmtree("n" * 250)
close(open("/dev/fd/%d" % pipe()[1], O_WRONLY)); close(open("/proc/self/fd/%d" % memfd_create("m"), O_RDWR)); close(open("/dev/null", O_WRONLY | O_CREAT | O_TRUNC))
rename("f", environ["TMPDIR"] + "/f"); rename(environ["TMPDIR"] + "/f", "back"); mkdir("gone"); chdir("gone"); rmdir("../gone"); open("x", O_CREAT)
""".replace("\n", "; ").split("; ")[1:-1]:
    try:
        print(line, "=", eval(line))
    except OSError as e:
        print(line, errno.errorcode[e.errno])
`)
	run := func(t *testing.T, v variant) []string {
		b := v.open(t, Config{Read: []string{script}})
		folder := b.succeeds("echo /proc/$PPID/fd")
		held := func() int { names, _ := os.ReadDir(folder); return len(names) } // which only root can list
		before := held()
		out := b.succeeds("python3 " + script)
		eventually(t, "the helper has closed what it opened", func() bool { return held() <= before })
		return strings.Split(out, "\n")
	}
	want := run(t, variant{"landlock-only", LandlockOnly, 0}) // in which the kernel does all
	if len(want) < 100 {
		t.Fatal(want)
	}
	each(t, append(slices.Clone(supervised), landlockHiding), func(t *testing.T, v variant) {
		if diff := cmp.Diff(want, run(t, v)); diff != "" {
			t.Error(diff)
		}
	})
}

// Hard links stand in for the second names that a folder has which ignores case.
func TestSupervisorKnowsAGuardByAnyName(t *testing.T) {
	dir := t.TempDir()
	onHost(t, dir, "touch belay.toml Tests; for name in BELAY.TOML belay.toml. BELAY~1.TOM ｂelay.toml; do ln belay.toml $name; done")
	b := landlock.open(t, Config{Workspace: dir, ReadOnly: []string{"Tests"}})
	for _, name := range []string{"BELAY.TOML", "belay.toml.", "BELAY~1.TOM", "ｂelay.toml", ".BELAY"} {
		b.fails("echo x >> " + name)
	}
	b.succeeds("touch tests é backup~; rm tests é backup~")
}

func TestSupervisorGuardsWhatIsAbsent(t *testing.T) {
	b := landlock.open(t, Config{ReadOnly: []string{"a/b"}})
	for _, script := range []string{"touch belay.toml", "mkdir .belay", "mkdir -p c/b; mv c a", "ln -s c a", "mkdir a; mkdir a/b"} {
		b.fails(script)
	}
	b.succeeds("touch a/c")
}

// Landlock lets commands make socket files in all of the workspace, for the sake of bind.
func TestSupervisorGuardsAgainstSocketFiles(t *testing.T) {
	dir := must(os.MkdirTemp("", "in"))(t) // short, for the socket's sake
	t.Cleanup(func() { os.RemoveAll(dir) })
	l := must(net.Listen("unix", dir+"/hidden"))(t)
	defer l.Close()
	go serveEcho(l)
	b := landlock.open(t, Config{Workspace: dir, Hide: []string{"hidden"}})
	b.succeeds("probe socket-file own; ln own second")
	for _, script := range []string{"probe socket-file .belay", "ln own belay.toml", "ln hidden door; probe echo unix door"} {
		b.fails(script)
	}
}

// The kernel names no folder whose path is longer than PATH_MAX.
func TestSupervisorGuardsDeepFolders(t *testing.T) {
	dir := t.TempDir()
	const descend = `name=$(printf %0250d 0); for _ in {1..20}; do mkdir -p $name; cd -P $name; done; `
	onHost(t, dir, "mkdir kept hidden; for top in kept hidden; do (cd $top; "+descend+"echo x > f); done")
	b := landlock.open(t, Config{Workspace: dir, ReadOnly: []string{"kept"}, Hide: []string{"hidden"}})
	b.succeeds("cd kept; " + descend + "cat f")
	contains(t, b.fails("cd kept; "+descend+"rm f"), "Permission denied")
	contains(t, b.fails("cd hidden; "+descend+"cat f"), "Permission denied")
}

// A file system that lacks a request answers "inappropriate ioctl", so this tells the filter's refusal apart.
func TestSupervisorRefusesFileSystemsOwnAttributes(t *testing.T) {
	b := landlock.open(t, Config{})
	const fatSetAttributes, f2fsSetPinFile = "0x40047211", "0x4004f50d"
	for _, request := range []string{fatSetAttributes, f2fsSetPinFile} {
		contains(t, b.fails("probe ioctl "+request), "not supported")
	}
}

func TestSupervisorHidesAReplacedFile(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/.env", "secret")
	b := landlock.open(t, Config{Workspace: dir, Hide: []string{".env"}})
	var out strings.Builder
	c := b.command("probe reopen-later .env")
	c.Stdout = &out
	job := must(b.Start(t.Context(), c))(t)
	eventually(t, "it holds the file", func() bool { return exists(dir + "/holding") })
	onHost(t, dir, "touch new; mv new .env; rm holding")
	job.Wait()
	contains(t, out.String(), "permission denied")
}

func TestSupervisorKeepsCommandsApart(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		must(b.Start(t.Context(), b.command("echo $$ > new; mv new pid; sleep 600; true")))(t)
		eventually(t, "it runs", func() bool { return exists(b.workspace + "/pid") })
		b.succeeds("grep -q 600 /proc/$(cat pid)/cmdline")
		for _, name := range []string{"environ", "mem", "maps", "fd/1", "cwd/pid", "task/$(cat pid)/environ"} {
			b.fails(": < /proc/$(cat pid)/" + name)
			b.fails(": < /proc/$PPID/" + name)
		}
		b.fails(": > /proc/self/mem")
	})
	landlock.open(t, Config{}).fails("cat /proc/net/tcp")
}

func TestConfinementOfProtectedFiles(t *testing.T) {
	each(t, slices.Concat([]variant{namespaces, landlockHiding}, supervised), func(t *testing.T, v variant) {
		dir := t.TempDir()
		write(t, dir+"/pkg/a_test.sh", "kept")
		write(t, dir+"/fixtures/old", "kept")
		b := v.open(t, Config{Workspace: dir, Protect: []string{"*_test.sh", "fixtures/**"}})
		for _, script := range []string{
			"echo > pkg/a_test.sh", "sed -i s/kept/lost/ pkg/a_test.sh", "rm pkg/a_test.sh", "mv pkg old", "chmod 0 pkg/a_test.sh",
			"probe empty truncate pkg/a_test.sh", "probe empty read-only pkg/a_test.sh", "touch fixtures/new", "rm -r fixtures",
		} {
			b.fails(script)
		}
		if got := b.succeeds("touch pkg/free; cat pkg/a_test.sh fixtures/old"); got != "keptkept" {
			t.Errorf("got %q", got)
		}
		contains(t, b.noted("echo > pkg/a_test.sh"), "The user has protected")
	})
}

// A wait for a pipe's other end must end with its caller, as must the thread that serves a command.
func TestSupervisorKeepsNothingOfACommand(t *testing.T) {
	each(t, []variant{landlock, landlockHiding}, func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		b.succeeds("mkfifo pipe; timeout 0.1 cat pipe || true; timeout 0.1 sh -c 'echo stale > pipe' || true")
		if got := b.succeeds("echo fresh > pipe & cat pipe"); got != "fresh" {
			t.Errorf("got %q", got)
		}
		contains(t, b.fails("for _ in {1..5}; do timeout 0.1 cat pipe || ! probe meet-reader pipe || exit 0; done; false"), "no such device")
		const commands = 40
		for range commands {
			b.succeeds("true")
		}
		eventually(t, "its threads have ended", func() bool { return len(strings.Fields(b.succeeds("ls /proc/$PPID/task"))) < commands/2 })
	})
}
