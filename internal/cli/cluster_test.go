//go:build linux

package cli

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/devserver"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/internal/testing/testenv"
)

const siteToken = "the-token-of-the-site-under-test"

// find waits for n matches of a pattern in the member's output, and returns their groups.
func (m *member) find(pattern string, n int) (found []string) {
	m.site.Helper()
	m.site.eventually(pattern, func() bool {
		found = nil
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(m.output(), n) {
			found = append(found, match[1])
		}
		select {
		case <-m.Done:
			m.site.Fatalf("belay has ended")
		default:
		}
		return len(found) == n
	})
	return found
}

func (s *site) request(method, url, body string) io.ReadCloser {
	s.Helper()
	req, err := http.NewRequestWithContext(s.Context(), method, url, strings.NewReader(body))
	s.check(err)
	req.Header = http.Header{"Authorization": {"Bearer " + siteToken}, "Content-Type": {"application/json"}}
	req.Header.Set("Traceparent", "00-"+callersTrace+"-"+callersSpan+"-01")
	if method == http.MethodGet {
		req.Header.Set("Accept", "text/event-stream")
	}
	resp, err := http.DefaultClient.Do(req)
	s.check(err)
	if resp.StatusCode/100 != 2 {
		text, _ := io.ReadAll(resp.Body)
		s.Fatalf("%s %s: %s: %s", method, url, resp.Status, text)
	}
	return resp.Body
}

func (s *site) post(server, session string) {
	s.Helper()
	s.request(http.MethodPost, server+"/v1/sessions/"+session+"/turns", `{"text": "Go."}`).Close()
}

// outcome streams a session up to the end of its first run.
func (s *site) outcome(server, session string) belay.Outcome {
	s.Helper()
	stream := s.request(http.MethodGet, server+"/v1/sessions/"+session+"/events", "")
	defer stream.Close()
	for lines := bufio.NewScanner(stream); lines.Scan(); {
		var e belay.Event
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok && json.Unmarshal([]byte(data), &e) == nil && e.Outcome != nil {
			return *e.Outcome
		}
	}
	s.Fatalf("the stream of %s has ended", session)
	return belay.Outcome{}
}

func TestALocalClusterRunsTurnsAndLeavesNothingBehind(t *testing.T) {
	testenv.Program(t, "temporal")
	if _, err := devserver.FindPostgres(); err != nil {
		testenv.Skip(t, "%v", err)
	}
	s := newEmptySite(t)
	s.useModel(mockllm.New(t, mockllm.Reply{Calls: []mockllm.Call{{Name: "shell", Args: `{"command": "echo $GREETING > out"}`}}},
		mockllm.Reply{Text: "first"}, mockllm.Reply{Text: "second"},
		mockllm.Reply{Calls: []mockllm.Call{{Name: "shell", Args: `{"command": "touch busy; sleep 1000"}`}}}))
	spans := newCollector(t)
	s.env = append(append(s.env, spans.env()...), "OTEL_BSP_SCHEDULE_DELAY=100", "BELAY_TOKEN="+siteToken)
	all := s.start([]string{"TEMPORAL_NAMESPACE=of-another-server"}, "cluster", "--addr=127.0.0.1:0", "--env=GREETING=hello")
	server, workers := all.find(`Listening on (\S+)\n`, 1)[0], all.find(`Worker (\d+) `, 2)
	s.env = append(s.env, all.find(`(BELAY_TEMPORAL=\S+)`, 1)[0], "BELAY_STORE="+all.find(`BELAY_STORE='(\S+)'`, 1)[0])

	s.post(server, "one")
	answer := s.outcome(server, "one").Text
	if out, _ := os.ReadFile(filepath.Join(s.workspace, "out")); answer != "first" || string(out) != "hello\n" {
		t.Errorf("the answer is %q, and the command wrote %q", answer, out)
	}
	astray := s.start([]string{"TEMPORAL_NAMESPACE=typo"}, "worker")
	<-astray.Done
	if !strings.Contains(astray.output(), `no namespace "typo"`) {
		t.Errorf("a worker in a missing namespace says: %s", astray.output())
	}

	// It goes on with one worker, and any server streams any session.
	pid, _ := strconv.Atoi(workers[0])
	s.check(syscall.Kill(pid, syscall.SIGTERM))
	all.find(`(A worker has ended)`, 1)
	another := s.start(nil, "serve", "--addr=127.0.0.1:0")
	s.post(server, "two")
	if answer := s.outcome(another.find(`Listening on (\S+)\n`, 1)[0], "two").Text; answer != "second" {
		t.Errorf("the answer is %q", answer)
	}
	another.quit()
	s.eventually("the workers' runs are under their requests' trace", func() bool {
		spans.mu.Lock()
		defer spans.mu.Unlock()
		return len(slices.DeleteFunc(spans.under(callersSpan), func(path string) bool { return path != "invoke_agent" })) == 2
	})

	s.post(server, "three")
	s.eventually("a command runs", func() bool { _, err := os.Stat(filepath.Join(s.workspace, "busy")); return err == nil })
	processes := descendants(all.PID)
	if addresses := sockets(processes); len(addresses) < 2 || slices.ContainsFunc(addresses, func(a string) bool { return !strings.Contains(a, "0100007F:") }) {
		t.Errorf("the cluster's sockets are not all on loopback: %s", addresses)
	}
	folder := all.find(`host=(\S+)'`, 1)[0]
	// The terminal closes, and a second signal cuts the drain short.
	s.check(syscall.Kill(all.PID, stopSignal()))
	all.find(`(Stopping)`, 1)
	all.quit()
	if strings.Contains(all.output(), "the time for draining is up") {
		t.Error("it sat out the drain")
	}
	if _, err := os.Stat(folder); err == nil {
		t.Errorf("%s is left", folder)
	}
	s.eventually("all of its processes have ended", func() bool {
		return !slices.ContainsFunc(processes, func(pid int) bool { stat := procStat(pid); return len(stat) > 0 && stat[0] != "Z" })
	})
}

