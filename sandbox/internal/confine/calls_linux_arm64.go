package confine

import "golang.org/x/sys/unix"

// openCalls take their flags in a register.
var openCalls = []flagged{{unix.SYS_OPENAT, 2}}

func olderFileCalls() []fileCall { return nil }
