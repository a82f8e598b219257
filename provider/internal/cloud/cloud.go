// Package cloud joins package provider to the packages that hold a vendor's credential
// library, so that only a program which imports one of those links its library.
package cloud

import (
	"context"
	"net/http"

	"github.com/belay/belay/provider/internal/wire"
)

// Openers has an entry for each prefix whose package is linked. Only init functions write to it.
var Openers = map[string]func(Settings) (*Access, error){}

// SignIns is like Openers, for a prefix that needs its package only where it has no key.
// fetch gets a token for host, and source says from where, for a person.
var SignIns = map[string]func(host string) (source string, fetch func(context.Context) (string, error)){}

// Settings are what the user has said of a model.
type Settings struct {
	Model   string
	BaseURL string
	// HasKey reports that the user gave a key or a token, so that none is looked for.
	HasKey bool
}

// Access is the way to one model.
type Access struct {
	Format wire.Format
	// Wire names the format in the origin of its provider data.
	Wire    string
	BaseURL string
	Header  http.Header // holds no secret

	// KeyEnv is the variable that holds an API key, and KeyHeader replaces the format's.
	KeyEnv, KeyHeader string

	// Token, if set, is called for each request in place of a key, and caches what it can.
	// Source says where the token is from, for a person.
	Token  func(context.Context) (string, error)
	Source string
	// Sign, if set, authorizes a request whose body is the pieces. The token is then only
	// kept out of errors, and may be empty.
	Sign func(ctx context.Context, r *http.Request, pieces [][]byte) error
}
