//go:build linux

package sandbox

import (
	"archive/zip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/sandbox/internal/netproxy"
)

func server(t *testing.T, handler http.Handler) (*httptest.Server, string) {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s, s.Listener.Addr().String()
}

func TestAllowNet(t *testing.T) {
	testenv.Program(t, "curl")
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	_, allowed := server(t, hello)
	_, other := server(t, hello)
	each(t, append([]variant{namespaces}, supervised...), func(t *testing.T, v variant) {
		b := v.open(t, Config{Net: []string{allowed}})
		for _, way := range []string{"", "--noproxy ''", "--noproxy '' --proxytunnel"} { // forwarded, plain HTTP and CONNECT
			contains(t, b.succeeds("curl -fsS "+way+" "+allowed), "hello")
			b.fails("curl -fsS " + way + " " + other)
		}
		b.succeeds("probe loopback")

		p, out := b.sh("curl -fsS --noproxy '' --proxytunnel " + other)
		contains(t, strings.Join(b.Hints(p, out), "\n"), "--allow-net "+other)

		contains(t, v.open(t, Config{Net: []string{"localhost"}}).succeeds("curl -fsS "+other), "hello")
	})
}

func TestAHostIsAllowedWhileAJobRuns(t *testing.T) {
	testenv.Program(t, "curl")
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	_, allowed := server(t, hello)
	_, other := server(t, hello)
	each(t, append([]variant{namespaces}, supervised...), func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		job := must(b.Start(t.Context(), Command{Args: []string{"sleep", "600"}}))(t)
		b.succeeds("echo kept > $TMPDIR/file")
		b.fails("curl -fsS " + allowed)
		contains(t, b.succeeds("env"), "PIP_RETRIES=0")

		must(0, b.Allow(t.Context(), allowed))(t)
		for _, way := range []string{"", "--noproxy ''"} {
			contains(t, b.succeeds("curl -fsS "+way+" "+allowed), "hello")
			b.fails("curl -fsS " + way + " " + other)
		}
		b.succeeds("test -f $TMPDIR/file && test $PIP_RETRIES = 1")
		select {
		case <-job.Done():
			t.Error("the job has ended")
		default:
		}
	})
}

func TestPublish(t *testing.T) {
	testenv.Program(t, "python3")
	each(t, append([]variant{namespaces}, supervised...), func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		b.succeeds("echo hello > page")
		for _, host := range []string{"127.0.0.1", "0.0.0.0", "::1"} {
			taken, address := server(t, http.NotFoundHandler())
			port := taken.Listener.Addr().(*net.TCPAddr).Port
			_, err := b.Publish(t.Context(), port)
			contains(t, fmt.Sprint(err), "address already in use: choose another")
			taken.Close()

			published := must(b.Publish(t.Context(), port))(t)
			get := func() (string, error) {
				response, err := http.Get("http://" + address + "/page")
				if err != nil {
					return "", err
				}
				defer response.Body.Close()
				body, err := io.ReadAll(response.Body)
				return string(body), err
			}
			if body, err := get(); err == nil {
				t.Errorf("got %q with no server", body)
			}
			banner, out := io.Pipe()
			job := must(b.Start(t.Context(), Command{Args: []string{"python3", "-u", "-m", "http.server", "-b", host, fmt.Sprint(port)}, Stdout: out}))(t)
			must(banner.Read(make([]byte, 1)))(t) // it is listening
			go func() { _, _ = io.Copy(io.Discard, banner) }()
			contains(t, must(get())(t), "hello")
			must(0, published.Close())(t)
			if _, err := get(); err == nil {
				t.Error("the port is still published")
			}
			job.Kill()
			job.Wait()
			out.Close()
		}
	})
}

