//go:build linux

package main

import (
	"errors"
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
	"sync/atomic"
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

// goroutines ends the server with SIGQUIT, and counts the stacks that it prints,
// less those of the runtime and of HTTP connections.
func (s served) goroutines() (n int) {
	s.check(s.cmd.Process.Signal(syscall.SIGQUIT))
	_ = s.cmd.Wait()
	for stack := range strings.SplitSeq(s.log(), "\n\n") {
		if strings.HasPrefix(stack, "goroutine ") && strings.Contains(stack, "\ncreated by ") &&
			!strings.Contains(stack, "\ncreated by runtime.") && !strings.Contains(stack, "\ncreated by net/http.") {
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
	s := benchServe(b, "--model", "compat/slow", "--base-url", model.URL+"/v1")
	idle := s.megabytes("VmRSS")

	var clients errgroup.Group
	for i := range sessions {
		id := fmt.Sprint("s", i)
		s.expect("POST /v1/sessions/"+id+"/turns", `{"text":"go"}`, http.StatusAccepted)
		stream := s.follow(id)
		s.until(stream, belay.EventTextDelta)
		clients.Go(func() error {
			heard := 1
			for stream.Scan() && !strings.Contains(stream.Text(), `"run_finished"`) {
				if strings.Contains(stream.Text(), `"text_delta"`) {
					heard += strings.Count(stream.Text(), word)
				}
			}
			if heard != 1+deltas || !strings.Contains(stream.Text(), `"status":"success"`) {
				return fmt.Errorf("%s: %d deltas, and then %s %v", id, heard, stream.Text(), stream.Err()) //nolint:errorlint // it may be nil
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
	b.ReportMetric((s.cmd.ProcessState.UserTime() + s.cmd.ProcessState.SystemTime()).Seconds(), "cpu-s")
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
		var next atomic.Int64
		for range 2 { // as many as keep their connections
			clients.Go(func() (err error) {
				for i := next.Add(1); i <= int64(sessions) && err == nil; i = next.Add(1) {
					_, err = s.do(fmt.Sprintf("POST /v1/sessions/s%d/turns", i), `{"text":"go"}`, http.StatusAccepted)
					// One run at a time, so as to stay under the server's limit.
					for info := ""; err == nil && !strings.Contains(info, `"status":"waiting"`); time.Sleep(time.Millisecond) {
						if info, err = s.do(fmt.Sprint("GET /v1/sessions/s", i), "", http.StatusOK); strings.Contains(info, `"status":"failed"`) {
							return errors.New(info)
						}
					}
				}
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
		n := s.goroutines()
		b.ReportMetric(float64(n), fmt.Sprint("goroutines-at-", sessions))
		goroutines = append(goroutines, n)
	}
	if goroutines[1] > goroutines[0]+2 { // a sweep may be in a query
		b.Errorf("waiting sessions took the server from %d goroutines to %d", goroutines[0], goroutines[1])
	}
}
