//go:build unix && !linux

package devserver

import "syscall"

func endWithParent(*syscall.SysProcAttr) {}
