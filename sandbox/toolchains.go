package sandbox

import (
	"cmp"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/belay/belay/sandbox/internal/confine"
)

// maxFolderLinks bounds the links that are followed out of one folder on PATH.
const maxFolderLinks = 256

// managers keep toolchains in the home, behind a shim or a link on PATH. One is opened
// only if its marker, a folder in the home, is on PATH or holds a folder that is.
// Its variable must then be set, since its default lies in the home, which is private.
var managers = [...]struct {
	marker, variable, root string
	// parts limits what is opened of a root that also holds credentials.
	parts []string
}{
	{".pyenv", "PYENV_ROOT", ".pyenv", nil},
	{".rbenv", "RBENV_ROOT", ".rbenv", nil},
	{".nodenv", "NODENV_ROOT", ".nodenv", nil},
	{".goenv", "GOENV_ROOT", ".goenv", nil},
	{".asdf", "ASDF_DATA_DIR", ".asdf", nil},
	{".volta", "VOLTA_HOME", ".volta", nil},
	{".nvm", "NVM_DIR", ".nvm", []string{"versions", "alias", "nvm.sh"}},
	{".sdkman", "SDKMAN_DIR", ".sdkman", []string{"candidates"}},
	{".cargo", "RUSTUP_HOME", ".rustup", nil},
	{".local/share/mise", "MISE_DATA_DIR", ".local/share/mise", nil},
	{".local/bin", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", nil},
}

// A toolEnv has the variables that toolchains need, with a network and without.
type toolEnv struct{ always, online, offline []string }

// findTools opens the toolchains on PATH to reading, and returns the variables they need.
func findTools(y *policy) toolEnv {
	var env []string
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	var onPath []string
	for _, dir := range dirs {
		found := locate(dir)
		if !found.exists || y.tainted(found) || slices.Contains(onPath, found.path) && len(found.links) == 0 {
			continue
		}
		onPath = append(onPath, found.path)
		system := y.readable(found.path)
		y.offerInstallation(dir)
		// Installers leave links in these. The system's own, in /usr/bin, stay in the system.
		if !system || found.path == "/usr/local/bin" {
			y.offerLinked(found.path)
		}
	}
	for _, m := range managers {
		root := os.Getenv(m.variable)
		if root == "" && y.home != "" {
			marker := locate(filepath.Join(y.home, m.marker)).path
			if slices.ContainsFunc(onPath, func(dir string) bool { return confine.Within(dir, marker) }) {
				root = filepath.Join(y.home, m.root)
			}
		}
		opened := m.parts == nil && y.offer(root)
		for _, part := range m.parts {
			opened = root != "" && y.offer(filepath.Join(root, part)) || opened
		}
		if opened {
			env = append(env, m.variable+"="+root)
		}
	}
	for _, name := range []string{"JAVA_HOME", "GOROOT"} {
		if root := os.Getenv(name); root != "" {
			y.offerInstallation(filepath.Join(root, "bin"))
			env = append(env, name+"="+root)
		}
	}
	if runtime.GOOS == "darwin" {
		for _, path := range xcodePaths(os.Getenv("DEVELOPER_DIR")) {
			y.offer(path)
		}
	}
	tools := goEnv(y, onPath)
	tools.always = append(env, tools.always...)
	for _, name := range []string{
		"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT",
	} {
		if path := os.Getenv(name); y.offer(path) {
			tools.online = append(tools.online, name+"="+path)
		}
	}
	return tools
}

// offerInstallation opens a folder of programs, and what they load from beside it. Its
// parent is opened whole only if that is plainly a toolchain: it may be ~/.cargo, with a
// token in it, or a project of the user's.
func (y *policy) offerInstallation(bin string) {
	prefix := filepath.Dir(filepath.Clean(bin))
	known := y.readable(locate(prefix).path)
	if !y.offer(bin) || filepath.Base(bin) != "bin" || confine.Within(y.home, locate(prefix).path) {
		return
	}
	if known {
		y.offer(prefix) // for the links on the way
		return
	}
	// These mark an installation of Go, a JDK, conda, a Python environment, Homebrew or Node.
	for _, sign := range []string{"pkg/tool", "lib/modules", "conda-meta", "pyvenv.cfg", "Cellar", "include/node"} {
		if _, err := os.Lstat(filepath.Join(prefix, sign)); err == nil && filepath.Base(prefix) != ".local" {
			y.offer(prefix)
			return
		}
	}
	for _, part := range []string{"lib", "lib64", "libexec", "include", "share"} {
		if part != "share" || filepath.Base(prefix) != ".local" { // ~/.local/share holds the user's data
			y.offer(filepath.Join(prefix, part))
		}
	}
}

// offerLinked opens the programs that a folder on PATH links to.
func (y *policy) offerLinked(dir string) {
	entries, _ := os.ReadDir(dir)
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Type()&fs.ModeSymlink == 0 })
	for _, entry := range entries[:min(len(entries), maxFolderLinks)] {
		path := filepath.Join(dir, entry.Name())
		if target, _ := os.Readlink(path); !strings.Contains(target, "/") {
			continue // the target is in the same folder, which is already open
		}
		found := locate(path)
		if info, err := os.Stat(found.path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			continue
		}
		known := y.readable(found.path)
		if !y.offer(path) || known {
			continue
		}
		if project, _, ok := strings.Cut(found.path, "/node_modules/"); ok {
			y.offer(project + "/node_modules") // a package loads its own files, and the packages beside it
		}
		if bin := filepath.Dir(found.path); filepath.Base(bin) == "bin" {
			y.offerInstallation(bin)
		}
	}
}

