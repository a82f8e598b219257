//go:build amd64 || arm64

package confine

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// prepare puts the seccomp filter on the thread that forks, from which commands inherit
// it: compiling it for each would cost a fifth of a short command. It then starts a trial
// process, to prove that the rest of the confinement can be applied.
func (c *cell) prepare() error {
	if c.spec.Tier == Off {
		return nil
	}
	if err := forgoPrivileges(); err != nil {
		return err
	}
	if err := applySeccomp(seccompFilter(c.spec.Tier, c.abi, c.broker != nil)); err != nil {
		return failed("apply seccomp", err)
	}

	var s script
	if _, err := c.restrict(&s, nil); err != nil {
		return err
	}
	s.add("exit", unix.SYS_EXIT_GROUP, 0)
	pid, err := s.run()
	if err != nil {
		return err
	}
	var status unix.WaitStatus
	if err := uninterrupted(func() error { _, err := unix.Wait4(pid, &status, 0, nil); return err }); err != nil || status != 0 {
		return &reply{reason: "a process could not take on the confinement"}
	}
	return nil
}

// forgoPrivileges keeps even root from regaining a capability at exec.
func forgoPrivileges() error {
	runtime.LockOSThread() // the runtime now starts new threads from a clean one
	return failed("forgo new privileges", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}

// unfiltered runs a function on a thread that may still mount.
func unfiltered(f func() error) error {
	result := make(chan error)
	go func() { result <- f() }()
	return <-result
}

// commandCapabilities returns the arguments of capset that leave what a command may have.
func commandCapabilities(spec *Spec) (*unix.CapUserHeader, *[2]unix.CapUserData) {
	header, sets := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData)
	if spec.OverrideOwner {
		var held [2]unix.CapUserData
		_ = unix.Capget(header, &held[0]) // a failure keeps nothing
		keep := held[0].Permitted & (1 << unix.CAP_DAC_OVERRIDE)
		sets[0] = unix.CapUserData{Effective: keep, Permitted: keep}
	}
	return header, sets
}

// restrict adds the calls that confine a process with the given streams. The function
// that it returns is for when the script has run.
func (c *cell) restrict(s *script, streams []int) (done func(), err error) {
	done = func() {}
	if c.spec.Tier == Off {
		return done, nil
	}
	header, sets := commandCapabilities(c.spec)
	if c.rules != nil {
		fd, err := c.rules.forStreams(streams)
		if err != nil {
			return nil, err
		}
		if fd != c.rules.fd {
			done = func() { closeAll(fd) }
		}
		s.add("apply Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(fd))
	}
	s.add("drop capabilities", unix.SYS_CAPSET, address(s, header), address(s, sets))
	return done, nil
}

func (c *cell) spawn(path string, cmd *command) error {
	if c.spec.Tier == Namespaces {
		if err := renewGuards(c.spec.Rules); err != nil {
			return err
		}
	}
	paths, err := syscall.SlicePtrFromStrings([]string{cmd.Dir, path})
	if err != nil {
		return err
	}
	argv, err := syscall.SlicePtrFromStrings(cmd.Args)
	if err != nil {
		return err
	}
	envv, err := syscall.SlicePtrFromStrings(cmd.Env)
	if err != nil {
		return err
	}
	c.tags++
	cmd.tag = c.tagBase - c.tags%c.tagSpan

	var s script
	done, err := c.restrict(&s, cmd.received)
	if err != nil {
		return err
	}
	defer done()
	s.add("start a session", unix.SYS_SETSID)
	s.add("die with the helper", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	for to, from := range cmd.streams { // no source is below 3: the helper's own streams are open
		s.add("set up the standard streams", unix.SYS_DUP3, uintptr(from), uintptr(to))
	}
	if c.broker != nil {
		s.add("set the umask", unix.SYS_UMASK, uintptr(c.umask)) // the broker changes the helper's
		c.broker.enrol(&s)                                       // from here on, a call that the broker answers would wait for ever
		defer c.broker.attend(cmd)
	}
	for _, l := range append([]rlimit{{tagResource, cmd.tag}}, c.rlimits...) {
		s.add("set limits", unix.SYS_PRLIMIT64, 0, l.resource, address(&s, &unix.Rlimit{Cur: l.value, Max: l.value}))
	}
	s.add("enter "+cmd.Dir, unix.SYS_CHDIR, address(&s, paths[0]))
	s.resetSignals()
	s.add("", unix.SYS_EXECVE, address(&s, paths[1]), address(&s, &argv[0]), address(&s, &envv[0]))
	cmd.pid, err = s.run()
	return err
}
