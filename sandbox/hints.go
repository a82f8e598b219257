package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/belay/belay"
	"github.com/belay/belay/sandbox/internal/confine"
	"github.com/belay/belay/sandbox/internal/netproxy"
)

const (
	maxHints = 4
	// hintWindow is how much of each end of the output is searched.
	hintWindow  = 32 << 10
	maxHintPath = 512
)

// Hints says, in a sentence each, where the sandbox is the likely cause of a command's
// failure and which flag of the belay command would allow it: --allow-read, --allow-write
// and --allow-net are [Config]'s Read, Write and Net. Call it soon after the command, before Close.
// They also say what the sandbox undid. A pipe or "|| true" hides a failure, so exit code 0 rules out none.
// Hints are guesses, drawn in part from the output: they are for notes, never for facts.
func (s *Sandbox) Hints(p belay.Process, output string) []string {
	s.mu.Lock()
	in := s.warm
	var proxy *netproxy.Proxy
	if in != nil && in.network.address != "" {
		proxy = in.network.proxy
	}
	s.mu.Unlock()
	if in == nil {
		return nil
	}
	output += "\n" + p.PreExecFailure
	if len(output) > 2*hintWindow {
		output = output[:hintWindow] + "\n" + output[len(output)-hintWindow:]
	}
	hints := refusedHosts(proxy, p, output)
	if in.tier != Off {
		if len(hints) == 0 {
			hints = append(hints, networkHint(in, proxy != nil, output))
		}
		hints = append(hints, s.gitHint(output), traceHint(output))
		for line := range strings.Lines(output) {
			hints = append(hints, s.pathHint(in, line))
		}
	}
	hints = slices.Insert(hints, 0, s.limitHint(p, output))
	if p.OrphansKilled {
		hints = slices.Insert(hints, 0, "What the command left running was killed when it ended. To keep a server, run it as a background job, without & or nohup.")
	}
	var unique []string
	for _, hint := range hints {
		if hint != "" && len(unique) < maxHints && !slices.Contains(unique, hint) {
			unique = append(unique, hint)
		}
	}
	return append(in.cleanup.takeNotes(), unique...)
}

func failed(p belay.Process) bool {
	return p.ExitCode == nil || *p.ExitCode != 0 || p.StageExitCode != 0
}

// refusedHosts returns hints for the hosts that the proxy refused. Commands share the
// proxy, so it matches refusals to this one by time and output. A refusal can matter even
// after exit code 0: curl prints an error page and succeeds.
func refusedHosts(proxy *netproxy.Proxy, p belay.Process, output string) (hints []string) {
	if proxy == nil {
		return nil
	}
	ran := time.Duration(p.DurationMS)*time.Millisecond + 50*time.Millisecond
	for _, r := range slices.Backward(proxy.Refusals()) {
		recent, named := time.Since(r.Time) < ran, strings.Contains(output, r.Target.Host)
		if failed(p) && (recent || named) || recent && (named || strings.Contains(output, "403")) {
			hints = append(hints, "T"+r.Error()[1:]+".")
		}
	}
	return hints
}

func (s *Sandbox) limitHint(p belay.Process, output string) string {
	switch l := s.limits; {
	case p.ResourceLimit == confine.LimitCPUTime:
		return fmt.Sprintf("The command used up its %v of CPU time: --limit-cpu would raise that.", l.CPUTime)
	case p.ResourceLimit == confine.LimitMemory:
		return fmt.Sprintf("The command held more than its %d MiB of memory: --limit-memory would raise that.", l.Memory>>20)
	case p.ResourceLimit == confine.LimitProcesses:
		return fmt.Sprintf("The command had more than its %d processes and threads: --limit-processes would raise that.", l.Processes)
	case p.ResourceLimit == confine.LimitFileSize || l.FileSize > 0 && mentions(output, "file too large", "file size limit exceeded"):
		return fmt.Sprintf("A file may grow to at most %d bytes: --limit-file-size would raise that.", l.FileSize)
	case p.ResourceLimit == confine.LimitOpenFiles || l.OpenFiles > 0 && mentions(output, "too many open files"):
		return fmt.Sprintf("A process may have at most %d files open: --limit-open-files would raise that.", l.OpenFiles)
	}
	return ""
}

