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
(allow system-socket (socket-domain AF_UNIX))
`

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
