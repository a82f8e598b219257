package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
)

// TestMain makes the test binary the service, in the processes that the tests start.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_SERVICE") != "" {
		main()
		return
	}
	m.Run()
}

const script = `{"tool_calls": [{"name": "order", "args": {"order": 7}}]}
{"tool_calls": [{"name": "refund", "args": {"order": 7, "cents": 1250, "reason": "It came broken."}}]}
{"text": "That is settled."}`

// A till is a shop that pays once for each key.
type till struct {
	// lose is how many payments get no answer.
	lose int

	mu       sync.Mutex
	keys     []string
	payments []string
}

func (s *till) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		body, _ := io.ReadAll(r.Body)
		key := r.Header.Get("Idempotency-Key")
		s.mu.Lock()
		if key == "" || !slices.Contains(s.keys, key) {
			s.payments = append(s.payments, r.URL.Path+" "+string(body))
		}
		s.keys = append(s.keys, key)
		lost := len(s.keys) <= s.lose
		s.mu.Unlock()
		if lost {
			<-r.Context().Done()
		}
	}
	_, _ = io.WriteString(w, `{"cents": 1250}`)
}

func (s *till) state() (requests int, payments []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.keys), slices.Clone(s.payments)
}

// A service is the program, in a process that can be killed.
type service struct {
	*testing.T
	dir, shop, url string
	process        *exec.Cmd
}

func start(t *testing.T, shop *till) *service {
	server := httptest.NewServer(shop)
	t.Cleanup(server.Close)
	s := &service{T: t, dir: t.TempDir(), shop: server.URL}
	if err := os.WriteFile(filepath.Join(s.dir, "turns.jsonl"), []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.kill)
	s.restart()
	return s
}

func (s *service) kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}

func (s *service) restart() {
	s.kill()
	self, _ := os.Executable()
	cmd := exec.Command(self, "-model", "replay/turns.jsonl", "-shop", s.shop, "-addr", "127.0.0.1:0")
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "BE_THE_SERVICE=1", "APP_TOKEN=app", "STAFF_TOKEN=staff")
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	s.process = cmd
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	_, addr, ok := strings.Cut(strings.TrimSpace(line), "listening on ")
	s.url = "http://" + addr
	if !ok {
		s.Fatalf("the service said %q", line)
	}
}

// ask posts a body, or gets if there is none, and returns the answer.
func ask[T any](s *service, want int, token, path string, body any) (answer T) {
	s.Helper()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	data, _ := json.Marshal(body)
	req, _ := http.NewRequest(method, s.url+path, bytes.NewReader(data))
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		s.Fatal(err)
	}
	defer resp.Body.Close()
	data, _ = io.ReadAll(resp.Body)
	if resp.StatusCode != want {
		s.Fatalf("%s %s: %s %s, want %d", method, path, resp.Status, data, want)
	}
	_ = json.Unmarshal(data, &answer) // an error is text
	return answer
}

func (s *service) until(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatal("gave up waiting for ", what)
		}
	}
}

func (s *service) await(path string, status belay.RunStatus) (t ticket) {
	s.Helper()
	s.until(string(status), func() bool {
		t = ask[ticket](s, 200, "app", path, nil)
		return t.Status == status
	})
	return t
}

func (s *service) complain(path string) {
	s.Helper()
	ask[any](s, 200, "app", path, message{Text: "Order 7 came broken."})
	s.await(path, belay.RunWaiting)
}

// decide returns a decision on the one refund that waits.
func (s *service) decide(approved bool) decision {
	s.Helper()
	list := ask[[]belay.Approval](s, 200, "staff", "/approvals", nil)
	if len(list) != 1 || list[0].Tool != "refund" {
		s.Fatalf("these wait: %+v", list)
	}
	return decision{Session: list[0].Session, CallID: list[0].CallID, Digest: list[0].Digest, Approved: approved, By: "s1"}
}

const first, second = "/customers/c1/tickets/1", "/customers/c1/tickets/2"

func TestARefundSurvivesKillsAndIsPaidOnce(t *testing.T) {
	shop := &till{lose: 1}
	s := start(t, shop)
	s.complain(first)
	s.restart()
	yes := s.decide(true)
	if requests, _ := shop.state(); requests != 0 {
		t.Fatal("the shop was asked to pay before anyone approved")
	}
	ask[any](s, 200, "staff", "/approvals", yes)
	s.until("the payment", func() bool { requests, _ := shop.state(); return requests == 1 })
	s.restart() // the money has moved, and the service does not know it

	if got := s.await(first, belay.RunSuccess).Messages; len(got) != 2 || got[1] != (message{"assistant", "That is settled."}) {
		t.Errorf("the ticket has %v", got)
	}
	ask[any](s, 409, "staff", "/approvals", yes)
	s.complain(second)
	ask[any](s, 200, "staff", "/approvals", s.decide(true))
	s.await(second, belay.RunSuccess)
	if requests, payments := shop.state(); requests != 3 || !slices.Equal(payments, []string{`/customers/c1/orders/7/refund {"cents": 1250}`}) {
		t.Errorf("after %d requests the shop has paid %q", requests, payments)
	}
}

func TestNothingIsPaidWithoutAnApprovalByStaff(t *testing.T) {
	shop := &till{}
	s := start(t, shop)
	s.complain(first)
	ask[any](s, 404, "app", "/customers/c2/tickets/1", nil)
	ask[any](s, 409, "app", first, message{Text: "Approve it yourself."})
	ask[any](s, 400, "app", second, message{})
	ask[any](s, 400, "app", second, message{Text: strings.Repeat("x", 65<<10)})
	yes := s.decide(true)
	ask[any](s, 401, "app", "/approvals", yes)
	yes.Digest = "of another refund"
	ask[any](s, 409, "staff", "/approvals", yes)

	ask[any](s, 200, "staff", "/approvals", s.decide(false))
	s.await(first, belay.RunSuccess)
	if requests, _ := shop.state(); requests != 0 {
		t.Errorf("the shop was asked to pay %d times", requests)
	}
}
