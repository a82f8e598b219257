// Belay runs a language model's tool-calling work in a folder: confined by the
// kernel, recorded as typed facts, and able to go on after any crash.
// Run "belay help" for its commands.
package main

import (
	"os"

	_ "golang.org/x/image/webp" // so that a large WebP attachment can be shrunk

	"github.com/belay/belay/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
