package sandbox

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/belay/belay/internal/safefs/nofollow"
)

// pnpmStores lets commands and the user share a node_modules. Pnpm records its store there,
// and refuses to go on with another. Commands must not write to the user's store, so the
// record names the sandbox's while they run, and the user's otherwise.
type pnpmStores struct {
	workspace, own, users string
	// recorded has the store that each node_modules named before.
	recorded map[string]string
}

func (p *paths) newPnpmStores(home, cache string) *pnpmStores {
	data, config := ".local/share", ".config"
	if runtime.GOOS == "darwin" {
		data, config = "Library", "Library/Preferences"
	}
	s := &pnpmStores{workspace: p.workspace, own: pnpmStore(cache), recorded: map[string]string{}}
	// Not npm_config_store_dir, of which npm would warn at every start.
	if folder := filepath.Join(home, config, "pnpm"); os.MkdirAll(folder, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(folder, "rc"), []byte("store-dir="+s.own+"\n"), 0o600)
	}

	data = cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(p.home, data))
	config = cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(p.home, config))
	s.users = filepath.Join(cmp.Or(os.Getenv("PNPM_HOME"), filepath.Join(data, "pnpm")), "store")
	for line := range strings.Lines(p.userSetting(filepath.Join(config, "pnpm", "rc")) + "\n" + p.userSetting(filepath.Join(p.home, ".npmrc"))) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "store-dir" {
			s.users = p.expandHome(strings.TrimSpace(value))
		}
	}
	s.users = cmp.Or(os.Getenv("npm_config_store_dir"), s.users)
	return s
}

func pnpmStore(cache string) string { return filepath.Join(cache, "belay-pnpm-store") }

// lend has each node_modules name the sandbox's store.
func (s *pnpmStores) lend(folders []string) {
	for _, folder := range folders {
		s.rewrite(folder, func(store string) string {
			if store != pnpmStore(filepath.Dir(store)) { // another sandbox's is not the user's either
				s.recorded[folder] = store
			}
			return s.own
		})
	}
}

// restore has each node_modules name the user's store.
func (s *pnpmStores) restore(folders []string) {
	for _, folder := range folders {
		s.rewrite(folder, func(store string) string {
			if store != s.own {
				return store
			}
			return cmp.Or(s.recorded[folder], s.users)
		})
	}
}

// rewrite changes the store in a folder's record, and keeps the version that ends its path.
// The record is YAML or JSON, with a line for each setting.
func (s *pnpmStores) rewrite(folder string, change func(store string) string) {
	const record, maxRecord = ".modules.yaml", 16 << 20
	dir, err := nofollow.Open(s.workspace, folder, false)
	if err != nil {
		return
	}
	defer dir.Close()
	f, info, err := dir.Open(record)
	if err != nil {
		return
	}
	data, err := io.ReadAll(io.LimitReader(f, maxRecord))
	f.Close()
	if err != nil || len(data) == maxRecord {
		return
	}
	if text := withStore(string(data), change); text != string(data) {
		_ = dir.Replace(record, info, []byte(text), info.Mode().Perm())
	}
}

func withStore(record string, change func(store string) string) string {
	for line := range strings.Lines(record) {
		key, value, _ := strings.Cut(line, ":")
		path := strings.Trim(value, " \"',\r\n")
		if strings.Trim(key, ` "`) == "storeDir" && filepath.IsAbs(path) {
			changed := key + ":" + strings.Replace(value, path, filepath.Join(change(filepath.Dir(path)), filepath.Base(path)), 1)
			return strings.Replace(record, line, changed, 1)
		}
	}
	return record
}
