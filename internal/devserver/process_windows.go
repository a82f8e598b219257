package devserver

import (
	"errors"
	"os/exec"
)

func setApart(*exec.Cmd) {}

func dropRoot(*exec.Cmd) error { return errors.New("a local cluster needs Linux or macOS: use WSL") }
