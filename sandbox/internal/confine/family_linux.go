//go:build amd64 || arm64

package confine

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// tagResource is a limit that Linux stopped enforcing long ago. Every process still
// inherits it and none can raise it, so it tells whose orphan the helper has adopted.
// A process that lowers its own is taken for a stray, or dies with a later command.
const tagResource = unix.RLIMIT_LOCKS

// A family is a view of the helper's descendants.
type family struct {
	// byParent is filled only where the kernel does not list each process's children.
	byParent map[int][]int
}

func newFamily() family {
	if _, err := os.Stat("/proc/thread-self/children"); err == nil {
		return family{}
	}
	return scanFamily()
}

func scanFamily() family {
	f := family{byParent: map[int][]int{}}
	for _, name := range folderNames("/proc") {
		if pid, err := strconv.Atoi(name); err == nil {
			parent := statOf(pid).parent
			f.byParent[parent] = append(f.byParent[parent], pid)
		}
	}
	return f
}

func (f family) children(pid int) (pids []int) {
	if f.byParent != nil {
		return f.byParent[pid]
	}
	tasks := procPath(pid, "task/")
	for _, task := range folderNames(tasks) {
		for field := range strings.FieldsSeq(readProc(tasks + task + "/children")) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

// tree returns a process and its descendants, parents first.
func (f family) tree(pid int) []int {
	pids := []int{pid}
	for i := 0; i < len(pids) && i < 1<<22; i++ {
		pids = append(pids, f.children(pids[i])...)
	}
	return pids
}

// owner returns the running command that a child of the helper belongs to, or nil.
func owner(pid int, running map[int]*command) *command {
	if c := running[pid]; c != nil || len(running) == 0 {
		return c
	}
	_, limits, _ := strings.Cut(readProc(procPath(pid, "limits")), "Max file locks")
	if fields := strings.Fields(limits); len(fields) > 1 {
		tag, _ := strconv.ParseUint(fields[1], 10, 64)
		for _, c := range running {
			if c.tag == tag {
				return c
			}
		}
	}
	return nil
}

// sweep kills the orphans of commands that have ended, and reports whether there were
// any. Their deaths bring the next sweep, which finds what they forked meanwhile.
func (*cell) sweep(running map[int]*command, _ []*command, childless bool) (found bool) {
	if childless {
		return false
	}
	f := newFamily()
	for _, pid := range f.children(os.Getpid()) {
		if owner(pid, running) == nil {
			found = f.killStray(pid, running) || found
		}
	}
	return found
}

func (f family) killStray(pid int, running map[int]*command) (killed bool) {
	tree := f.tree(pid)
	// A signal to a group cannot be outrun by forking. No group spans two commands,
	// since each began a session.
	if group, err := unix.Getpgid(pid); err == nil && group > 1 && group != os.Getpid() && running[group] == nil {
		_ = unix.Kill(-group, unix.SIGKILL)
	}
	for _, pid := range tree {
		killed = unix.Kill(pid, unix.SIGKILL) == nil || killed
	}
	return killed
}

// measure adds up what each command uses, and returns those that are over a limit.
func (c *cell) measure(running map[int]*command) (over []*command) {
	if len(running) == 0 {
		return nil
	}
	f := newFamily()
	members := map[*command][]int{}
	for _, pid := range f.children(os.Getpid()) {
		if cmd := owner(pid, running); cmd == nil {
			f.killStray(pid, running) // it has no command, so no limit would stop it
		} else if !cmd.exit.Killed {
			members[cmd] = append(members[cmd], f.tree(pid)...)
		}
	}
	for cmd, pids := range members {
		cmd.exit.Limit = exceeded(pids, c.spec.Limits)
		if cmd.exit.Limit != "" {
			over = append(over, cmd)
		}
		if outOfFiles(pids, c.spec.Limits.OpenFiles) {
			cmd.seen = LimitOpenFiles
		}
	}
	return over
}

func exceeded(pids []int, limits Limits) string {
	var total stat
	for _, pid := range pids {
		s := statOf(pid)
		total.cpu += s.cpu
		total.threads += s.threads
		total.resident += s.resident
	}
	switch {
	case limits.Processes > 0 && total.threads > limits.Processes:
		return LimitProcesses
	case limits.CPUTime > 0 && total.cpu >= limits.CPUTime:
		return LimitCPUTime
	case limits.Memory > 0 && total.resident > limits.Memory && heldMemory(pids) > limits.Memory:
		return LimitMemory
	}
	return ""
}

// heldMemory leaves out mapped files, and counts shared pages once. That takes a walk
// of the page tables, so it only confirms what the resident sizes suggest.
func heldMemory(pids []int) (bytes int64) {
	for _, pid := range pids {
		if rollup := readProc(procPath(pid, "smaps_rollup")); strings.Contains(rollup, "\nPss_Anon:") {
			bytes += kilobytes(rollup, "\nPss_Anon:") + kilobytes(rollup, "\nPss_Shmem:")
		} else {
			status := readProc(procPath(pid, "status"))
			bytes += kilobytes(status, "\nRssAnon:") + kilobytes(status, "\nRssShmem:")
		}
	}
	return bytes
}

func kilobytes(text, label string) int64 {
	_, rest, _ := strings.Cut(text, label)
	number, _, _ := strings.Cut(rest, "kB")
	n, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	return n << 10
}

// outOfFiles looks for the last descriptor, which the kernel hands out when all others are taken.
func outOfFiles(pids []int, limit int64) bool {
	for _, pid := range pids {
		if _, err := os.Lstat(procPath(pid, "fd/"+strconv.FormatInt(limit-1, 10))); err == nil {
			return int64(len(folderNames(procPath(pid, "fd")))) >= limit
		}
	}
	return false
}

// A stat is what matters here of /proc/PID/stat.
type stat struct {
	parent            int
	terminal          uint64
	cpu               time.Duration // with that of the children it has waited for
	threads, resident int64
}

func statOf(pid int) stat { return parseStat(readProc(procPath(pid, "stat"))) }

func parseStat(line string) stat {
	// The process chooses its name, which may hold spaces and brackets.
	fields := strings.Fields(line[strings.LastIndexByte(line, ')')+1:])
	field := func(number int) (n int64) { // as proc(5) numbers them
		if number-3 < len(fields) {
			n, _ = strconv.ParseInt(fields[number-3], 10, 64)
		}
		return n
	}
	const tick = 10 * time.Millisecond
	return stat{
		parent:   int(field(4)),
		terminal: uint64(field(7)),
		cpu:      time.Duration(field(14)+field(15)+field(16)+field(17)) * tick,
		threads:  field(20),
		resident: field(24) * int64(os.Getpagesize()),
	}
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func folderNames(path string) []string {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	return names
}
