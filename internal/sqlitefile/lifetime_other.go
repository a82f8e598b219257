//go:build !linux

package sqlitefile

func isInMemory(string) bool { return false }
