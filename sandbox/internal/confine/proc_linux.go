//go:build amd64 || arm64

package confine

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// splitProcPath returns the process that a path in /proc is about, or zero, and the rest of
// the path. A thread's files count as its process's.
func splitProcPath(path string) (pid int, rest string) {
	rest, ok := strings.CutPrefix(path, "/proc/")
	number, rest, _ := strings.Cut(rest, "/")
	if pid, _ = strconv.Atoi(number); !ok {
		return 0, ""
	}
	if thread, ok := strings.CutPrefix(rest, "task/"); ok {
		_, rest, _ = strings.Cut(thread, "/")
	}
	return pid, rest
}

// showsProc reports whether a path is a part of /proc that the caller may read. Landlock
// opens none of it, since it could not leave out the host's processes.
func (w *walk) showsProc(path string) bool {
	switch pid, rest := splitProcPath(path); {
	case pid == 0:
		return Within(path, "/proc")
	case Within(rest, "net"): // which lists the host's sockets
		return false
	case w.owns(pid):
		return true
	default:
		listed := slices.Contains([]string{"", "task", "stat", "statm", "status", "cmdline", "comm", "cgroup"}, rest)
		return listed && (pid == os.Getpid() || isDescendant(pid))
	}
}

// owns reports whether a process belongs to the caller's command.
func (w *walk) owns(pid int) bool {
	var tag unix.Rlimit
	return strconv.Itoa(pid) == w.field("Tgid") || unix.Prlimit(pid, tagResource, nil, &tag) == nil && tag.Max == w.tag && isDescendant(pid)
}

// field returns a line of the caller's status.
func (w *walk) field(name string) string {
	if w.status == "" {
		fd, err := unix.Open(procPath(int(w.tid), "status"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return ""
		}
		defer closeAll(fd)
		var head [2048]byte
		n, _ := unix.Read(fd, head[:])
		w.status = string(head[:max(n, 0)])
	}
	_, value, _ := strings.Cut(w.status, "\n"+name+":\t") // a newline in the process's name is escaped
	value, _, _ = strings.Cut(value, "\n")
	return value
}

func inProc(fd int) bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(fd, &stat) != nil || stat.Type == unix.PROC_SUPER_MAGIC
}
