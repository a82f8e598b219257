//go:build linux

package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/mockllm"
)

// BenchmarkCluster gives the figures of docs/cluster.md. An operation is a session of
// one turn, and all of them are live at once, so run it with -benchtime 500x.
func BenchmarkCluster(b *testing.B) {
	for _, w := range []struct {
		name, tool, args string
		rounds           int
	}{
		{"answer", "", "", 0},
		{"10 reads", "read", `{"path": "text", "offset": %d}`, 10},
		{"10 commands", "shell", `{"command": "tail -n +%d text"}`, 10},
		{"approval", "write", `{"path": "approved", "content": "%d"}`, 1},
	} {
		b.Run(w.name, func(b *testing.B) {
			if b.N == 1 {
				return // the trial run
			}
			var live atomic.Int64
			g := make(chan struct{})
			s, model := newSite(b), mockllm.New(b)
			model.Respond = func(r *mockllm.Request) mockllm.Reply {
				if round := len(r.Messages) / 2; round < w.rounds {
					return mockllm.Reply{Calls: []mockllm.Call{{Name: w.tool, Args: fmt.Sprintf(w.args, round+1)}}}
				}
				live.Add(1)
				select {
				case <-g:
				case <-b.Context().Done():
				}
				return mockllm.Reply{Text: "done"}
			}
			s.useModel(model)
			s.check(os.WriteFile(s.workspace+"/text", []byte(strings.Repeat("A line of some forty bytes, to be read.\n", 55)), 0o644))
			s.env = append(s.env, "BELAY_TOKEN="+siteToken, "BELAY_ASK_TOOL=write")
			server, worker := s.start(nil, "serve", "--addr=127.0.0.1:0", "--max-rate=1000000"), s.start(nil, "worker", fmt.Sprint("--max-runs=", b.N))
			url := server.find(`Listening on (\S+)\n`, 1)[0]
			worker.find(`(Worker)`, 1)
			parts := map[string]int{"server": server.PID, "worker": worker.PID, "postgres": s.database.PID, "temporal": s.temporal.PID}
			before := map[string]float64{}
			for name, pid := range parts {
				before[name] = cpuMillis(pid)
			}
			idle, size := memoryKB(worker.PID), s.number(`SELECT pg_database_size(current_database())`)

			for i := range b.N {
				s.post(url, sessionName(i))
			}
			if w.name == "approval" {
				for i := range b.N {
					call := s.outcome(url, sessionName(i)).Waiting[0]
					s.request("POST", url+"/v1/sessions/"+sessionName(i)+"/approvals", fmt.Sprintf(`{"call_id": %q, "digest": %q, "approved": true}`, call.CallID, call.Digest)).Close()
				}
			}
			s.eventually("all sessions are live", func() bool { return live.Load() >= int64(b.N) })
			each := func(total float64, unit string) { b.ReportMetric(total/float64(b.N), unit+"/op") }
			b.ReportMetric(idle/1024, "worker-idle-MB")
			each(memoryKB(worker.PID)-idle, "worker-KB")
			b.ReportMetric(s.number(`SELECT count(*) - 2 FROM pg_stat_activity WHERE backend_type = 'client backend'`), "connections") // less the test's own
			close(g)

			s.eventually("all sessions have succeeded", func() bool {
				list, err := s.store.List(b.Context(), belay.Filter{Status: belay.RunSuccess})
				return err == nil && len(list) == b.N
			})
			for i := range b.N {
				s.check(s.temporal.Client.GetWorkflow(b.Context(), "belay.default//"+sessionName(i), "").Get(b.Context(), nil))
			}
			for name, pid := range parts {
				each(cpuMillis(pid)-before[name], name+"-cpu-ms")
			}
			each((s.number(`SELECT pg_database_size(current_database())`)-size)/1024, "stored-KB")
			var events, actions float64
			for i := range b.N {
				for _, e := range s.temporal.History(b, "belay.default//"+sessionName(i)) {
					if events++; e.GetWorkflowExecutionSignaledEventAttributes() != nil || e.GetWorkflowExecutionStartedEventAttributes() != nil ||
						e.GetActivityTaskScheduledEventAttributes() != nil || e.GetTimerStartedEventAttributes() != nil {
						actions++
					}
				}
			}
			each(events, "temporal-events")
			each(actions, "temporal-actions")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (s *site) number(query string) (n float64) {
	conn, err := pgx.Connect(s.Context(), s.database.URL)
	s.check(err)
	defer conn.Close(s.Context())
	s.check(conn.QueryRow(s.Context(), query).Scan(&n))
	return n
}

// cpuMillis is the user and system time of a process and all its descendants, living or reaped.
func cpuMillis(pid int) (total float64) {
	for _, pid := range append(descendants(pid), pid) {
		if stat := procStat(pid); len(stat) > 14 {
			for _, field := range stat[11:15] {
				ticks, _ := strconv.ParseFloat(field, 64)
				total += 10 * ticks
			}
		}
	}
	return total
}

// memoryKB is the proportional set size of a process and its descendants.
func memoryKB(pid int) (total float64) {
	for _, pid := range append(descendants(pid), pid) {
		data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		if match := regexp.MustCompile(`Pss: +(\d+)`).FindSubmatch(data); match != nil {
			size, _ := strconv.ParseFloat(string(match[1]), 64)
			total += size
		}
	}
	return total
}