// goEnv carries over the user's Go settings. It also offers the modules that they have
// downloaded, as a read-only proxy, so that a project which builds outside the sandbox
// builds inside it with no network.
func goEnv(y *policy, onPath []string) (env toolEnv) {
	i := slices.IndexFunc(onPath, func(dir string) bool { _, err := os.Lstat(filepath.Join(dir, "go")); return err == nil })
	if i < 0 {
		return env
	}
	settings := map[string]string{}
	userFolder, _ := os.UserConfigDir()
	root := filepath.Dir(filepath.Dir(locate(filepath.Join(onPath[i], "go")).path))
	for _, file := range []string{filepath.Join(root, "go.env"), filepath.Join(userFolder, "go", "env")} {
		if !filepath.IsAbs(file) || y.tainted(locate(file)) {
			continue
		}
		for line := range strings.Lines(readSetting(file)) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			settings[name] = value
		}
	}
	setting := func(name string) string { return cmp.Or(os.Getenv(name), settings[name]) }
	// Without this flag, removing the cache folder would fail on Go's read-only modules.
	env.always = append(env.always, "GOFLAGS="+strings.TrimSpace(setting("GOFLAGS")+" -modcacherw"))
	for _, name := range []string{"GOTOOLCHAIN", "GOPRIVATE", "GONOSUMDB", "CGO_ENABLED"} {
		if value := setting(name); value != "" {
			env.always = append(env.always, name+"="+value)
		}
	}

	proxies := setting("GOPROXY")
	if strings.Contains(proxies, "@") { // it holds a password
		proxies = ""
	}
	gopath, _, _ := strings.Cut(cmp.Or(setting("GOPATH"), filepath.Join(y.home, "go")), string(filepath.ListSeparator))
	modules := cmp.Or(setting("GOMODCACHE"), filepath.Join(gopath, "pkg", "mod"))
	downloads := filepath.Join(modules, "cache", "download")
	online, offline := proxies, proxies
	if y.guest {
		y.withhold(modules) // the modules may be in a readable system folder, such as /opt
	} else if y.offer(downloads) {
		local := (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(downloads), "/")}).String()
		offline, env.offline = local+","+proxies, []string{"GONOPROXY=none"}
		if first, rest, _ := strings.Cut(proxies, ","); strings.HasPrefix(first, "http") {
			online = first + "|" + local + "," + rest // second, as its lists of versions are stale
		} else if proxies != "" {
			online = offline
		}
	}
	if online != "" {
		env.online = append(env.online, "GOPROXY="+strings.TrimSuffix(online, ","))
	}
	if offline != "" {
		env.offline = append(env.offline, "GOPROXY="+strings.TrimSuffix(offline, ","))
	}
	return env
}
