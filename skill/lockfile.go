package skill

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/textfile"
)

const (
	lockName    = "skills.lock"
	maxLockSize = 1 << 20
)

type lockFile struct {
	Version int         `json:"version"`
	Skills  []Installed `json:"skills"`
}

func readLock(dir string) (lockFile, error) {
	path := filepath.Join(dir, lockName)
	if info, err := os.Lstat(path); err != nil {
		return lockFile{}, fmt.Errorf("%s: %w", path, withoutPath(err))
	} else if !info.Mode().IsRegular() {
		return lockFile{}, fmt.Errorf("%s is not a regular file", path)
	}
	data, err := textfile.Read(path, maxLockSize)
	if err != nil {
		return lockFile{}, err
	}
	lock, err := parseLock(data)
	if err != nil {
		return lockFile{}, fmt.Errorf("%s: %w: mend it, or remove it and install the skills anew", path, err)
	}
	return lock, nil
}

func parseLock(data []byte) (lock lockFile, err error) {
	if err := json.Unmarshal(data, &lock); err != nil {
		return lock, jsonx.Explain(data, err)
	}
	if lock.Version != 1 {
		return lock, fmt.Errorf("it has version %d, and only 1 is known", lock.Version)
	}
	for i := range lock.Skills {
		s := &lock.Skills[i]
		s.Name, s.Source = strings.TrimSpace(s.Name), strings.TrimSpace(s.Source)
		s.Hash, err = parseHash(s.Hash)
		switch {
		case checkName(s.Name) != nil || s.Source == "":
			return lock, fmt.Errorf("entry %d needs a name and a source", i+1)
		case err != nil:
			return lock, fmt.Errorf("skill %s: %w", s.Name, err)
		case lock.index(s.Name) != i:
			return lock, fmt.Errorf("it lists %s twice", s.Name)
		}
	}
	return lock, nil
}

func (l *lockFile) index(name string) int {
	return slices.IndexFunc(l.Skills, func(s Installed) bool { return key(s.Name) == key(name) })
}

func (l *lockFile) put(s Installed) {
	if i := l.index(s.Name); i >= 0 {
		l.Skills[i] = s
	} else {
		l.Skills = append(l.Skills, s)
	}
}

func (l *lockFile) write(dir string) error {
	l.Version = 1
	slices.SortFunc(l.Skills, func(a, b Installed) int { return strings.Compare(key(a.Name), key(b.Name)) })
	var text bytes.Buffer
	data, err := jsonx.Marshal(l)
	if err == nil {
		err = json.Indent(&text, append(data, '\n'), "", "  ")
	}
	if err != nil {
		return err
	}
	staged := filepath.Join(dir, newID(stagePrefix))
	defer os.Remove(staged)
	if err := writeNew(staged, &text, 0o644); err != nil {
		return err
	}
	return os.Rename(staged, filepath.Join(dir, lockName))
}
