// Package work is the job that every contender does, so that they differ only
// in the runtime that does it.
package work

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
)

// The parts of a request.
const (
	Model        = "bench"
	Instructions = "You are a careful assistant. Use the tools."
	Prompt       = "Read the files, and say what is in them."
	// MaxRounds is above every workload's, so that no contender stops early.
	MaxRounds = 10_000
	// ContextWindow holds every workload's history, which Belay would otherwise summarise.
	ContextWindow = 10_000_000
	// Marker ends each result, which lets the mock count whole ones.
	Marker = "END_OF_FILE"
	// Delta is one piece of an answer.
	Delta = "word "
)

// Tools are the ten that are offered. The mock calls the first.
var Tools = []string{"read", "tool_1", "tool_2", "tool_3", "tool_4", "tool_5", "tool_6", "tool_7", "tool_8", "tool_9"}

// Description and Schema are each tool's.
const (
	Description = "Read a file of the workspace, and return its text."
	Schema      = `{"type":"object","properties":{"path":{"type":"string"}},"required":["path"],"additionalProperties":false}`
)

// Args are a call's arguments.
type Args struct {
	Path string `json:"path"`
}

var text = strings.Repeat("\tif err := check(\"a line of source code\"); err != nil { // ok\n", 32)

// Read is the tool: it returns about 2 KB, with some characters to escape.
func Read(path string) string { return path + "\n" + text + Marker }

// URL is the mock's, ending in /v1.
var URL = flag.String("url", "", "the mock's base URL")

var (
	sessions = flag.Int("sessions", 1, "sessions to run at once")
	deltas   = flag.Int("deltas", 1, "pieces in the answer")
)

// A Session runs one conversation, calls seen for each piece of the answer as it
// streams, and returns the whole.
type Session func(ctx context.Context, id int, seen func(string)) (string, error)

// Main runs the sessions of the runtime that setUp makes, checks their answers,
// and prints the bytes that the process allocated and held at its peak.
func Main(setUp func() (Session, error)) {
	flag.Parse()
	session, err := setUp()
	if err != nil {
		log.Fatal(err)
	}
	defer profile()()
	var wg sync.WaitGroup
	for id := range *sessions {
		wg.Go(func() {
			streamed, want := 0, *deltas*len(Delta)
			answer, err := session(context.Background(), id, func(piece string) { streamed += len(piece) })
			// Some runtimes trim the answer, or stream a call's arguments as if they were text.
			if err != nil || len(answer) < want-1 || streamed < want {
				log.Fatalf("session %d streamed %d bytes and answered with %d, of %d: %v", id, streamed, len(answer), want, err)
			}
		})
	}
	wg.Wait()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	fmt.Println(stats.TotalAlloc, peakMemory())
}

// peakMemory is read here, since what wait4 reports includes the parent's before the exec.
func peakMemory() (bytes int) {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}

// profile writes a CPU profile to the folder BENCH_PROFILES, if that is set.
func profile() (stop func()) {
	dir := os.Getenv("BENCH_PROFILES")
	if dir == "" {
		return func() {}
	}
	f, err := os.Create(filepath.Join(dir, filepath.Base(os.Args[0])+".prof"))
	if err == nil {
		err = pprof.StartCPUProfile(f)
	}
	if err != nil {
		log.Fatal(err)
	}
	return pprof.StopCPUProfile
}
