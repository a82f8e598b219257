package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/belay/belay/sandbox/internal/confine"
)

// A policy gathers what is to be opened and guarded, in any order.
type policy struct {
	*paths
	wanted []confine.Rule
	links  []confine.Link
	evict  []string
	// guardedGit has the hooks and settings of the repositories at the top of the writable paths.
	guardedGit []string
}

func systemFolders() []string {
	if runtime.GOOS == "darwin" {
		return append([]string{
			"/usr", "/bin", "/sbin", "/opt", "/etc", "/nix/store", "/System/Library", "/System/Cryptexes",
			"/System/Volumes/Preboot/Cryptexes", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Apple",
			"/Applications/Xcode.app", "/var/db/timezone", "/var/db/dyld", "/var/select",
		}, xcodePaths("/var/db/xcode_select_link", "/var/select/developer_dir")...)
	}
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/etc", "/nix/store", "/gnu/store",
		"/var/cache/fontconfig", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage",
	}
}

// policy starts with the system, the configuration and the scratch folder.
func (p *paths) policy(scratch string) *policy {
	y := &policy{paths: p}
	for _, folder := range systemFolders() {
		y.offer(folder)
	}
	// Hide a service's home in /opt or /usr, unless it is a system folder such as /usr/sbin.
	if y.readable(p.home) && !p.writable(p.home) && !inAny(p.read, p.home) && ownedByUs(p.home) && strings.Count(p.home, "/") > 1 {
		y.add(confine.Hide, place{path: p.home})
	}
	for _, path := range rootSecrets() {
		if !inAny(p.read, path) && !p.writable(path) {
			y.add(confine.Hide, place{path: path})
		}
	}
	y.add(confine.Write, p.write...)
	y.add(confine.Write, place{path: scratch})
	y.add(confine.Read, p.read...)
	y.add(confine.ReadOnly, p.readOnly...)
	y.add(confine.ReadOnly, locate(filepath.Join(p.workspace, "belay.toml")), locate(filepath.Join(p.workspace, ".belay")))
	y.add(confine.Hide, p.hide...)
	return y
}

// rootSecrets lists the well-known secrets in /etc. File modes keep them from other
// users, but root owns them, and reads them without any capability.
func rootSecrets() (paths []string) {
	if os.Geteuid() != 0 {
		return nil
	}
	paths, _ = filepath.Glob("/etc/ssh/*_key")
	for _, name := range []string{
		"shadow", "shadow-", "gshadow", "gshadow-", "security/opasswd", "sudoers", "sudoers.d", "krb5.keytab",
		"ssl/private", "pki/tls/private", "letsencrypt", "wireguard", "NetworkManager/system-connections",
		"apt/auth.conf", "apt/auth.conf.d", "kubernetes", "rancher", "credstore",
	} {
		if found := locate("/etc/" + name); found.exists {
			paths = append(paths, found.path)
		}
	}
	return paths
}

func (y *policy) add(access confine.Access, places ...place) {
	for _, p := range places {
		if p.path == "/" && access.Grants() {
			y.addTopFolders(access)
			continue
		}
		y.wanted = append(y.wanted, confine.Rule{Path: p.path, Access: access})
		for _, link := range p.links {
			if !access.Grants() {
				// Guarding a file is no use if the link that leads to it can be replaced.
				y.wanted = append(y.wanted, confine.Rule{Path: link.Path, Access: confine.ReadOnly})
			} else if !slices.Contains(y.links, link) {
				y.links = append(y.links, link)
			}
		}
	}
}

// addTopFolders grants "/", but for the parts of which the sandbox has its own.
func (y *policy) addTopFolders(access confine.Access) {
	entries, _ := os.ReadDir("/")
	for _, entry := range entries {
		if found := locate("/" + entry.Name()); found.exists && !slices.Contains([]string{"/", "/proc", "/dev"}, found.path) {
			y.add(access, found)
		}
	}
}

// offer opens a path to reading that the user did not name, and reports whether it did.
// It never opens the home, what is hidden, or a place that a command could have chosen.
func (y *policy) offer(path string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	found := locate(path)
	if !found.exists || found.path == "/" || confine.Within(y.home, found.path) && !slices.Contains(systemFolders(), path) ||
		y.tainted(found) || inAny(y.hide, found.path) || y.behindHiddenLink(found) {
		return false
	}
	y.add(confine.Read, found)
	return true
}

// withhold hides a path, unless the user has opened it.
func (y *policy) withhold(path string) {
	found := locate(path)
	if filepath.IsAbs(path) && found.exists && !y.isNamed(found.path) && !y.tainted(found) {
		y.add(confine.Hide, place{path: found.path})
	}
}

func (y *policy) readable(path string) bool { return confine.AccessTo(y.wanted, path) != confine.Hide }

// rules returns the rules that change something, outermost first, with a pin for each
// writable folder on the way to a guard.
func (y *policy) rules() (rules []confine.Rule) {
	wanted := slices.Clone(y.wanted)
	slices.SortFunc(wanted, outermostFirst)
	for _, r := range slices.Compact(wanted) {
		// A stronger rule takes the place of one for the same path.
		if last := len(rules) - 1; last >= 0 && rules[last].Path == r.Path {
			if r.Access == confine.ReadOnly && rules[last].Access.Grants() {
				rules[last].Access = confine.Read
				continue
			}
			rules = rules[:last]
		}
		switch around := confine.AccessTo(rules, r.Path); {
		case r.Access == confine.Read && around != confine.Hide,
			r.Access == confine.ReadOnly && around != confine.Write,
			r.Access == around:
		default:
			rules = append(rules, r)
		}
	}
	for _, r := range rules {
		for dir := filepath.Dir(r.Path); !r.Access.Grants() && confine.AccessTo(rules, dir) == confine.Write; dir = filepath.Dir(dir) {
			if slices.ContainsFunc(rules, func(r confine.Rule) bool { return r.Path == dir }) {
				break
			}
			rules = append(rules, confine.Rule{Path: dir, Access: confine.Pin})
		}
	}
	slices.SortFunc(rules, outermostFirst)
	return rules
}

func outermostFirst(a, b confine.Rule) int {
	return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.Access, b.Access))
}
