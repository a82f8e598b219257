//go:build linux

package sandbox_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/belay/belay/sandbox"
)

func Example() {
	box, err := sandbox.New(sandbox.Config{Workspace: "."})
	if err != nil {
		log.Fatal(err)
	}
	defer box.Close()

	process, err := box.Run(context.Background(), sandbox.Command{
		Args:   []string{"sh", "-c", "touch ../outside || echo refused"},
		Stdout: os.Stdout,
	})
	if err != nil {
		log.Print(err) // it could not be confined, or could not start
		return
	}
	fmt.Println(*process.ExitCode)
	// Output:
	// refused
	// 0
}
