// Package tokens keeps the bearer tokens of a server's users.
//
// Each token is one file, named by the token's SHA-256. So there is nothing to
// lock and nothing to reload: any number of processes can share the folder, and
// a token ends for all of them when its file is removed.
package tokens

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/text/textfile"
)

// ErrUnknown is the error of a token that was never made, was revoked or has expired.
var ErrUnknown = errors.New("the token is not valid: it may have been revoked, or have expired")

const (
	suffix      = ".json"
	idLength    = 12
	maxFileSize = 16 << 10
)

// A Token is what is known of one. The secret itself is not kept.
type Token struct {
	// ID is the start of the secret's hash.
	ID      string    `json:"id,omitempty"`
	Tenant  string    `json:"tenant"`
	User    string    `json:"user"`
	Role    string    `json:"role"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
}

// A Dir is a folder of tokens, which need not exist.
type Dir string

// NewSecret returns a secret of 130 random bits, which is why a fast hash will do.
func NewSecret() string { return "belay_" + strings.ToLower(rand.Text()) }

func fileName(secret string) string {
	return fmt.Sprintf("%x%s", sha256.Sum256([]byte(secret)), suffix)
}

// Create stores a token, and returns its secret and its id.
func (d Dir) Create(t Token) (secret, id string, err error) {
	t.Created = time.Now().UTC().Truncate(time.Second)
	data, err := json.Marshal(t)
	if err == nil {
		err = os.MkdirAll(string(d), 0o700)
	}
	if err != nil {
		return "", "", err
	}
	f, err := os.CreateTemp(string(d), "new-")
	if err != nil {
		return "", "", err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(append(data, '\n'))
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return "", "", err
	}
	secret = NewSecret()
	if err := os.Rename(f.Name(), filepath.Join(string(d), fileName(secret))); err != nil {
		return "", "", err
	}
	d.sync()
	return secret, fileName(secret)[:idLength], nil
}

// Find returns the token of a secret, as the folder has it now.
func (d Dir) Find(secret string) (Token, error) {
	t, err := d.read(fileName(secret))
	if errors.Is(err, fs.ErrNotExist) || err == nil && !t.Expires.IsZero() && time.Now().After(t.Expires) {
		return Token{}, ErrUnknown
	}
	return t, err
}

// List returns the tokens, oldest first. It goes on past a damaged one, and reports it.
func (d Dir) List() ([]Token, error) {
	names, err := d.names()
	list := []Token{}
	for _, name := range names {
		if t, readErr := d.read(name); readErr == nil {
			list = append(list, t)
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	slices.SortFunc(list, func(a, b Token) int { return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID)) })
	return list, err
}

// Revoke ends the token with an id or a secret, and returns its id.
func (d Dir) Revoke(idOrSecret string) (id string, err error) {
	names, err := d.names()
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if strings.EqualFold(name[:idLength], idOrSecret) || name == fileName(idOrSecret) {
			defer d.sync()
			return name[:idLength], os.Remove(filepath.Join(string(d), name))
		}
	}
	return "", ErrUnknown
}

func (d Dir) names() (names []string, err error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if hash, ok := strings.CutSuffix(entry.Name(), suffix); ok && len(hash) == 2*sha256.Size {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (d Dir) read(name string) (t Token, err error) {
	path := filepath.Join(string(d), name)
	data, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return Token{}, err
	}
	if err := json.Unmarshal(data, &t); err != nil || t.User == "" {
		return Token{}, fmt.Errorf("%s is damaged: revoke the token %s, and make another", path, name[:idLength])
	}
	t.ID = name[:idLength]
	return t, nil
}

// sync keeps a revoked token from coming back after a power cut, where the system can.
func (d Dir) sync() {
	if f, err := os.Open(string(d)); err == nil {
		_ = f.Sync()
		f.Close()
	}
}
