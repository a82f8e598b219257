// Package confine starts processes under the kernel's confinement.
//
// The host runs its own binary again, once for each sandbox, and this package's
// init turns that copy into the helper. The helper builds the sandbox, forks each
// command, kills what a command leaves behind, and cleans up when the host's end of
// their socket closes, however that comes about. Every package that is initialised
// before this one delays the helper, so it imports few: not net, encoding/json or path/filepath.
package confine

import "time"

// The tiers, by the names that users know.
const (
	Namespaces   = "namespaces"
	Landlock     = "landlock"
	LandlockOnly = "landlock-only"
	Seatbelt     = "seatbelt"
	Off          = "off"
)

// Access is what a [Rule] does. Of two rules for one path, the greater decides.
type Access int

const (
	// Read opens a path to reading and executing.
	Read Access = iota
	// Write opens a path to everything but making devices.
	Write
	// Pin keeps a writable folder from being renamed, with the guarded paths in it.
	Pin
	// ReadOnly takes writing away inside a writable path.
	ReadOnly
	// Hide takes everything away.
	Hide
)

// Grants reports whether the access opens a path. The others guard one.
func (a Access) Grants() bool { return a <= Write }

// A Rule covers a path and all below it. Only the last element of the path may be
// a symbolic link, and only in a guard. A guarded path need not exist.
type Rule struct {
	Path   string
	Access Access
}

// A Link is a symbolic link on the way to a granted path.
type Link struct{ Path, Target string }

// Limits bound each command. Zero is no limit.
type Limits struct {
	CPUTime                                time.Duration
	Memory, FileSize, OpenFiles, Processes int64
}

// The limits, by the names that a process's facts give them.
const (
	LimitCPUTime   = "cpu_time"
	LimitMemory    = "memory"
	LimitFileSize  = "file_size"
	LimitOpenFiles = "open_files"
	LimitProcesses = "processes"
)

// A Spec describes a sandbox.
type Spec struct {
	Tier string
	// Scratch is removed when the sandbox ends. Its "tmp" becomes /tmp in namespaces.
	Scratch string
	// Rules are sorted, with each path after those that hold it.
	Rules []Rule
	Links []Link
	// Unlisted are hidden paths whose names Landlock must hide too.
	Unlisted []string
	// Evict names files that no command may leave behind.
	Evict []string
	// UID and GID are the host's, which a helper in namespaces cannot find out.
	UID, GID int
	// OverrideOwner lets root go on writing to files that belong to another user.
	OverrideOwner bool
	Limits        Limits
	// WithholdABI is how many of the kernel's newest Landlock versions to leave
	// unused, so that tests can stand in for older kernels.
	WithholdABI int
	// WithholdBroker lets tests stand in for a machine on which the broker cannot start.
	WithholdBroker bool
}

// A Request is a command. Dir is absolute.
type Request struct {
	Args, Env []string
	Dir       string
}

// An Exit is how a command ended.
type Exit struct {
	// Code is minus the signal's number after a signal.
	Code   int
	Signal string
	// Killed reports that the helper ended the command.
	Killed bool
	// Orphans reports that it left processes running, which the helper killed.
	Orphans bool
	// Limit is the limit that the command was measured to have reached.
	Limit string
	// Written is how many bytes it wrote to disk, as far as the kernel counted.
	Written int64
}

// The Landlock versions that added something which the sandbox uses.
const (
	ABIRefer       = 2
	ABITruncate    = 3
	ABITCP         = 4
	ABIDeviceIoctl = 5
	ABIScopes      = 6
	ABIUnixSockets = 9
)
