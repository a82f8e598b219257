package netproxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A world is a proxy with a made-up network: whatever it dials, it reaches the test's server.
type world struct {
	*Proxy
	t       *testing.T
	address string

	mu              sync.Mutex
	lookups, dialed []string
}

const (
	publicA, publicB = "203.0.113.1", "203.0.113.2"
	dead             = "203.0.113.99"
)

// newWorld answers the first lookup with addresses, and any later one with the loopback.
func newWorld(t *testing.T, allow, addresses string, upstream *url.URL, handler http.HandlerFunc) *world {
	if handler == nil {
		handler = func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "served ", r.Host, r.RequestURI) }
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	w := &world{Proxy: New(), t: t}
	for text := range strings.FieldsSeq(allow) {
		rule, err := ParseRule(text)
		if err != nil {
			t.Fatal(err)
		}
		w.Allow(rule)
	}
	w.Upstream = http.ProxyURL(upstream)
	w.Resolve = func(_ context.Context, _, host string) (found []netip.Addr, _ error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.lookups = append(w.lookups, host)
		for text := range strings.FieldsSeq(addresses) {
			found = append(found, netip.MustParseAddr(text))
		}
		addresses = "127.0.0.1"
		return found, nil
	}
	w.Dial = func(_ context.Context, _, address string) (net.Conn, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.dialed = append(w.dialed, address)
		if strings.HasPrefix(address, dead) {
			return nil, errors.New("no route")
		}
		return net.Dial("tcp", server.Listener.Addr().String())
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	w.address = listener.Addr().String()
	w.Serve(listener)
	t.Cleanup(w.Close)
	return w
}

func (w *world) send(request string) net.Conn {
	conn, err := net.Dial("tcp", w.address)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { conn.Close() })
	fmt.Fprint(conn, request)
	return conn
}

// get returns all that the proxy answers. With CONNECT it does not wait for the tunnel.
func (w *world) get(method, target string) string {
	request := method + " http://" + target + "/p?a;b HTTP/1.1\r\nHost: other.example\r\nConnection: close\r\n\r\n"
	if method == http.MethodConnect {
		request = "CONNECT " + target + " HTTP/1.1\r\nHost: other.example\r\nConnection: close\r\n\r\n" +
			"GET /p?a;b HTTP/1.1\r\nHost: " + target + "\r\nConnection: close\r\n\r\n"
	}
	answer, _ := io.ReadAll(w.send(request))
	return string(answer)
}

func (w *world) seen() (lookups int, dialed string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.lookups), strings.Join(w.dialed, " ")
}

func TestRules(t *testing.T) {
	type row struct {
		allow, resolves, target string
		status, lookups         int
		dialed                  string
	}
	rows := []row{
		{"a.example", publicA, "a.example:443", 200, 1, publicA + ":443"},
		{"a.example:443", publicA, "A.Example.:443", 200, 1, publicA + ":443"},
		{"*.a.example", publicB, "x.y.a.example:80", 200, 1, publicB + ":80"},
		{"a.example", "2001:db8::1", "a.example:80", 200, 1, "[2001:db8::1]:80"},
		{"a.example", "10.0.0.1 " + dead + " " + publicA, "a.example:80", 200, 1, dead + ":80 " + publicA + ":80"},
		{"a.example 10.0.0.1", "10.0.0.1", "a.example:80", 200, 1, "10.0.0.1:80"},
		{"10.0.0.1:80", "", "10.0.0.1:80", 200, 0, "10.0.0.1:80"},
		{"localhost:80", publicA, "localhost:80", 200, 0, "127.0.0.1:80"},
		{"a.example", "", "a.example:80", 502, 1, ""},
		{"a.example", dead, "a.example:80", 502, 1, dead + ":80"},

		{"a.example", publicA, "b.example:443", 403, 0, ""},
		{"a.example", publicA, "x.a.example:443", 403, 0, ""},
		{"*.a.example", publicA, "a.example:443", 403, 0, ""},
		{"*.a.example", publicA, "xa.example:443", 403, 0, ""},
		{"*.0.0.1", publicA, "127.0.0.1:443", 403, 0, ""},
		{"a.example:443", publicA, "a.example:22", 403, 0, ""},
		{"a.example", publicA, publicA + ":443", 403, 0, ""},
		{"a.example 10.0.0.1:443", "10.0.0.1", "a.example:80", 403, 1, ""},
		{"*.a.example", publicA, "*.a.example:80", 400, 0, ""},
	}
	for address := range strings.FieldsSeq(`127.0.0.1 127.9.9.9 ::1 0.0.0.0 0.1.2.3 :: 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 fe80::1 fe80::1%eth0
		fd00::1 fec0::1 100.64.0.1 224.0.0.1 255.255.255.255 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1::`) {
		rows = append(rows, row{"a.example", address, "a.example:80", 403, 1, ""})
	}
	for _, row := range rows {
		for _, method := range []string{http.MethodConnect, http.MethodGet} {
			t.Run(fmt.Sprint(method, row), func(t *testing.T) {
				w := newWorld(t, row.allow, row.resolves, nil, nil)
				answer := w.get(method, row.target)
				if !strings.HasPrefix(answer, fmt.Sprint("HTTP/1.1 ", row.status)) || strings.Contains(answer, "served "+row.target+"/p?a;b") != (row.status == 200) {
					t.Errorf("got %q", answer)
				}
				if lookups, dialed := w.seen(); lookups != row.lookups || dialed != row.dialed {
					t.Errorf("%d lookups, and dialed %q", lookups, dialed)
				}
				if refused := len(w.Refusals()) == 1; refused != (row.status == 403) || refused && !strings.Contains(answer, "--allow-net") {
					t.Errorf("refusals: %v, with %q", w.Refusals(), answer)
				}
			})
		}
	}
}