func networkHint(in *instance, hasProxy bool, output string) string {
	unreachable := mentions(output, "network is unreachable", "not resolve host", "n't resolve host", "failure resolving", "name resolution", "name or service not known",
		"no such host", "eai_again", "getaddrinfo enotfound", "enetunreach", "unknownhostexception", "dial udp", "dns error", "nodename nor servname")
	// It is all that pip says, since it is told not to retry.
	unreachable = unreachable || !hasProxy && mentions(output, "(from versions: none)")
	refused := mentions(output, "connection refused", "econnrefused", "couldn't connect to server", "could not connect to server")
	switch {
	case in.tier == LandlockOnly && (unreachable || refused || mentions(output, "socket: permission denied", "listen eacces", "connect eacces") ||
		mentions(output, "socket") && mentions(output, "permission denied")):
		return "The landlock-only tier has no network, not even a loopback. The other tiers have one, and honour --allow-net HOST."
	case in.tier == Landlock && !unreachable && mentions(output, "socket: permission denied"):
		return "The landlock tier has no UDP and no raw sockets, and on older kernels not every kind of Unix socket. --sandbox namespaces has UDP and Unix sockets."
	case unreachable && hasProxy:
		return "The sandbox reaches the hosts of --allow-net only through the proxy in HTTPS_PROXY, which this program seems not to use."
	case unreachable:
		return "The sandbox has no network: --allow-net HOST would open a host."
	case refused:
		return "The host's loopback is out of the sandbox's reach: if the server runs outside, --allow-net localhost:PORT would open it."
	}
	return ""
}

func traceHint(output string) string {
	if mentions(output, "leaksanitizer has encountered a fatal error", "ptrace: operation not permitted", "could not trace the inferior", "ptrace_traceme") {
		return "The sandbox refuses ptrace, which debuggers and LeakSanitizer need: only --sandbox off allows it."
	}
	return ""
}

func (s *Sandbox) gitHint(output string) string {
	if mentions(output, "unable to unlink", "unable to create file") && s.Checkout() != "" {
		return fmt.Sprintf("Git cannot change files outside the workspace, so it may have stopped halfway: see git status and git stash list. "+
			"Name the workspace's files, as in git stash -- . or pre-commit run --files. --allow-write %s would open the rest.", display(s.Checkout()))
	}
	if !mentions(output, "not a git repository") {
		return ""
	}
	for dir := s.paths.workspace; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			if s.paths.writable(dir) {
				break
			}
			return fmt.Sprintf("The workspace is part of a repository that lies outside the sandbox: --allow-write %s would open it.", display(dir))
		}
	}
	return ""
}

