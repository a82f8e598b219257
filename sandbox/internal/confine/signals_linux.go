//go:build amd64 || arm64

package confine

import (
	"os"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// signalFilter stands in for Landlock's scope for signals. The broker judges the calls
// that name their target in a register, and the others are refused.
func signalFilter() program {
	const fioasync, fiosetown = 0x5452, 0x8901
	return slices.Concat(
		among([]uint32{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO}, notify()),
		is(unix.SYS_PIDFD_SEND_SIGNAL, refuse(unix.ENOSYS)), // callers fall back to kill
		is(unix.SYS_FCNTL, argument(1),
			is(unix.F_SETOWN, notify()),
			is(unix.F_SETOWN_EX, refuse(unix.EPERM)),
			// On a terminal, O_ASYNC signals whichever group is in the foreground.
			is(unix.F_SETFL, argument(2), when(bpf.JumpBitsSet, unix.O_ASYNC, refuse(unix.EPERM)), allow()),
			allow()),
		is(unix.SYS_IOCTL, argument(1), among([]uint32{fioasync, fiosetown, unix.SIOCSPGRP}, refuse(unix.EPERM)), allow()),
	)
}

// judgeSignal allows a target, as kill reads one, that lies in the sandbox. Each command
// begins a session, so a group with one member inside has none outside.
func judgeSignal(target int) response {
	switch {
	case target == 0, target > 0 && isDescendant(target), target < -1 && groupIsInside(-target):
		return proceed
	case unix.Kill(target, 0) == unix.ESRCH:
		return result(unix.ESRCH)
	}
	return result(unix.EPERM)
}

// priorityFilter has the broker judge whose scheduling a command changes, as it does signals.
func priorityFilter() program {
	return among([]uint32{
		unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET,
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR,
	}, notify())
}

func judgePriority(kind, target int) response {
	switch kind {
	case unix.PRIO_PROCESS:
		return judgeSignal(target)
	case unix.PRIO_PGRP:
		return judgeSignal(-target)
	}
	return result(unix.EPERM)
}

// isDescendant is false for the helper itself, and for its threads.
func isDescendant(pid int) bool {
	helper := os.Getpid()
	for ancestor := pid; ancestor > 0; {
		parent := statOf(ancestor).parent
		switch {
		case parent == helper:
			return true
		case parent == 0 && ancestor != pid && unix.Kill(ancestor, 0) == unix.ESRCH:
			ancestor = pid // it ended meanwhile, so its children have a new parent
		default:
			ancestor = parent
		}
	}
	return false
}

func groupIsInside(group int) bool {
	if isDescendant(group) { // its leader, or once was
		return true
	}
	return slices.ContainsFunc(descendants(), func(pid int) bool {
		own, err := unix.Getpgid(pid)
		return err == nil && own == group
	})
}

func descendants() []int { return newFamily().tree(os.Getpid())[1:] }