func TestANameThatChangesIsCheckedAgain(t *testing.T) {
	w := newWorld(t, "a.example", publicA, nil, nil)
	first, second := w.get(http.MethodGet, "a.example:80"), w.get(http.MethodGet, "a.example:80")
	if !strings.Contains(first, "served") || !strings.Contains(second, "--allow-net 127.0.0.1:80") {
		t.Errorf("got %q, and then %q", first, second)
	}
}

func TestUpstreamProxy(t *testing.T) {
	upstream := &url.URL{Scheme: "http", Host: "proxy.example:3128", User: url.UserPassword("me", "hunter2")}
	handler := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic bWU6aHVudGVyMg==" || r.Host == "banned.example:443" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nrelayed ", r.Host)
		if r.Method == http.MethodConnect {
			_, _ = http.ReadRequest(bufio.NewReader(conn))
		}
	}
	for _, row := range []struct{ method, target, resolves, want string }{
		{http.MethodConnect, "a.example:443", publicA, "relayed a.example:443"},
		{http.MethodConnect, "a.example:443", "", "relayed a.example:443"},
		{http.MethodGet, "a.example:80", publicA, "relayed a.example:80"},
		{http.MethodConnect, "a.example:443", publicA + " 10.0.0.1", "403 Forbidden"},
		{http.MethodTrace, "a.example:80", publicA, "400 Bad Request"},
		{http.MethodConnect, "b.example:443", publicA, "403 Forbidden"},
		{http.MethodConnect, "banned.example:443", publicA, "it answered 407"},
	} {
		w := newWorld(t, "a.example banned.example", row.resolves, upstream, handler)
		answer := w.get(row.method, row.target)
		if _, dialed := w.seen(); !strings.Contains(answer, row.want) || strings.Contains(answer, "hunter2") || !slices.Contains([]string{"", upstream.Host}, dialed) {
			t.Errorf("%v: dialed %q, and got %q", row, dialed, answer)
		}
	}
}

func TestTheHostsProxyVariables(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://proxy.example:3128")
	t.Setenv("NO_PROXY", "near.example")
	p := New()
	p.Allow(Rule{Host: "*.example"})
	defer p.Close()
	p.Resolve = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr(publicA)}, nil
	}
	for target, proxied := range map[string]bool{"far.example:443": true, "near.example:443": false} {
		if r, err := p.route(t.Context(), "https", target); err != nil || (r.upstream != nil) != proxied {
			t.Errorf("%s: got %+v, %v", target, r, err)
		}
	}
}

func TestCloseEndsTunnels(t *testing.T) {
	w := newWorld(t, "a.example", publicA, nil, nil)
	reader := bufio.NewReader(w.send("CONNECT a.example:443 HTTP/1.1\r\n\r\n"))
	if line, _ := reader.ReadString('\n'); !strings.Contains(line, "200") {
		t.Fatalf("got %q", line)
	}
	w.Close()
	if rest, err := io.ReadAll(reader); string(rest) != "\r\n" || err != nil {
		t.Errorf("got %q, %v", rest, err)
	}
}

func TestConnectionsAreGivenBackAndRefusalsAreBounded(t *testing.T) {
	w := newWorld(t, "a.example", publicA, nil, nil)
	for i := range maxConnections + 1 {
		w.get(http.MethodConnect, fmt.Sprintf("host%d.example:443", i))
	}
	if got := w.Refusals(); len(got) != maxRefusals || got[maxRefusals-1].Target.Host != fmt.Sprintf("host%d.example", maxConnections) {
		t.Errorf("got %v", got)
	}
}
