package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
)

// A keyring holds the present key, and fetches a new one when it is refused.
type keyring struct {
	source  string // where the key is from, or should be, for a person
	fetch   func(context.Context) (string, error)
	token   func(context.Context) (string, error) // replaces fetch where a library keeps and renews the key
	turn    chan struct{}                         // held while fetching
	current atomic.Pointer[Secret]
}

// newKeyring finds the key. It may be absent if the request has another credential.
func newKeyring(c Config, p preset, otherCredential bool) (*keyring, error) {
	if c.KeyFunc != nil {
		return fetching("the key command", c.KeyFunc), nil
	}
	k, key := &keyring{source: "the provider's settings"}, c.Key.value()
	if name := cmp.Or(c.KeyEnv, p.keyEnv); key == "" && name != "" {
		if looksLikeKey(name) {
			return nil, errors.New("the key variable must be the name of an environment variable, not the key itself")
		}
		k.source, key = name, getenv(name)
		if key == "" && (c.KeyEnv != "" || !p.keyOptional && !otherCredential) {
			if c.BaseURL != p.baseURL {
				return nil, fmt.Errorf("no key: set %s (to anything, if the server needs none)", name)
			}
			return nil, fmt.Errorf("no key: set %s", name)
		}
	}
	return k, k.set(key)
}

func fetching(source string, fetch func(context.Context) (string, error)) *keyring {
	return &keyring{source: source, fetch: fetch, turn: make(chan struct{}, 1)}
}

// looksLikeKey spots a key in the place of a variable's name, which errors repeat.
func looksLikeKey(name string) bool {
	return strings.ContainsFunc(name, func(r rune) bool { return !isWordRune(r) }) ||
		len(name) >= 24 && name != strings.ToUpper(name) && strings.ContainsAny(name, "0123456789")
}

func (k *keyring) set(key string) error {
	key = strings.Trim(key, " \t\r\n\uFEFF")
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return fmt.Errorf("the key from %s holds a line break or a character that is not ASCII: it must be the key alone", k.source)
	}
	k.current.Store(new(NewSecret(key)))
	return nil
}

// get returns a key other than refused, if it can. Callers who were refused the
// same key share one fetch.
func (k *keyring) get(ctx context.Context, refused *Secret, timeout time.Duration) (*Secret, error) {
	if k.token != nil {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		token, err := k.token(ctx)
		if err != nil {
			return nil, fmt.Errorf("nothing from %s: %w", k.source, err)
		}
		return new(NewSecret(token)), nil
	}
	if key := k.current.Load(); k.fetch == nil || key != nil && key != refused {
		return key, nil
	}
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if key := k.current.Load(); key != nil && key != refused {
		return key, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	key, err := k.fetch(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s failed: %w", k.source, err)
	}
	if strings.TrimSpace(key) == "" {
		return nil, fmt.Errorf("%s gave no key", k.source)
	}
	if err := k.set(key); err != nil {
		return nil, err
	}
	return k.current.Load(), nil
}
