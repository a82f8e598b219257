package confine

import (
	"strconv"
	"strings"
)

const seatbeltBase = `(version 1)
(deny default)
(allow process-exec process-fork)
; Not all of sysctl or process-info: they show other processes' environments.
(deny process-info*)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os") (sysctl-name-prefix "kern.max")
  (sysctl-name "kern.version" "kern.hostname" "kern.argmax" "kern.ngroups" "kern.usrstack64" "kern.secure_kernel"
    "kern.boottime" "kern.ipc.somaxconn" "vm.loadavg" "sysctl.proc_cputype" "sysctl.proc_translated"))
(allow ipc-posix-sem ipc-posix-shm)
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom")
  (literal "/dev/dtracehelper") (subpath "/dev/fd"))
; The extension marks the terminals that were made inside, so the user's own stay closed.
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx")
  (require-all (extension "com.apple.sandbox.pty") (regex #"^/dev/ttys[0-9]+$")))
(allow system-socket (socket-domain AF_UNIX))
`

// seatbeltTrial is a script that needs what every command does: a pipe, programs, devices
// and the writable folder $1. It also fails if it can write to $2.
const seatbeltTrial = `f=$(/usr/bin/mktemp "$1/trial.XXXXXX") && echo ok | /bin/cat >"$f" && /bin/rm "$f" >/dev/null || exit 10
[ -z "$2" ] || ! (: >"$2/trial") 2>/dev/null || exit 11`

// trialFailure explains an exit code of seatbeltTrial.
func trialFailure(code int) string {
	switch code {
	case 10:
		return "under the profile a shell cannot run programs or write temporary files"
	case 11:
		return "the profile did not stop a write outside the allowed paths"
	}
	return "it refused the profile (exit code " + strconv.Itoa(code) + "), as it does inside another sandbox"
}

// trialArgs returns the command that tries the profile for a spec.
func trialArgs(spec *Spec) []string {
	closed := spec.Scratch
	if access := AccessTo(spec.Rules, closed); access == Write || access == Pin {
		closed = ""
	}
	return []string{"/bin/sh", "-c", seatbeltTrial, "sh", spec.Scratch + "/own", closed}
}

// SeatbeltArgs returns the options of sandbox-exec for the rules and the loopback ports
// that may be reached. The last rule that matches decides, as the innermost does elsewhere.
// Paths travel as parameters, so that no file's name is ever read as part of the profile.
func SeatbeltArgs(rules []Rule, ports []int) []string {
	var profile strings.Builder
	var args []string
	profile.WriteString(seatbeltBase)
	for i, r := range rules {
		name := "P" + strconv.Itoa(i)
		args = append(args, "-D", name+"="+r.Path)
		profile.WriteString(strings.ReplaceAll([...]string{
			Read: "(allow file-read* file-map-executable (subpath @))\n",
			Write: "(allow file-read* file-map-executable file-write* (subpath @))\n" +
				"(allow network-bind network-inbound network-outbound (subpath @))\n",
			Pin:      "(deny file-write-unlink (literal @))\n",
			ReadOnly: "(deny file-write* (subpath @))\n",
			Hide:     "(deny file-read-data file-read-xattr file-write* network-outbound (subpath @))\n",
		}[r.Access], "@", `(param "`+name+`")`))
		// A rule that names an operation outranks one that covers it with a wildcard.
		if r.Access.Grants() {
			profile.WriteString(`(allow file-read-data file-read-xattr (subpath (param "` + name + `")))` + "\n")
		}
	}
	for _, port := range ports {
		profile.WriteString(`(allow network-outbound (remote tcp "localhost:` + strconv.Itoa(port) + `"))` + "\n")
	}
	if len(ports) > 0 {
		profile.WriteString(`(allow mach-lookup (global-name "com.apple.trustd.agent"))` + "\n") // verifies certificates
	}
	return append(args, "-p", profile.String())
}
