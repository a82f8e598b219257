// Bench measures Belay beside its Go peers, and prints the tables of
// docs/performance.md. Run it in this folder, on Linux:
//
//	go run .
package main

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

var (
	runs     = flag.Int("runs", 7, "runs of each contender on each workload")
	only     = flag.String("only", "", "a regexp that selects workloads: long, stream, many, cold, growth, size")
	withPeer = flag.Bool("peers", true, "measure the peers too")
)

type harness struct {
	dir     string
	targets [][]string
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := measure(); err != nil {
		log.Fatal(err)
	}
}

func measure() error {
	selected, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	// The temporary folder may be in memory, where a sync costs nothing.
	dir, err := os.MkdirTemp(".", ".run-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	h := &harness{}
	if h.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if !*withPeer {
		peers = nil
	}
	for _, c := range append([]*contender{floor, inMemory, onSQLite, command, hello}, peers...) {
		if err := c.build(h.dir); err != nil {
			return fmt.Errorf("building %s: %w", c.name, err)
		}
	}
	for _, w := range []struct {
		name string
		run  func() error
	}{{"long", h.long}, {"stream", h.stream}, {"many", h.many}, {"cold", h.cold}, {"growth", h.growth}, {"size", h.size}} {
		if selected.MatchString(w.name) {
			if err := w.run(); err != nil {
				return err
			}
		}
	}
	printTable("Targets", []string{"Measure", "Result", "At most", "Holds"}, h.targets)
	return nil
}

// A trial measures one thing once, in a fresh folder.
type trial func(dir string) (sample, error)

// interleave runs each trial n times, in a new order each time round, so that a
// change in the machine's load affects all alike.
func (h *harness) interleave(n int, trials ...trial) ([]series, error) {
	all := make([]series, len(trials))
	for range n {
		for _, i := range rand.Perm(len(trials)) {
			dir, err := os.MkdirTemp(h.dir, "")
			if err != nil {
				return nil, err
			}
			s, err := trials[i](dir)
			os.RemoveAll(dir)
			if err != nil {
				return nil, err
			}
			all[i] = append(all[i], s)
		}
	}
	return all, nil
}

// compare prints the table of one load, for ours and the peers.
func (h *harness) compare(title string, l load, n int, ours ...*contender) (results, error) {
	contenders := slices.Concat(ours, peers)
	var trials []trial
	for _, c := range contenders {
		trials = append(trials, c.on(l))
	}
	all, err := h.interleave(n, trials...)
	if err != nil {
		return nil, err
	}
	by, rows := results{}, [][]string{}
	for i, c := range contenders {
		by[c] = all[i]
		rows = append(rows, []string{c.name, all[i].spread(cpu), all[i].spread(wall), all[i].spread(allocated), all[i].spread(peak)})
	}
	printTable(title, []string{"", "CPU, ms", "Time, ms", "Allocated, MB", "Peak memory, MB"}, rows)
	return by, nil
}

func (c *contender) on(l load) trial {
	return func(dir string) (sample, error) { return c.run(dir, l) }
}
