//go:build linux

package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay/internal/testing/mockllm"
)

// A workload is a turn of some rounds, each with one call, whose arguments have the round's number.
type workload struct {
	name, tool, args string
	rounds           int
}

// BenchmarkCluster gives the figures of docs/guide/cluster.md. An operation is a session of
// one turn with a client that streams it. All are live at once, so run it with -benchtime 300x.
func BenchmarkCluster(b *testing.B) {
	for _, w := range []workload{
		{"answer", "", "", 0},
		{"10 reads", "read", `{"path": "text", "offset": %d}`, 10},
		{"10 commands", "shell", `{"command": "tail -n +%d text"}`, 10},
		{"approval", "glob", `{"pattern": "%d"}`, 1},
	} {
		b.Run(w.name, func(b *testing.B) {
			if b.N > 1 { // and so no trial run
				w.measure(b)
			}
		})
	}
}

// model holds each turn's last call, and counts it in live, until answer is closed.
func (w workload) model(b *testing.B, live *atomic.Int64, answer <-chan struct{}) *mockllm.Server {
	model := mockllm.New(b)
	model.Respond = func(r *mockllm.Request) mockllm.Reply {
		if round := len(r.Messages) / 2; round < w.rounds {
			return mockllm.Reply{Calls: []mockllm.Call{{Name: w.tool, Args: fmt.Sprintf(w.args, round+1)}}}
		}
		live.Add(1)
		select {
		case <-answer:
		case <-b.Context().Done():
		}
		return mockllm.Reply{Text: "done"}
	}
	return model
}

func (w workload) measure(b *testing.B) {
	var live atomic.Int64
	s, answer := newSite(b), make(chan struct{})
	s.useModel(w.model(b, &live, answer))
	s.check(os.WriteFile(s.workspace+"/text", []byte(strings.Repeat("A line of some forty bytes, to be read.\n", 55)), 0o644))
	s.env = append(s.env, "BELAY_TOKEN="+siteToken, "BELAY_ASK_TOOL=glob")
	server, worker := s.start(nil, "serve", "--addr=127.0.0.1:0", "--max-rate=1000000"), s.start(nil, "worker", fmt.Sprint("--max-runs=", b.N))
	url := server.find(`Listening on (\S+)\n`, 1)[0]
	worker.find(`(Worker)`, 1)

	all := parts{"server": server.PID, "worker": worker.PID, "postgres": s.database.PID, "temporal": s.temporal.PID}
	each := func(total float64, unit string) { b.ReportMetric(total/float64(b.N), unit+"/op") }
	const size, wal = `SELECT pg_database_size(current_database())`, `SELECT pg_current_wal_lsn() - '0/0'`
	idle := all.cpuOverSpell()
	cpu, serverKB, workerKB, sizeBefore, walBefore := all.cpu(), memoryKB(server.PID), memoryKB(worker.PID), s.number(size), s.number(wal)

	for i := range b.N {
		s.post(url, sessionName(i))
		stream := s.request(http.MethodGet, url+"/v1/sessions/"+sessionName(i)+"/events", "")
		defer stream.Close()
		go func() { _, _ = io.Copy(io.Discard, stream) }()
	}
	for i := 0; w.name == "approval" && i < b.N; i++ {
		call := s.outcome(url, sessionName(i)).Waiting[0]
		s.request(http.MethodPost, url+"/v1/sessions/"+sessionName(i)+"/approvals", fmt.Sprintf(`{"call_id": %q, "digest": %q, "approved": true}`, call.CallID, call.Digest)).Close()
	}
	s.eventually("all sessions are live", func() bool { return live.Load() >= int64(b.N) })
	b.ReportMetric(serverKB/1024, "server-idle-MB")
	b.ReportMetric(workerKB/1024, "worker-idle-MB")
	each(memoryKB(server.PID)-serverKB, "server-KB")
	each(memoryKB(worker.PID)-workerKB, "worker-KB")
	b.ReportMetric(s.number(`SELECT count(*) - 2 FROM pg_stat_activity WHERE backend_type = 'client backend'`), "connections") // less the test's own
	held := all.cpuOverSpell()
	close(answer)

	for i := range b.N {
		s.check(s.temporal.Client.GetWorkflow(b.Context(), "belay.default//"+sessionName(i), "").Get(b.Context(), nil))
	}
	for name, now := range all.cpu() {
		each(now-cpu[name]-held[name], name+"-cpu-ms")
		each((held[name]-idle[name])/spell.Minutes(), name+"-cpu-ms-a-live-minute")
	}
	if n := s.number(`SELECT count(*) FROM belay.sessions WHERE status = 'success'`); int(n) != b.N {
		b.Fatalf("%v sessions have succeeded", n)
	}
	each(s.number(`SELECT count(*) FROM belay.events`), "rows")
	each((s.number(size)-sizeBefore)/1024, "stored-KB")
	each((s.number(wal)-walBefore)/1024, "wal-KB")
	events := 0
	for i := range b.N {
		events += len(s.temporal.History(b, "belay.default//"+sessionName(i)))
	}
	each(float64(events), "temporal-events")
	b.ReportMetric(0, "ns/op")
}

// parts has the process id of each part of a cluster.
type parts map[string]int

func (p parts) cpu() map[string]float64 {
	millis := map[string]float64{}
	for name, pid := range p {
		millis[name] = cpuMillis(pid)
	}
	return millis
}

// A spell has a whole number of heartbeats and sweeps.
const spell = 20 * time.Second

func (p parts) cpuOverSpell() map[string]float64 {
	before := p.cpu()
	time.Sleep(spell)
	millis := p.cpu()
	for name := range millis {
		millis[name] -= before[name]
	}
	return millis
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
