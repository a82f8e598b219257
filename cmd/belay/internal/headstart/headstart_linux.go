package headstart

import (
	"os"
	"slices"
	"strings"

	"github.com/belay/belay/internal/confine"
)

// This is only a guess at what the command will want, since no setting is read yet.
func init() {
	if len(os.Args) < 2 || os.Args[1] != "run" && os.Args[1] != "exec" || os.Getenv("BELAY_SANDBOX") != "" {
		return
	}
	if !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "--sandbox") }) {
		confine.LaunchEarly()
	}
}
