package sqlitefile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A lifetime says what a folder's files outlast.
type lifetime int

const (
	untilPowerLoss lifetime = iota
	untilCleared            // many systems empty /tmp as they start
	lasting
)

func lifetimeOf(folder string) lifetime {
	if target, err := filepath.EvalSymlinks(folder); err == nil {
		folder = target
	}
	switch {
	case isInMemory(folder):
		return untilPowerLoss
	case strings.HasPrefix(strings.TrimPrefix(folder, "/private")+"/", "/tmp/"):
		return untilCleared
	}
	return lasting
}

// ScratchFolders returns the folders that may be on another disk, the most lasting first.
func ScratchFolders() []string {
	folders := slices.DeleteFunc([]string{os.TempDir(), "/var/tmp", "/dev/shm"}, func(folder string) bool {
		_, err := os.Stat(folder)
		return err != nil
	})
	slices.SortStableFunc(folders, func(a, b string) int { return int(lifetimeOf(b) - lifetimeOf(a)) })
	return folders
}

// LastingFolders returns those of [ScratchFolders] that outlast whatever the file at path does.
func LastingFolders(path string) []string {
	needed := lifetimeOf(filepath.Dir(path))
	return slices.DeleteFunc(ScratchFolders(), func(folder string) bool { return lifetimeOf(folder) < needed })
}
