package tokens

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func create(t *testing.T, d Dir, token Token) (secret, id string) {
	t.Helper()
	secret, id, err := d.Create(token)
	if err != nil {
		t.Fatal(err)
	}
	return secret, id
}

func TestATokenLastsUntilItIsRevokedOrExpires(t *testing.T) {
	d := Dir(filepath.Join(t.TempDir(), "new"))
	kept, keptID := create(t, d, Token{Tenant: "a", User: "u", Role: "r", Expires: time.Now().Add(time.Hour)})
	revoked, id := create(t, d, Token{User: "u"})
	expired, _ := create(t, d, Token{User: "u", Expires: time.Now().Add(-time.Second)})
	if _, err := d.Revoke(strings.ToUpper(id)); err != nil {
		t.Fatal(err)
	}
	// What the folder shows of a token does not stand in for it.
	for _, secret := range []string{revoked, expired, "", keptID, strings.TrimSuffix(fileName(kept), suffix)} {
		if got, err := d.Find(secret); !errors.Is(err, ErrUnknown) {
			t.Errorf("%q: got %+v, %v", secret, got, err)
		}
	}
	if got, err := d.Find(kept); err != nil || got.ID != keptID || got.Tenant != "a" || got.User != "u" || got.Role != "r" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestADamagedTokenAdmitsNobodyAndHidesNoOther(t *testing.T) {
	for _, text := range []string{"", "{}", "null", `{"user":"u","tenant":7}`} {
		d := Dir(t.TempDir())
		create(t, d, Token{User: "sound"})
		secret, id := create(t, d, Token{Tenant: "a", User: "u"})
		if err := os.WriteFile(filepath.Join(string(d), fileName(secret)), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := d.Find(secret); err == nil {
			t.Errorf("%q: got %+v", text, got)
		}
		if list, err := d.List(); len(list) != 1 || err == nil || !strings.Contains(err.Error(), "revoke the token "+id) {
			t.Errorf("%q: got %+v, %v", text, list, err)
		}
		if _, err := d.Revoke(id); err != nil {
			t.Error(err)
		}
	}
}