// pathHint explains a line that reports a path as refused or missing.
func (s *Sandbox) pathHint(in *instance, line string) string {
	writing := mentions(line, "read-only file system", "erofs", "resource busy", "cannot create", "cannot touch") ||
		mentions(line, "mkdir") && mentions(line, "denied", "not permitted", "eacces", "no such file", "enoent")
	denied := writing || mentions(line, "permission denied", "operation not permitted", "eacces")
	if !denied && !mentions(line, "no such file", "enoent", "not found", "cannot open", "cannot find") {
		return ""
	}
	// Git names the file from the top of its checkout, which need not be the workspace.
	if denied && mentions(line, "could not write config file") {
		return "The repository's config is kept read-only, so git saved no setting, remote or upstream. Name the remote and branch each time, or use git -c NAME=VALUE."
	}
	guarded := func(name string) bool {
		path := filepath.Join(s.paths.workspace, name)
		return denied && slices.ContainsFunc(in.rules, func(r confine.Rule) bool {
			return r.Path == path && (r.Access == confine.ReadOnly || r.Access == confine.Hide)
		})
	}
	// The last path on a line is the object. The first is often the program that complains.
	for _, path := range slices.Backward(pathsIn(line, guarded)) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(s.paths.workspace, path)
		}
		path = filepath.Clean(path)
		if confine.Within(path, in.scratch.home()) && !denied {
			return "HOME is a private folder in the sandbox: --env HOME, with --allow-read PATH, would show files of the real one."
		}
		if confine.Within(path, "/proc") || confine.Within(path, "/dev") {
			continue
		}
		switch access := accessThroughLinks(in.rules, path); {
		case access == confine.Write:
			return ""
		case access == confine.ReadOnly && denied && inAny(s.paths.protected, path):
			return fmt.Sprintf("The user has protected %s, so it cannot be changed.", display(path))
		case access == confine.ReadOnly && denied:
			return fmt.Sprintf("%s is kept read-only, since it can make programs run outside the sandbox. No flag opens it.", display(path))
		case access == confine.Read && denied:
			return fmt.Sprintf("%s is read-only in the sandbox: --allow-write %s would allow writing.", display(path), display(filepath.Dir(path)))
		case access != confine.Hide:
			return ""
		case denied && filepath.Dir(path) == "/tmp" && in.tier != Namespaces:
			return "/tmp is closed in this tier: use $TMPDIR, or --allow-write /tmp would open it."
		case inAny(s.paths.hide, path):
			return fmt.Sprintf("%s is hidden from the sandbox. No flag opens it.", display(path))
		case writing:
			return fmt.Sprintf("%s is outside the sandbox: --allow-write %s would allow writing.", display(path), display(filepath.Dir(path)))
		case denied || plausible(path):
			return fmt.Sprintf("%s is outside the sandbox: --allow-read %[1]s would allow reading, and --allow-write writing.", display(path))
		}
	}
	return ""
}

// accessThroughLinks is [confine.AccessTo] with links followed: /bin/sh is readable where
// /bin links to /usr/bin.
func accessThroughLinks(rules []confine.Rule, path string) confine.Access {
	top, rest, _ := strings.Cut(path[1:], "/")
	if access := confine.AccessTo(rules, path); access != confine.Hide {
		return access
	}
	return confine.AccessTo(rules, filepath.Join(locate("/"+top).path, rest))
}

// plausible reports whether a missing path could exist outside. It looks no deeper than
// the top folder, or a command could learn the names of the user's files by printing guesses.
func plausible(path string) bool {
	parts := strings.SplitN(path, "/", 4)
	depth := 2
	if len(parts) > 2 && parts[1] == "tmp" { // the sandbox has a /tmp too
		depth = 3
	}
	_, err := os.Lstat(strings.Join(parts[:min(depth, len(parts))], "/"))
	return err == nil
}

// pathsIn returns the words of a line, and the quoted phrases, that look like paths or are known as files.
func pathsIn(line string, known func(name string) bool) (paths []string) {
	for i, part := range strings.Split(strings.NewReplacer("‘", "'", "’", "'", `"`, "'", "`", "'").Replace(line), "'") {
		words := []string{part}
		if i%2 == 0 || !strings.HasPrefix(part, "/") {
			words = strings.FieldsFunc(part, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(":,;()[]=", r) })
		}
		for _, word := range words {
			if len(word) > 1 && len(word) <= maxHintPath && !strings.HasPrefix(word, "//") && (strings.Contains(word, "/") || known(word)) {
				paths = append(paths, word)
			}
		}
	}
	return paths
}

func mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// display quotes a path that is more than plain letters, so that it stays text on a
// terminal, and one word if pasted into a shell.
func display(path string) string {
	if !strings.ContainsFunc(path, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-+@:~", r)
	}) {
		return path
	}
	escaped := strconv.Quote(path)
	return "'" + strings.ReplaceAll(escaped[1:len(escaped)-1], "'", `'\''`) + "'"
}
