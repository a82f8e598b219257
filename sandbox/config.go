package sandbox

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/sandbox/internal/confine"
)

// A Tier is a means of confinement.
type Tier string

const (
	// Auto is the strongest tier that really starts on this machine. It is never LandlockOnly or Off.
	Auto Tier = ""
	// Namespaces gives commands their own files, processes and network on Linux.
	Namespaces Tier = "namespaces"
	// Landlock serves where Linux refuses namespaces, as in Docker and stock Ubuntu.
	Landlock Tier = "landlock"
	// LandlockOnly is Landlock without its supervisor, for where that cannot run. It has no
	// network, and keeps nothing read-only inside a writable folder, not even git's hooks.
	LandlockOnly Tier = "landlock-only"
	// Seatbelt is the sandbox of macOS.
	Seatbelt Tier = "seatbelt"
	// Off confines nothing. The environment still applies, and on Linux the limits and lifetimes.
	Off Tier = "off"
)

// ParseTier reads the name of a tier, or "auto".
func ParseTier(name string) (Tier, error) {
	switch tier := Tier(strings.ToLower(strings.TrimSpace(name))); tier {
	case "auto":
		return Auto, nil
	case Auto, Namespaces, Landlock, LandlockOnly, Seatbelt, Off:
		return tier, nil
	}
	return Auto, fmt.Errorf("unknown sandbox tier %q: use auto, namespaces, landlock, landlock-only, seatbelt or off", name)
}

// Config says what commands may do beyond reading the system and the toolchains
// on PATH. Where paths nest, the innermost decides, except that Read takes nothing
// away: ReadOnly does. A relative path starts at the workspace, and "~/" at the
// user's home.
//
// The zero Config confines commands to the current folder.
type Config struct {
	// Tier is [Auto] by default.
	Tier Tier
	// Workspace is writable, and is where commands start. The default is the current folder.
	Workspace string
	// Read and Write are more paths to open. They must exist.
	Read, Write []string
	// ReadOnly paths are kept so inside writable ones, except by LandlockOnly. Git's
	// hooks and config, and the workspace's belay.toml and .belay, always are.
	ReadOnly []string
	// Protect lists globs, such as "*_test.go" or "tests/**", of more paths to keep read-only.
	// One without a slash matches in any folder. They are matched by [New], and a match that
	// a command adds beside one is renamed. A tier that cannot honour them refuses to start; Off ignores them.
	Protect []string
	// Hide paths cannot be read, even inside the workspace. A tier that cannot
	// honour one refuses to start; Off ignores them.
	Hide []string
	// Net lists what may be reached, as HOST[:PORT]. HOST is a name, "*.name" or an
	// address. Off reaches all.
	Net []string
	// Env adds to the environment: NAME passes the host's value, NAME=VALUE sets one.
	Env []string
	// Cache is a folder, made if missing, for this workspace's build caches. Commands
	// write to it, so share it only between workspaces that trust each other.
	// Without one, the caches last as long as the Sandbox.
	Cache string
	// Guest is for commands that are run for someone other than the user. They get
	// neither the user's git identity and settings nor their downloaded Go modules.
	// In the Landlock tiers the names in hidden folders are then hidden too, at the
	// price that the folders above those cannot be listed.
	Guest  bool
	Limits Limits

	wording
}

// Limits bound each command. Zero selects the default, and a negative value no limit.
type Limits struct {
	// CPUTime is for all of a command's processes together. The default is an hour.
	CPUTime time.Duration
	// Memory is the bytes that they hold, not the address space that they reserve.
	// The default is half of the machine's memory.
	Memory int64
	// FileSize is the size in bytes to which a file may grow. The default is 16 GiB.
	FileSize int64
	// OpenFiles is for each process. The default is 8192.
	OpenFiles int
	// Processes counts threads too. The default is 4096.
	Processes int
}

// resolve fills in the defaults.
func (l Limits) resolve() confine.Limits {
	choose := func(value, standard int64) int64 { return max(0, cmp.Or(value, standard)) }
	return confine.Limits{
		CPUTime:   time.Duration(choose(int64(l.CPUTime), int64(time.Hour))),
		Memory:    choose(l.Memory, machineMemory()/2),
		FileSize:  choose(l.FileSize, 16<<30),
		OpenFiles: choose(int64(l.OpenFiles), 8192),
		Processes: choose(int64(l.Processes), 4096),
	}
}
