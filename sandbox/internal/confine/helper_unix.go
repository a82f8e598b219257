//go:build unix

package confine

import (
	"os"
	slash "path"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/safefs/rmtree"
)

const (
	// helperName is the helper's only argument, and so its name in a list of processes.
	helperName = "belay-sandbox-helper"
	controlFD  = 3
)

// The helper never leaves init, where the runtime keeps the main goroutine on the
// main thread: commands can therefore ask to die with the thread that forked them.
func init() {
	if len(os.Args) != 1 || os.Args[0] != helperName {
		return
	}
	// Anyone can set a program's argv[0], so a set-id binary would run their commands with its
	// privileges.
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		syscall.Exit(1)
	}
	control := newSocket(controlFD)
	if err := serve(control); err != nil {
		_ = send(control, replyTo(err))
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// serve builds the sandbox, and runs commands in it until the host hangs up.
func serve(control socket) error {
	var spec Spec
	if err := receive(control, &spec); err != nil {
		return err
	}
	// The scratch folder's parent may be out of sight by the time it is needed.
	temp, err := os.OpenRoot(slash.Dir(spec.Scratch))
	if err != nil {
		return err
	}
	closeInheritedOnExec()
	cell, err := build(&spec)
	if err != nil {
		return err
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return failed("open "+os.DevNull, err)
	}
	if err := cell.prepare(); err != nil {
		return err
	}
	// Should the host be gone by now, the supervisor finds out at once.
	_ = send(control, cell.greeting())

	supervise(control, &spec, cell, null)
	cell.release()
	_ = rmtree.Remove(temp, slash.Base(spec.Scratch)) // the host tries too, and can report
	return nil
}

// closeInheritedOnExec keeps commands from inheriting the descriptors that the host was
// started with.
func closeInheritedOnExec() {
	entries, _ := os.ReadDir(descriptorFolder)
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil {
			unix.CloseOnExec(fd)
		}
	}
}

// lookPath finds a program as a shell in the sandbox would.
func lookPath(r *Request) (string, error) {
	name := r.Args[0]
	if slash.Base(name) != name {
		return name, nil
	}
	for _, dir := range strings.Split(r.getenv("PATH"), ":") {
		if !slash.IsAbs(dir) {
			dir = slash.Join(r.Dir, dir)
		}
		path := slash.Join(dir, name)
		if info, err := os.Stat(path); err == nil && !info.IsDir() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", &reply{reason: "not found on the sandbox's PATH", errno: int(unix.ENOENT)}
}

func (r *Request) getenv(name string) string {
	for _, v := range r.Env {
		if value, ok := strings.CutPrefix(v, name+"="); ok {
			return value
		}
	}
	return ""
}
