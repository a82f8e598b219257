//go:build amd64 || arm64

package confine

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const descriptorFolder = "/proc/self/fd"

// helperProcess says how to start the helper. The link in /proc leads to this very
// binary even after an upgrade has replaced its file.
func helperProcess(tier string, overrideOwner bool) (string, *syscall.SysProcAttr, error) {
	attr := &syscall.SysProcAttr{Setsid: true}
	switch tier {
	case Seatbelt:
		return "", nil, errors.New("it exists only on macOS")
	case Namespaces:
		attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC
		// The helper maps its own user, which a host that is not dumpable could not do
		// for it. These capabilities last through its exec, and count only inside.
		attr.AmbientCaps = []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_DAC_OVERRIDE, unix.CAP_SYS_PTRACE,
		}
		if overrideOwner {
			attr.UidMappings, attr.GidMappings = everyID("uid_map"), everyID("gid_map")
		}
	}
	return "/proc/self/exe", attr, nil
}

// everyID maps each id that this process can name to itself.
func everyID(file string) (ids []syscall.SysProcIDMap) {
	for line := range strings.Lines(readProc("/proc/self/" + file)) {
		if f := strings.Fields(line); len(f) == 3 {
			first, _ := strconv.Atoi(f[0])
			size, _ := strconv.Atoi(f[2])
			ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ids
}

// A cell is the part of the sandbox that depends on the operating system.
type cell struct {
	spec    *Spec
	abi     int
	rules   *ruleset // nil without Landlock
	rlimits []rlimit
	broker  *broker // nil but in the Landlock tier
	umask   int
	// Tags count down from tagBase, and wrap round after tagSpan.
	tagBase, tagSpan, tags uint64
}

func build(spec *Spec) (*cell, error) {
	c := &cell{spec: spec}
	if spec.Tier == Namespaces {
		if err := enterNamespaces(spec); err != nil {
			return nil, err
		}
	} else if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, failed("adopt orphans", err)
	}
	// No command may read the helper's memory or use its descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, failed("protect the helper", err)
	}
	c.planLimits()
	if spec.Tier == Off {
		return c, nil
	}

	abi, err := landlockABI()
	c.abi = max(0, abi-spec.WithholdABI)
	if spec.Tier != Namespaces && c.abi == 0 {
		if err == nil {
			err = unix.ENOSYS
		}
		return nil, failed("the kernel offers no Landlock", err)
	}
	if spec.Tier == Namespaces && c.abi < ABIRefer {
		c.abi = 0 // the first version forbids moving files between folders, and the mounts hold without it
	}
	if c.abi == 0 {
		return c, nil
	}
	if spec.Tier == Landlock {
		if err := c.startBroker(); err != nil {
			return nil, &reply{reason: "its supervisor cannot run: " + err.Error(), broker: true}
		}
	}
	c.rules, err = newRuleset(spec, c.abi)
	return c, err
}

func (c *cell) startBroker() (err error) {
	if c.spec.WithholdBroker {
		return unix.ENOSYS
	}
	if err := forgoPrivileges(); err != nil {
		return err
	}
	if HidesInWritable(c.spec.Rules) {
		c.abi = min(c.abi, ABIUnixSockets-1) // Landlock would let commands connect to a hidden socket
	}
	c.umask = unix.Umask(0o077)
	c.broker, err = newBroker(c.spec, c.abi)
	return err
}

// listen opens a port of the sandbox's loopback for the host to serve.
func (c *cell) listen(port int) (int, error) {
	if c.broker != nil {
		return c.broker.loopback.open(port)
	}
	return listen(port)
}

// connect reaches a command's server for the host.
func (c *cell) connect(port int) (_ int, err error) {
	if c.broker != nil {
		if port, err = c.broker.loopback.hostPortOf(port); err != nil {
			return 0, err
		}
	}
	return connect(port)
}

func (c *cell) greeting() *reply { return &reply{abi: c.abi} }

// release frees the scratch folder of the mounts that would keep it from being removed.
func (c *cell) release() {
	if c.spec.Tier == Namespaces {
		// Each call takes off one layer, and the last fails.
		for err := error(nil); err == nil; {
			err = unfiltered(func() error { return unix.Unmount("/tmp", unix.MNT_DETACH) })
		}
	}
}

type rlimit struct {
	resource uintptr
	value    uint64
}

// planLimits chooses the limits that the kernel enforces. Those on time and processes are
// a backstop for [cell.measure], and so are set higher.
func (c *cell) planLimits() {
	add := func(resource int, value int64) {
		var current unix.Rlimit
		if unix.Getrlimit(resource, &current) == nil {
			c.rlimits = append(c.rlimits, rlimit{uintptr(resource), min(uint64(value), current.Max)})
		}
	}
	limits := c.spec.Limits
	add(unix.RLIMIT_CORE, 0)
	if limits.CPUTime > 0 {
		add(unix.RLIMIT_CPU, int64(limits.CPUTime/time.Second)+2)
	}
	if limits.FileSize > 0 {
		add(unix.RLIMIT_FSIZE, limits.FileSize)
	}
	if limits.OpenFiles > 0 {
		add(unix.RLIMIT_NOFILE, limits.OpenFiles)
	}
	// Outside a user namespace this would count all of the user's processes. Kernels
	// before 5.14 do so inside one too, and Landlock's second version is newer than that.
	if abi, _ := landlockABI(); limits.Processes > 0 && c.spec.Tier == Namespaces && abi >= ABIRefer {
		add(unix.RLIMIT_NPROC, 2*min(limits.Processes, 1<<30)+64)
	}

	// A nested sandbox counts down from the tag that it inherited, so its tags rarely collide
	// with the outer one's.
	var inherited unix.Rlimit
	_ = unix.Getrlimit(tagResource, &inherited)
	c.tagBase = min(inherited.Max, 1<<31-1)
	c.tagSpan = c.tagBase/4 + 1
	c.tags = uint64(time.Now().UnixNano()) % (c.tagSpan/2 + 1)
}

// readProc reads a file of /proc, and returns nothing if its process has gone.
func readProc(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}