// stopSignal is a hang-up, unless the tests run under nohup.
func stopSignal() syscall.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return syscall.SIGTERM
	}
	return syscall.SIGHUP
}

// sockets returns the local addresses of the processes' TCP and UDP sockets, as the kernel prints them.
func sockets(pids []int) (addresses []string) {
	open := map[string]bool{}
	for _, pid := range pids {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, file := range files {
			target, _ := os.Readlink(file)
			open[target] = true
		}
	}
	for _, kind := range []string{"tcp", "tcp6", "udp", "udp6"} {
		table, _ := os.ReadFile("/proc/net/" + kind)
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); open["socket:["+fields[9]+"]"] {
				addresses = append(addresses, fields[1])
			}
		}
	}
	return addresses
}

func TestAWorkerShowsTemporalItsKeyAndCertificate(t *testing.T) {
	var shown atomic.Value
	temporal := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		shown.Store(fmt.Sprint(r.Header.Get("Authorization"), " ", r.Header.Get("Temporal-Namespace"), " ", len(r.TLS.PeerCertificates)))
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", "16") // unauthenticated
	}))
	temporal.EnableHTTP2, temporal.TLS = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	temporal.StartTLS()
	defer temporal.Close()

	d := newDesk(t)
	key, err := x509.MarshalPKCS8PrivateKey(temporal.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "both.pem")
	d.write(file, fmt.Sprintf("%s%s", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: temporal.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	d.env = append(d.env, "TEMPORAL_API_KEY=the-key\n", "TEMPORAL_NAMESPACE=team", "TEMPORAL_TLS_SERVER_CA_CERT_PATH="+file,
		"TEMPORAL_TLS_CLIENT_CERT_PATH="+file, "TEMPORAL_TLS_CLIENT_KEY_PATH="+file, "BELAY_STORE=postgres:///?host="+t.TempDir())
	_, stderr := d.exits(exitUsage, "worker", "--temporal", temporal.Listener.Addr().String())
	if shown.Load() != "Bearer the-key team 1" || !strings.Contains(stderr, "check TEMPORAL_API_KEY") || strings.Contains(stderr, "the-key") {
		t.Errorf("Temporal was shown %q, and the worker says: %s", shown.Load(), stderr)
	}
}

func TestBlankTemporalVariablesLeaveTLSOff(t *testing.T) {
	temporal := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", "16") // unauthenticated
	}))
	temporal.Config.Protocols = new(http.Protocols)
	temporal.Config.Protocols.SetUnencryptedHTTP2(true)
	temporal.Start()
	defer temporal.Close()

	d := newDesk(t)
	d.env = append(d.env, "TEMPORAL_TLS=", "TEMPORAL_TLS_SERVER_NAME=", "TEMPORAL_TLS_CLIENT_CERT_PATH=", "BELAY_STORE=postgres:///?host="+t.TempDir())
	if _, stderr := d.exits(exitUsage, "worker", "--temporal", temporal.Listener.Addr().String()); !strings.Contains(stderr, "refused by Temporal") {
		t.Errorf("the worker did not get through: %s", stderr)
	}
}

func TestAClusterSaysWhatIsWrongWithItsSettings(t *testing.T) {
	for _, c := range []struct{ env, args, want string }{
		{"", "worker", "name Temporal with --temporal"},
		{"", "worker --temporal http://127.0.0.1:1", "is no HOST:PORT"},
		{"", "worker --temporal 127.0.0.1:1", "name the database with --store"},
		{"", "worker --temporal 127.0.0.1:1 --pool Big", "cannot name a pool"},
		{"", "worker --temporal 127.0.0.1:1 --heartbeat 1ms", "1s or more"},
		{"TEMPORAL_TLS=maybe", "worker --temporal 127.0.0.1:1", "true or false"},
		{"TEMPORAL_TLS_SERVER_CA_CERT_PATH=turns", "worker --temporal 127.0.0.1:1", "TEMPORAL_TLS variables: invalid TLS config"},
		{"", "serve --addr 127.0.0.1:0 --temporal 127.0.0.1:1", "name the database with --store"},
		{"", "serve --addr 127.0.0.1:0 --pool big", "add --temporal"},
	} {
		d := newDesk(t)
		d.script()
		d.write(filepath.Join(d.dir, "turns"), "text")
		d.env = append(d.env, strings.Fields(c.env)...)
		if _, stderr := d.exits(exitUsage, strings.Fields(c.args)...); !strings.Contains(stderr, c.want) {
			t.Errorf("%s belay %s: got %s, want %q", c.env, c.args, stderr, c.want)
		}
	}
}

func FuzzParsePools(f *testing.F) {
	f.Add("acme", "big", "rest")
	f.Add("a=b", "big", "rest")
	f.Add("", "Big", "")
	valid := regexp.MustCompile(`^[a-z0-9._-]{1,64}$`)
	f.Fuzz(func(t *testing.T, tenant, own, others string) {
		if strings.Contains(own+others, "=") {
			return
		}
		pool, err := parsePools([]string{tenant + "=" + own, others})
		if want := valid.MatchString(own) && valid.MatchString(others); want != (err == nil) {
			t.Fatalf("got %v", err)
		} else if want && (pool(belay.SessionKey{Tenant: tenant}) != own || pool(belay.SessionKey{Tenant: tenant + "x"}) != others) {
			t.Fatal("a tenant is in the wrong pool")
		}
	})
}
