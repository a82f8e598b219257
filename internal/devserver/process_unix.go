//go:build unix

package devserver

import (
	"os"
	"os/exec"
	"syscall"
)

func setApart(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	endWithParent(cmd.SysProcAttr)
}

// dropRoot runs cmd as the user nobody, who also gets its folder, if this process is root:
// PostgreSQL refuses to run as root.
func dropRoot(cmd *exec.Cmd) error {
	const nobody = 65534
	if os.Getuid() != 0 {
		return nil
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return os.Chown(cmd.Dir, nobody, nobody)
}
