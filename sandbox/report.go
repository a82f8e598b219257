package sandbox

import (
	"runtime"

	"github.com/belay/belay/sandbox/internal/confine"
)

// A Report says how a started sandbox confines.
type Report struct {
	// Tier is the tier that was applied.
	Tier Tier `json:"tier"`
	// LandlockABI is the version of Landlock in force, or zero.
	LandlockABI int `json:"landlock_abi,omitempty"`
	// Net lists the hosts that are allowed.
	Net []string `json:"net,omitempty"`
	// Skipped says why Auto passed over a stronger tier, and the remedy.
	Skipped string `json:"skipped,omitempty"`
	// Gaps are what the tier cannot hold, or cannot offer, on this machine: a sentence each.
	Gaps []string `json:"gaps,omitempty"`
}

func (s *Sandbox) report(in *instance) Report {
	abi := in.helper.ABI
	r := Report{Tier: in.tier, LandlockABI: abi, Skipped: in.skipped}
	for _, host := range s.hosts {
		r.Net = append(r.Net, host.String())
	}
	gap := func(applies bool, text string) {
		if applies {
			r.Gaps = append(r.Gaps, text)
		}
	}
	switch in.tier {
	case Off:
		gap(true, "Nothing is confined: commands can read, write and reach all that you can.")
	case Namespaces:
		gap(abi < confine.ABIUnixSockets, "Commands can connect to Unix sockets that lie in readable folders.")
		gap(abi < confine.ABIScopes, "Commands can signal each other and the sandbox's helper, though nothing outside.")
		gap(abi == 0, "Without Landlock, a file given as a standard stream can be opened again for writing.")
		gap(abi == confine.ABIRefer, "A file given as a standard stream can be emptied.")
	case Landlock:
		gap(true, "Whether a path exists, and its size and times, can be seen, as can the machine's network addresses.")
		gap(confine.HidesInWritable(in.rules), "A hidden program that lies in a writable folder can be run.")
		gap(true, "There is no UDP. The sandbox's TCP servers and its proxy listen on the host's loopback, where other programs can connect to them.")
		gap(true, "There is no System V IPC, and /tmp is closed: programs must honour TMPDIR.")
		gap(abi < confine.ABIUnixSockets, "There are no Unix datagram sockets.")
	case LandlockOnly:
		gap(true, "Git's hooks and config, belay.toml, .belay and other read-only paths inside writable ones can be changed.")
		gap(true, "The modes, times and extended attributes of your files outside the workspace can be changed, as can the priorities of your processes.")
		gap(true, "The names and command lines of your processes, and whether a path exists, can be seen.")
		gap(true, "/dev/shm is shared with the host.")
		gap(true, "There is no network at all: no server on the loopback, and no host can be allowed.")
		gap(true, "There are no pseudo-terminals and no System V IPC, and /tmp is closed: programs must honour TMPDIR.")
		gap(abi < confine.ABIUnixSockets, "There are no Unix sockets, so Python's multiprocessing.Manager fails.")
		gap(abi < confine.ABIScopes, "Commands can signal your processes, and outlive their end by killing the sandbox's helper.")
		gap(abi < confine.ABIRefer, "Files cannot be renamed or linked from one folder to another.")
	case Seatbelt:
		gap(true, "The Seatbelt tier has never been run by Belay's tests.")
		gap(true, "There is no server on the loopback, and whether a path exists can be seen.")
	}
	gap(runtime.GOOS == "windows", "No limit is enforced.")
	gap(runtime.GOOS != "windows" && (runtime.GOOS != "linux" || runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64"),
		"A process that leaves its process group outlives its command, and memory and processes are not limited.")
	gap(in.tier != Off && s.paths.home != "" && confine.AccessTo(in.rules, s.paths.home) != confine.Hide,
		"Your home folder, with any keys in it, lies in the workspace or an allowed path.")
	return r
}
