package cli

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/tokens"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/server"
)

// The roles of tokens.
const (
	roleViewer   = "viewer"   // reads everyone's sessions
	roleMember   = "member"   // reads, starts, steers, stops and forks its own
	roleOperator = "operator" // does all that to anyone's, settles approvals, and deletes
)

func roleAllows(role string, r *http.Request) bool {
	switch {
	case r.Method == http.MethodDelete || r.Pattern == "POST /v1/sessions/{id}/approvals":
		return role == roleOperator
	case r.Method == http.MethodPost:
		return role == roleOperator || role == roleMember
	}
	return true
}

func allowOthers(_ *http.Request, caller belay.Caller) bool {
	return caller.Role == roleOperator || caller.Role == roleViewer
}

// An authenticator admits the server's owner, and the holders of stored tokens.
type authenticator struct {
	owner     belay.Caller
	ownerSum  [sha256.Size]byte
	generated string // the owner's token, unless it was given
	tokens    tokens.Dir
}

func (p process) newAuthenticator(s *config.Settings, tokensFlag string) (*authenticator, error) {
	a := &authenticator{owner: belay.Caller{User: userName(), Role: roleOperator}, tokens: tokensDir(s.Home, tokensFlag)}
	secret := strings.TrimSpace(p.env.Get("BELAY_TOKEN"))
	if secret == "" {
		secret = tokens.NewSecret()
		a.generated = secret
	}
	a.ownerSum = sha256.Sum256([]byte(secret))
	if tokensFlag != "" {
		if err := guardTokens(s, string(a.tokens)); err != nil {
			return nil, err
		}
	}
	return a, os.Unsetenv("BELAY_TOKEN") // or a command that inherited it could approve its own calls
}

// guardTokens keeps a folder outside Belay's home from models, which could make themselves a token there.
func guardTokens(s *config.Settings, dir string) error {
	resolved, err := fspath.Resolve(s.Workspace, dir)
	if err != nil {
		return err
	}
	for _, open := range append([]string{s.Workspace}, s.Sandbox.Write...) {
		if root, err := fspath.Resolve(s.Workspace, open); err == nil && fspath.Covers([]string{root}, resolved) {
			return fmt.Errorf("--tokens %s lies in %s, where a model can write: keep the tokens elsewhere", dir, root)
		}
	}
	s.Sandbox.Hide = append(s.Sandbox.Hide, resolved)
	return os.MkdirAll(resolved, 0o700)
}

func (a *authenticator) authenticate(r *http.Request) (belay.Caller, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	secret = strings.TrimSpace(secret)
	if !strings.EqualFold(scheme, "Bearer") || secret == "" {
		return belay.Caller{}, errors.New(`a token is needed: send the header "Authorization: Bearer TOKEN"`)
	}
	if sum := sha256.Sum256([]byte(secret)); subtle.ConstantTimeCompare(sum[:], a.ownerSum[:]) == 1 {
		return a.owner, nil
	}
	t, err := a.tokens.Find(secret)
	switch {
	case errors.Is(err, tokens.ErrUnknown):
		return belay.Caller{}, err
	case err != nil:
		return belay.Caller{}, fmt.Errorf("%w: %w", server.ErrUnavailable, err)
	case !roleAllows(t.Role, r):
		return belay.Caller{}, fmt.Errorf("%w: a token with the role %s cannot do this", server.ErrForbidden, t.Role)
	}
	return belay.Caller{Tenant: t.Tenant, User: t.User, Role: t.Role}, nil
}
