//go:build linux

package cli

import (
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/store/sqlite"
)

func TestRetentionCoversAllTenants(t *testing.T) {
	d := newDesk(t)
	store, err := sqlite.Open(filepath.Join(d.home, "belay.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	for _, tenant := range []string{"", "acme", "shop"} {
		key := belay.SessionKey{Tenant: tenant, ID: "old"}
		claim, err := store.Claim(t.Context(), key, false)
		if err != nil {
			t.Fatal(err)
		}
		record := belay.Record{Time: time.Now().AddDate(-1, 0, 0), Type: belay.EventReset, Data: []byte("{}")}
		if _, err := store.Append(t.Context(), key, belay.Batch{Records: []belay.Record{record}}); err != nil {
			t.Fatal(err)
		}
		claim.Release()
	}
	d.exits(0, "sessions", "fork", "--tenant", "acme", "old", "new")
	d.exits(0, "sessions", "rm", "--all-tenants", "--older-than", "90d")
	if out, _ := d.exits(0, "sessions", "list", "--all-tenants"); !regexp.MustCompile(`^TENANT.*\nacme +new .*\n$`).MatchString(out) {
		t.Errorf("want only the fork left, and got:\n%s", out)
	}
}
