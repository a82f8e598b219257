package config

import (
	"runtime"
	"strings"
)

// Env is an environment, as NAME=VALUE pairs.
type Env []string

// Get returns a variable's value, or "" if it is not set.
func (e Env) Get(name string) string {
	for _, pair := range e {
		have, value, _ := strings.Cut(pair, "=")
		if have == name || runtime.GOOS == "windows" && strings.EqualFold(have, name) {
			return value
		}
	}
	return ""
}
