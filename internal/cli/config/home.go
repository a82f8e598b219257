package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Home is where Belay keeps its state.
type Home struct {
	Dir string
	// Config is the user's config file, which need not exist.
	Config string
	// Postgres is the URL of the database that keeps the sessions, if SQLite does not.
	Postgres string
}

// FindHome returns BELAY_HOME, which then holds the config too, or else the
// user's data and config folders.
func FindHome(env Env) (Home, error) {
	if dir := env.Get("BELAY_HOME"); dir != "" {
		dir, err := filepath.Abs(dir)
		return Home{dir, filepath.Join(dir, "config.toml"), env.Get("BELAY_STORE")}, err
	}
	home, err := os.UserHomeDir()
	config, configErr := os.UserConfigDir()
	if err := cmp.Or(err, configErr); err != nil {
		return Home{}, fmt.Errorf("%w: set BELAY_HOME to a folder for Belay's state", err)
	}
	data := filepath.Join(home, ".local", "share")
	if xdg := env.Get("XDG_DATA_HOME"); filepath.IsAbs(xdg) {
		data = xdg
	} else if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		data = config
	}
	return Home{filepath.Join(data, "belay"), filepath.Join(config, "belay", "config.toml"), env.Get("BELAY_STORE")}, nil
}

// Make creates the folder if need be, and keeps it to its owner.
func (h Home) Make() error {
	err := os.MkdirAll(h.Dir, 0o700)
	// A sticky folder such as /tmp is shared, so its mode is left alone.
	if info, statErr := os.Stat(h.Dir); err == nil && statErr == nil && info.Mode().Perm() != 0o700 && info.Mode()&fs.ModeSticky == 0 {
		_ = os.Chmod(h.Dir, 0o700) // a mounted volume may be someone else's, and the files are private anyway
	}
	if err != nil {
		return fmt.Errorf("%w: set BELAY_HOME to a folder that you can write", err)
	}
	return nil
}

// Store is the path of the sessions' database.
func (h Home) Store() string { return filepath.Join(h.Dir, "belay.db") }

// Cache is the folder of a workspace's build caches.
func (h Home) Cache(workspace string) string {
	return filepath.Join(h.Dir, "cache", hash([]byte(workspace))[:16])
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (h Home) trustFile(path string) string {
	return filepath.Join(h.Dir, "trusted", hash([]byte(path)))
}

// A record holds the path and the hash, so trust ends when the file moves or changes.
func trustRecord(path string, data []byte) string { return hash(data) + "  " + path + "\n" }

func (h Home) trusts(path string, data []byte) bool {
	record, err := os.ReadFile(h.trustFile(path))
	return err == nil && string(record) == trustRecord(path, data)
}

// Trust lets a workspace's belay.toml, as it is now, set anything. It returns the
// file's path and text.
func (h Home) Trust(workspace string) (path string, data []byte, err error) {
	if workspace, err = resolveWorkspace(workspace); err != nil {
		return "", nil, err
	}
	path, data, err = readProjectFile(workspace, projectFile, maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil, fmt.Errorf("there is no %s to trust", path)
	} else if err != nil {
		return "", nil, err
	}
	if _, _, err := parseFile(data); err != nil {
		return "", nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := errors.Join(h.Make(), os.MkdirAll(filepath.Dir(h.trustFile(path)), 0o700)); err != nil {
		return "", nil, err
	}
	return path, data, os.WriteFile(h.trustFile(path), []byte(trustRecord(path, data)), 0o600)
}

// Distrust undoes [Home.Trust].
func (h Home) Distrust(workspace string) (path string, err error) {
	if workspace, err = resolveWorkspace(workspace); err != nil {
		return "", err
	}
	path, _, _ = readProjectFile(workspace, projectFile, maxFileSize)
	if err := os.Remove(h.trustFile(path)); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	return path, nil
}
