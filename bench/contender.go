package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/bench/work"
)

// A contender is a program under test.
type contender struct {
	name, pkg, tags string
	peer            bool
	binary          string
}

var (
	floor    = &contender{name: "floor", pkg: "./contenders/floor"}
	inMemory = &contender{name: "Belay, memory", pkg: "./contenders/belay"}
	onSQLite = &contender{name: "Belay, SQLite", pkg: "./contenders/belay", tags: "sqlite"}
	command  = &contender{name: "belay run", pkg: "../cmd/belay"}
	hello    = &contender{name: "hello", pkg: "./contenders/hello"}
	peers    = []*contender{
		{name: "openai-go loop", pkg: "./contenders/openai", peer: true},
		{name: "Fantasy", pkg: "./contenders/fantasy", peer: true},
		{name: "Eino", pkg: "./contenders/eino", peer: true},
		{name: "langchaingo", pkg: "./contenders/langchaingo", peer: true},
	}
)

func (c *contender) build(dir string) error {
	c.binary = filepath.Join(dir, strings.NewReplacer(" ", "-", ",", "").Replace(c.name))
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-tags="+c.tags, "-o", c.binary)
	cmd.Dir, cmd.Env, cmd.Stderr = c.pkg, append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return cmd.Run()
}

// A sample is the cost of one run. Memory is in MB, and time in ms.
type sample struct {
	cpu, wall, allocated, peak float64
	sent                       float64 // MB of requests
}

// run runs the contender in dir, where it keeps its state.
func (c *contender) run(dir string, l load, more ...string) (sample, error) {
	tools := len(work.Tools)
	if c == command {
		tools = 7 // its own
		if err := writeFiles(filepath.Join(dir, "workspace"), l.rounds); err != nil {
			return sample{}, err
		}
	}
	m, url, err := startMock(l, tools)
	if err != nil {
		return sample{}, err
	}
	args := []string{"-url", url, "-sessions", strconv.Itoa(l.sessions), "-deltas", strconv.Itoa(l.deltas)}
	if c == command {
		args = []string{
			"run", "--workspace", "workspace", "--model", "compat/bench", "--base-url", url,
			"--max-rounds", strconv.Itoa(work.MaxRounds), "--context-window", strconv.Itoa(work.ContextWindow), work.Prompt,
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.binary, append(args, more...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	cmd.Env = append(os.Environ(), "BELAY_HOME="+filepath.Join(dir, "home"))
	start := time.Now()
	err = cmd.Run()
	wall := time.Since(start)
	if err := cmp.Or(err, m.stop()); err != nil {
		return sample{}, fmt.Errorf("%s: %w\n%.2000s", c.name, err, &stderr)
	}
	s := sample{cpu: milliseconds(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()), wall: milliseconds(wall), sent: float64(m.bytes.Load()) / 1e6}
	if c != command {
		_, err = fmt.Sscan(stdout.String(), &s.allocated, &s.peak)
	}
	s.allocated, s.peak = s.allocated/1e6, s.peak/1e6
	return s, err
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// writeFiles gives belay run's own read tool what the other contenders' makes up.
func writeFiles(dir string, n int) error {
	err := os.MkdirAll(dir, 0o755)
	for i := 0; i < n && err == nil; i++ {
		name := fmt.Sprint("file", i)
		err = os.WriteFile(filepath.Join(dir, name), []byte(work.Read(name)), 0o644)
	}
	return err
}
