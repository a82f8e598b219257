package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// expandEnv turns NAME into NAME=VALUE, and drops a name that the host has not set.
func expandEnv(given []string) (env []string, err error) {
	for _, v := range given {
		name, _, hasValue := strings.Cut(v, "=")
		if name == "" || strings.ContainsAny(name, " \t\r\n") || strings.Contains(v, "\x00") {
			// The value may be a secret, so it is not shown.
			return nil, fmt.Errorf("%q: give NAME or NAME=VALUE, with no space in the name and no NUL byte", name)
		}
		if hasValue {
			env = append(env, v)
		} else if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env, nil
}

// mergeEnv joins lists of NAME=VALUE. The last value for a name stands.
func mergeEnv(lists ...[]string) []string {
	var env []string
	index := map[string]int{}
	for _, v := range slices.Concat(lists...) {
		name, _, _ := strings.Cut(v, "=")
		if i, ok := index[name]; ok {
			env[i] = v
		} else {
			index[name], env = len(env), append(env, v)
		}
	}
	return env
}

// environ returns the variables of a command that starts now. It needs the lock.
func (s *Sandbox) environ(in *instance) []string {
	switch {
	case in.tier == Off:
		return slices.Concat(in.env, in.tools.online, in.network.env(s.hosts), s.env)
	case in.network.address != "": // an allowed host may fail once
		return slices.Concat(in.env, in.tools.online, retries("1"), in.network.env(s.hosts), s.env)
	}
	return slices.Concat(in.env, in.tools.offline, retries("0"), s.env)
}

// retries keeps package managers from waiting for a connection that the sandbox will refuse again.
func retries(n string) []string {
	return []string{"PIP_RETRIES=" + n, "UV_HTTP_RETRIES=" + n, "CARGO_NET_RETRY=" + n, "YARN_HTTP_RETRY=" + n, "BUNDLE_RETRY=" + n}
}

// inheritedEnv returns the host's variables that commands may see. It lists each by name,
// because any prefix could match a secret.
func inheritedEnv(guest bool) []string {
	names := []string{
		"PATH", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "NO_COLOR", "TZ", "CI",
		"LANG", "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME",
		"CC", "CXX", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "DEVELOPER_DIR", "SDKROOT",
	}
	if !guest {
		names = append(names, "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")
	}
	if runtime.GOOS == "windows" {
		names = append(names, "SystemRoot", "SystemDrive", "windir", "ComSpec", "PATHEXT", "ProgramFiles", "ProgramData", "USERNAME")
	}
	env, _ := expandEnv(names)
	return mergeEnv([]string{"PATH=/usr/local/bin:/usr/bin:/bin"}, env)
}

// privateEnv points programs at the sandbox's own folders, and keeps them from prompting.
func privateEnv(in *instance, cache string) []string {
	s := in.scratch
	cache = s.cache(cache)
	env := []string{
		"HOME=" + s.home(), "TMPDIR=" + s.temp(),
		"GIT_EDITOR=true", "GIT_TERMINAL_PROMPT=0", "PAGER=cat", "GIT_PAGER=cat",
		"XDG_CACHE_HOME=" + cache, // pip, uv, yarn, ccache and most others
		"GOCACHE=" + filepath.Join(cache, "go-build"),
		"GOPATH=" + filepath.Join(cache, "go"),
		"CARGO_HOME=" + filepath.Join(cache, "cargo"),
		"GRADLE_USER_HOME=" + filepath.Join(cache, "gradle"),
		"npm_config_cache=" + filepath.Join(cache, "npm"), "npm_config_update_notifier=false",
		"pnpm_config_store_dir=" + pnpmStore(cache),
	}
	if in.tier != Off {
		env = append(env,
			"LSAN_OPTIONS=detect_leaks=0", // the leak check needs ptrace, and kills the program without it
			// Npm and pnpm would wait 70 s for a connection that the sandbox will refuse again.
			"npm_config_fetch_retry_mintimeout=100", "npm_config_fetch_retry_maxtimeout=500",
			"pnpm_config_fetch_retry_mintimeout=100", "pnpm_config_fetch_retry_maxtimeout=500")
	}
	if !strings.ContainsAny(cache, " \t") { // Maven splits its options at spaces
		env = append(env, "MAVEN_OPTS=-Dmaven.repo.local="+filepath.Join(cache, "maven"))
	}
	if in.tier != Namespaces && in.tier != Off && !strings.ContainsAny(s.temp(), " \t") {
		env = append(env, "JAVA_TOOL_OPTIONS=-Djava.io.tmpdir="+s.temp()) // Java ignores TMPDIR, and these tiers have no /tmp
	}
	if os.Geteuid() == 0 {
		env = append(env, "TAR_OPTIONS=--no-same-owner") // root's tar fails if it cannot give files away
	}
	if runtime.GOOS == "windows" {
		env = append(env, "USERPROFILE="+s.home(), "TEMP="+s.temp(), "TMP="+s.temp(), "LOCALAPPDATA="+cache)
	}
	return env
}
