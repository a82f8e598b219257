package provider_test

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

func openAt(t testing.TB, w mockllm.Wire, origin string, c provider.Config) belay.Model {
	t.Helper()
	c.BaseURL, c.Key = w.BaseURL(origin), provider.NewSecret(testKey)
	m, err := c.Open(w.Model())
	check(t, err)
	return m
}

func sayOK(*mockllm.Request) mockllm.Reply { return mockllm.Say("ok") }

// Each of many sessions is in flight at once, round after round.
func TestConnectionsAreKept(t *testing.T) {
	const sessions, rounds = 150, 3 // more than net/http keeps by default
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		var opened atomic.Int32
		var arrived sync.WaitGroup
		s := mockllm.New(t)
		s.Respond = func(*mockllm.Request) mockllm.Reply {
			arrived.Done()
			arrived.Wait()
			return mockllm.Say("ok")
		}
		server := httptest.NewUnstartedServer(s)
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				opened.Add(1)
			}
		}
		server.Start()
		defer server.Close()

		m := openAt(t, w, server.URL, provider.Config{})
		for range rounds {
			var callers sync.WaitGroup
			arrived.Add(sessions)
			for range sessions {
				callers.Go(func() { equal(t, "reply", describe(m.Generate(t.Context(), ask("Hi"), nil)), "ok") })
			}
			callers.Wait()
		}
		if n := opened.Load(); n >= sessions*3/2 { // a stalled machine may lose a few
			t.Errorf("%d connections for %d sessions", n, sessions)
		}
	})
}

// More pieces than one system call takes arrive whole, with and without TLS.
func TestLongHistoryOverSockets(t *testing.T) {
	for _, start := range list(httptest.NewServer, httptest.NewTLSServer) {
		var got []byte
		var live bool
		s := mockllm.New(t, mockllm.Say("ok"))
		server := start(s)
		defer server.Close()
		socket := provider.DefaultTransport().Clone()
		socket.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
		client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			if !live {
				return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(chatStream(`{"content":"ok"}`)))}, nil
			}
			body, _ := r.GetBody()
			got, _ = io.ReadAll(body)
			return socket.RoundTrip(r)
		})}
		m, k := openAt(t, mockllm.Chat, server.URL, provider.Config{Client: client}), newTalk(t)
		for i := range 1100 {
			live = i == 1099
			k.user(strings.Repeat("more ", 100)).round(m)
		}
		if r := last(s); len(r.Messages) != 2200 || !bytes.Equal(r.Body, got) {
			t.Errorf("%d messages and %d of %d bytes arrived", len(r.Messages), len(r.Body), len(got))
		}
	}
}

func TestClosedKeptConnectionIsNoFailure(t *testing.T) {
	var served sync.Map
	s := mockllm.New(t)
	s.Respond = sayOK
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, again := served.LoadOrStore(r.RemoteAddr, true); again {
			panic(http.ErrAbortHandler)
		}
		s.ServeHTTP(w, r)
	}))
	defer server.Close()
	m := openAt(t, mockllm.Chat, server.URL, provider.Config{})
	for range 3 {
		equal(t, "reply", describe(m.Generate(t.Context(), ask("Hi"), nil)), "ok")
	}
}

func TestBrokenAndCancelledConnections(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		s := mockllm.New(t, mockllm.Reply{Text: "Half", End: mockllm.Reset}, mockllm.Reply{Text: "Half", End: mockllm.Hang})
		m := openAt(t, w, s.Start(), provider.Config{})
		_, err := m.Generate(t.Context(), ask("Hi"), nil)
		failure(t, err, belay.ProviderUnavailable)

		// The delta comes while the stream is still open.
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err = m.Generate(ctx, ask("Hi"), func(belay.Delta) { cancel() })
		failure(t, err, belay.ControlInterrupted)
		if !errors.Is(err, context.Canceled) {
			t.Errorf("the cause is lost: %v", err)
		}
	})
}

func TestRedirects(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		home, other := mockllm.New(t, mockllm.Say("ok")), mockllm.New(t)
		home.Key = testKey
		elsewhere := other.Start()
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if rest, ok := strings.CutPrefix(r.RequestURI, "/here"); ok {
				http.Redirect(w, r, rest, http.StatusTemporaryRedirect)
			} else if rest, ok := strings.CutPrefix(r.RequestURI, "/away"); ok {
				http.Redirect(w, r, elsewhere+rest, http.StatusTemporaryRedirect)
			} else {
				home.ServeHTTP(w, r)
			}
		}))
		defer server.Close()

		equal(t, "on the same host", describe(openAt(t, w, server.URL+"/here", provider.Config{}).Generate(t.Context(), ask("Hi"), nil)), "ok")
		for _, client := range list(nil, &http.Client{}) {
			_, err := openAt(t, w, server.URL+"/away", provider.Config{Client: client}).Generate(t.Context(), ask("Hi"), nil)
			contain(t, failure(t, err, belay.InputInvalid).Reason, "redirect to "+elsewhere)
		}
		equal(t, "requests to the other host", len(other.Requests()), 0)
	})
}

func TestCAFile(t *testing.T) {
	s := mockllm.New(t, mockllm.Say("ok"))
	server := httptest.NewUnstartedServer(s)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	_, err := openAt(t, mockllm.Chat, server.URL, provider.Config{}).Generate(t.Context(), ask("Hi"), nil)
	if e := failure(t, err, belay.ProviderUnavailable); !e.Final || !strings.Contains(e.Reason, "CA file") {
		t.Errorf("got %#v", e)
	}

	file := filepath.Join(t.TempDir(), "ca.pem")
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	check(t, os.WriteFile(file, []byte("\uFEFF"+strings.ReplaceAll(string(cert), "\n", "\r\n")), 0o600))
	equal(t, "reply", describe(openAt(t, mockllm.Chat, server.URL, provider.Config{CAFile: file}).Generate(t.Context(), ask("Hi"), nil)), "ok")
}

// net/http reads the proxy variables once, so this test runs itself again with
// them set. Its proxy refuses every tunnel, and nothing else is dialled.
func TestProxyVariables(t *testing.T) {
	if os.Getenv("BELAY_TEST_PROXY") != "" {
		_, err := openAt(t, mockllm.Chat, "https://model.test", provider.Config{}).Generate(t.Context(), ask("Hi"), nil)
		failure(t, err, belay.ProviderUnavailable)
		proxy, err := provider.DefaultTransport().Proxy(httptest.NewRequest(http.MethodPost, "https://direct.test", nil))
		check(t, err)
		equal(t, "proxy for a host in NO_PROXY", proxy, nil)
		return
	}
	var tunnel atomic.Value
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tunnel.Store(r.Method + " " + r.Host + r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer proxy.Close()
	cmd := exec.Command(os.Args[0], "-test.run=^TestProxyVariables$")
	cmd.Env = list("BELAY_TEST_PROXY=1", "HTTPS_PROXY="+proxy.URL, "NO_PROXY=direct.test")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	equal(t, "tunnel", tunnel.Load(), "CONNECT model.test:443")
}
