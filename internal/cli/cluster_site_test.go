//go:build linux

package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/api/history/v1"

	"github.com/belay/belay"
	"github.com/belay/belay/cluster"
	"github.com/belay/belay/host"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/devserver"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/internal/testing/pgtest"
	"github.com/belay/belay/internal/testing/temporaltest"
)

// A site is where a cluster's processes run.
type site struct {
	testing.TB
	workspace string
	env       []string

	database *pgtest.Server
	temporal *temporaltest.Server
	store    belay.Store
}

func newEmptySite(t testing.TB) *site {
	return &site{TB: t, workspace: t.TempDir(), env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "BELAY_HOME=" + t.TempDir()}}
}

// newSite starts PostgreSQL and Temporal.
func newSite(t testing.TB) *site {
	s := newEmptySite(t)
	s.database, s.temporal = pgtest.Start(t), temporaltest.Start(t)
	s.env = append(s.env, "BELAY_STORE="+s.database.URL, "BELAY_TEMPORAL="+s.temporal.Address)
	<-s.start(nil, "migrate").Done
	store, err := openStore(t.Context(), config.Home{Postgres: s.database.URL})
	s.check(err)
	t.Cleanup(func() { store.Close() })
	s.store = store
	return s
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) eventually(what string, happened func() bool) {
	s.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !happened(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("never happened: %s", what)
		}
	}
}

func (s *site) useModel(model *mockllm.Server) {
	s.env = append(s.env, "BELAY_MODEL="+mockllm.Chat.Model(), "BELAY_BASE_URL="+mockllm.Chat.BaseURL(model.Start()))
}

// newHost returns what a server has at its heart, sweeper included.
func (s *site) newHost() *host.Host {
	agent, err := belay.New(belay.Config{Model: idleModel{}, Store: s.store})
	s.check(err)
	scheduler := &cluster.Scheduler{Client: s.temporal.Client, Store: s.store}
	h, err := host.New(host.Config{Agent: agent, Schedule: scheduler.Schedule})
	s.check(err)
	var sweeper sync.WaitGroup
	sweeper.Go(func() { h.Recover(s.Context()) })
	s.Cleanup(sweeper.Wait)
	return h
}

// An idleModel belongs to a server, which must leave all runs to the workers.
type idleModel struct{}

func (idleModel) Info() belay.ModelInfo { return belay.ModelInfo{Name: mockllm.Chat.Model()} }

func (idleModel) Generate(context.Context, *belay.Request, func(belay.Delta)) (*belay.Reply, error) {
	panic("a server has called the model")
}

func (s *site) log(session string) (events []belay.Event) {
	agent, err := belay.New(belay.Config{Store: s.store})
	s.check(err)
	for e, err := range agent.Session(session).Events(s.Context(), 0) {
		s.check(err)
		events = append(events, e)
	}
	return events
}

// timedOut reports whether an activity did, in the latest run of the session's workflow.
func (s *site) timedOut(session string) bool {
	return slices.ContainsFunc(s.temporal.History(s, "belay.default//"+session), func(e *history.HistoryEvent) bool {
		return e.GetActivityTaskTimedOutEventAttributes() != nil
	})
}

// A member is a belay process.
type member struct {
	*devserver.Process
	site    *site
	cmd     *exec.Cmd
	logFile string
}

func (s *site) start(env []string, args ...string) *member {
	m := &member{site: s, cmd: exec.Command(binary, args...), logFile: filepath.Join(s.TempDir(), "output")}
	output, err := os.Create(m.logFile)
	s.check(err)
	defer output.Close()
	m.cmd.Dir, m.cmd.Env, m.cmd.Stdout, m.cmd.Stderr = s.workspace, slices.Concat(s.env, env), output, output
	m.Process, err = devserver.Start(m.cmd)
	s.check(err)
	s.Cleanup(func() {
		m.Stop(syscall.SIGKILL)
		if s.Failed() {
			s.Logf("belay %s:\n%.3000s", args, m.output())
		}
	})
	return m
}

func (m *member) output() string {
	data, _ := os.ReadFile(m.logFile)
	return string(data)
}

// quit sends SIGTERM, which must end it well.
func (m *member) quit() {
	m.site.Helper()
	m.Stop(syscall.SIGTERM)
	if !m.cmd.ProcessState.Success() {
		m.site.Errorf("belay %s: %v", m.cmd.Args[1], m.cmd.ProcessState)
	}
}

// procStat returns the fields of a process's stat that follow its name, if it exists.
func procStat(pid int) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(data[strings.LastIndexByte(string(data), ')')+1:]))
}

// descendants returns the ids of a process's children, and of theirs.
func descendants(pid int) (all []int) {
	files, _ := filepath.Glob("/proc/[0-9]*")
	children := map[string][]int{}
	for _, file := range files {
		var child int
		_, _ = fmt.Sscanf(file, "/proc/%d", &child)
		if stat := procStat(child); len(stat) > 1 {
			children[stat[1]] = append(children[stat[1]], child)
		}
	}
	all = children[fmt.Sprint(pid)]
	for i := 0; i < len(all); i++ {
		all = append(all, children[fmt.Sprint(all[i])]...)
	}
	return all
}