// fetchThenBuild fetches from registry.test, which the proxy is made to find at a server of
// the test's, and then works offline in a second sandbox.
func fetchThenBuild(t *testing.T, dir string, handler http.Handler, env []string, fetch, offline string) string {
	registry, address := server(t, handler)
	config := Config{Workspace: dir, Cache: t.TempDir(), Env: env, Net: []string{"registry.test"}}
	b := namespaces.open(t, config, func(s *Sandbox) {
		s.newProxy = func() *netproxy.Proxy {
			p := netproxy.New()
			p.Upstream = http.ProxyURL(nil)
			p.Resolve = func(context.Context, string, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr("203.0.113.1")}, nil
			}
			p.Dial = func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", address) }
			return p
		}
	})
	b.succeeds(fetch)
	registry.Close()
	config.Net = nil
	return namespaces.open(t, config).succeeds(offline)
}

func TestGoModulesThroughTheProxy(t *testing.T) {
	testenv.Program(t, "go")
	dir := t.TempDir()
	write(t, dir+"/go.mod", "module m\ngo 1.21\nrequire example.com/dep v1.0.0\n")
	write(t, dir+"/main.go", "package main\nimport _ \"example.com/dep\"\nfunc main() {}\n")
	got := fetchThenBuild(t, dir, goRegistry(), []string{"GOPROXY=http://registry.test", "GOSUMDB=off"},
		"go mod download example.com/dep", "go list -deps .")
	contains(t, got, "example.com/dep")
}

func goRegistry() http.Handler {
	const prefix, mod = "/example.com/dep/@v/v1.0.0", "module example.com/dep\n"
	mux := http.NewServeMux()
	mux.HandleFunc(prefix+".info", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"Version":"v1.0.0"}`) })
	mux.HandleFunc(prefix+".mod", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, mod) })
	mux.HandleFunc(prefix+".zip", func(w http.ResponseWriter, _ *http.Request) {
		archive := zip.NewWriter(w)
		defer archive.Close()
		for name, content := range map[string]string{"go.mod": mod, "dep.go": "package dep\n"} {
			file, _ := archive.Create("example.com/dep@v1.0.0/" + name)
			_, _ = io.WriteString(file, content)
		}
	})
	return mux
}

func TestGoUsesTheModulesThatTheUserHas(t *testing.T) {
	testenv.Program(t, "go")
	dir, modules := t.TempDir(), t.TempDir()
	registry, _ := server(t, goRegistry())
	write(t, dir+"/go.mod", "module m\ngo 1.21\nrequire example.com/dep v1.0.0\n")
	t.Setenv("GOMODCACHE", modules)
	onHost(t, dir, "GOPROXY="+registry.URL+" GOSUMDB=off GOFLAGS=-modcacherw go mod download example.com/dep")
	each(t, bothTiers, func(t *testing.T, v variant) {
		b := v.open(t, Config{Workspace: dir})
		b.succeeds("go list example.com/dep")
		b.fails("touch " + modules + "/cache/download/new")
		v.open(t, Config{Workspace: dir, Hide: []string{modules}}).fails("ls " + modules + "/cache/download")
	})
}

func TestNpmThroughTheProxy(t *testing.T) {
	testenv.Program(t, "npm")
	dir, files := t.TempDir(), t.TempDir()
	write(t, files+"/package/package.json", `{"name":"dep","version":"1.0.0"}`)
	write(t, files+"/package/index.js", `console.log("from the registry")`)
	sum := onHost(t, files, `tar czf dep.tgz package; node -p 'crypto.createHash("sha512").update(fs.readFileSync("dep.tgz")).digest("base64")'`)
	write(t, dir+"/package.json", `{"dependencies":{"dep":"1.0.0"}}`)
	write(t, dir+"/package-lock.json", `{"lockfileVersion":3,"packages":{"":{"dependencies":{"dep":"1.0.0"}},
		"node_modules/dep":{"version":"1.0.0","resolved":"http://registry.test/dep.tgz","integrity":"sha512-`+sum+`"}}}`)
	got := fetchThenBuild(t, dir, http.FileServer(http.Dir(files)), []string{"npm_config_registry=http://registry.test", "npm_config_audit=false"},
		"npm ci", `rm -r node_modules; npm ci --offline; node -e 'require("dep")'`)
	contains(t, got, "from the registry")
}
