//go:build linux

package cli

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
)

// benchServe starts the binary on SQLite, with its default limits but for the rate.
func benchServe(b *testing.B, args ...string) served {
	cmd := exec.CommandContext(b.Context(), binary, append([]string{"serve", "--max-rate", "1000000"}, args...)...)
	cmd.Dir, cmd.Env = b.TempDir(), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.TempDir(), "BELAY_HOME=" + b.TempDir()}
	return startServe(b, cmd)
}

// megabytes reads a size from the kernel's account of the server.
func (s served) megabytes(field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	s.check(err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+) kB`).FindSubmatch(status)[1]), 64)
	s.check(err)
	return kib * 1024 / 1e6
}

// cpuSeconds is what a server that has ended used.
func (s served) cpuSeconds() float64 {
	return (s.cmd.ProcessState.UserTime() + s.cmd.ProcessState.SystemTime()).Seconds()
}

// goroutines ends the server with SIGQUIT, and counts the stacks that it prints,
// less the runtime's own.
func (s served) goroutines() (n int) {
	s.check(s.cmd.Process.Signal(syscall.SIGQUIT))
	_ = s.cmd.Wait()
	for stack := range strings.SplitSeq(s.log(), "\n\n") {
		if strings.HasPrefix(stack, "goroutine ") && strings.Contains(stack, "\ncreated by ") && !strings.Contains(stack, "\ncreated by runtime.") {
			n++
		}
	}
	if n == 0 {
		s.Fatalf("no stacks in\n%s", s.log())
	}
	return n
}

// BenchmarkServeStreaming holds 1,000 runs in the middle of a model's reply, each
// with a connection to the model and a client that reads it. Once all have begun,
// each reply goes on for 40 deltas, at four a second. Run it with -benchtime 1x.
func BenchmarkServeStreaming(b *testing.B) {
	const sessions, deltas, word = 1000, 40, "word "
	allLive := make(chan struct{})
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		for range 1 + deltas {
			fmt.Fprintf(w, "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":%q}}]}\n\n", word)
			w.(http.Flusher).Flush()
			select {
			case <-allLive:
				time.Sleep(250 * time.Millisecond)
			case <-r.Context().Done():
				return
			}
		}
		fmt.Fprint(w, "data: {\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n")
	}))
	b.Cleanup(model.Close)
	begin := func(s served) (streams []*bufio.Scanner) {
		for i := range sessions {
			id := fmt.Sprint("s", i)
			s.expect("POST /v1/sessions/"+id+"/turns", `{"text":"go"}`, http.StatusAccepted)
			streams = append(streams, s.follow(id))
			s.until(streams[i], belay.EventTextDelta)
		}
		return streams
	}
	args := []string{"--model", "compat/slow", "--base-url", model.URL + "/v1"}

	// Counting ends a server, so it has one of its own.
	counted := benchServe(b, args...)
	begin(counted)
	b.ReportMetric(float64(counted.goroutines()), "goroutines")

	s := benchServe(b, args...)
	idle := s.megabytes("VmRSS")
	var clients errgroup.Group
	for i, stream := range begin(s) {
		clients.Go(func() error {
			heard := 1
			for stream.Scan() && !strings.Contains(stream.Text(), `"run_finished"`) {
				if strings.Contains(stream.Text(), `"text_delta"`) {
					heard += strings.Count(stream.Text(), word)
				}
			}
			if heard != 1+deltas || !strings.Contains(stream.Text(), `"status":"success"`) {
				return fmt.Errorf("session %d: %d deltas, and then %s %v", i, heard, stream.Text(), stream.Err()) //nolint:errorlint // it may be nil
			}
			return nil
		})
	}
	close(allLive)
	s.check(clients.Wait())
	peak := s.megabytes("VmHWM")
	s.check(s.cmd.Process.Signal(syscall.SIGTERM))
	s.check(s.cmd.Wait())
	b.ReportMetric(idle, "idle-MB")
	b.ReportMetric(peak, "peak-MB")
	b.ReportMetric(s.cpuSeconds(), "cpu-s")
	if peak >= 300 {
		b.Errorf("the server's peak was %.0f MB", peak)
	}
}

// BenchmarkServeWaiting compares a server in which 10,000 sessions wait for
// approval with one in which one does. Run it with -benchtime 1x.
func BenchmarkServeWaiting(b *testing.B) {
	script := filepath.Join(b.TempDir(), "turns.jsonl")
	if err := os.WriteFile(script, []byte(`{"tool_calls": [{"name": "shell", "args": {"command": "true"}}]}`), 0o600); err != nil {
		b.Fatal(err)
	}
	var goroutines []int
	for _, sessions := range []int{1, 10_000} {
		s := benchServe(b, "--model", "replay/"+script, "--ask-tool", "shell")
		var clients errgroup.Group
		clients.SetLimit(16)
		for range sessions {
			// A chat completion is answered when its run ends, so nothing has to poll.
			clients.Go(func() error {
				_, err := s.do("POST /v1/chat/completions", `{"messages":[{"role":"user","content":"go"}]}`, http.StatusConflict)
				return err
			})
		}
		s.check(clients.Wait())
		s.await("all wait", func() bool {
			waiting := 0
			for path := "GET /v1/sessions?status=waiting&limit=1000"; path != ""; {
				page := s.expect(path, "", http.StatusOK)
				waiting, path = waiting+strings.Count(page, `"claimed":false`), ""
				if _, cursor, ok := strings.Cut(page, `"next":"`); ok {
					path = "GET /v1/sessions?status=waiting&limit=1000&cursor=" + strings.TrimSuffix(cursor, "\"}\n")
				}
			}
			return waiting == sessions
		})
		b.ReportMetric(s.megabytes("VmRSS"), fmt.Sprint("MB-at-", sessions))
		http.DefaultClient.CloseIdleConnections()
		s.expect("GET /healthz", "", http.StatusOK) // so that both servers have one connection
		n := s.goroutines()
		b.ReportMetric(s.cpuSeconds(), fmt.Sprint("cpu-s-at-", sessions))
		b.ReportMetric(float64(n), fmt.Sprint("goroutines-at-", sessions))
		goroutines = append(goroutines, n)
	}
	if goroutines[1] > goroutines[0]+5 { // a sweep may be in a query, or a connection still closing
		b.Errorf("waiting sessions took the server from %d goroutines to %d", goroutines[0], goroutines[1])
	}
}
