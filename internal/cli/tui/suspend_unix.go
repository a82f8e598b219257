//go:build unix

package tui

import "golang.org/x/sys/unix"

// canSuspend reports whether a shell has made this a job. The kernel does not stop
// a session's own group, and the chat would wait for ever to be continued.
func canSuspend() bool {
	session, err := unix.Getsid(0)
	group, _ := unix.Getpgid(0)
	return err == nil && session != group
}
