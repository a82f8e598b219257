package belay_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/belay/belay"
)

func TestDeletingEverySessionIsAskedForByName(t *testing.T) {
	r := newRig(t, belay.Config{}, done)
	for _, tenant := range []string{"", "shop", "bank"} {
		_, err := r.agent.Session("s").As(belay.Caller{Tenant: tenant, User: "ann"}).Run(t.Context(), belay.Text("Go"))
		r.must(err)
	}
	for _, f := range []belay.Filter{
		{},
		{Tenant: "shop", User: ""},
		{AllTenants: true},
		{Tenant: "shop", TopLevel: true},
		{Tenant: "shop", Limit: 100},
		{Tenant: "shop", After: &belay.SessionInfo{Created: time.Now().Add(time.Hour)}},
		{Tenant: "shop", UpdatedBefore: time.Now().Add(30 * 24 * time.Hour)},
	} {
		_, err := r.agent.DeleteSessions(t.Context(), f)
		contains(t, fmt.Sprint(err), "set All")
	}

	deleted, err := r.agent.DeleteSessions(t.Context(), belay.Filter{Tenant: "shop", All: true})
	r.must(err)
	equal(t, "one tenant's", len(deleted), 1)
	deleted, err = r.agent.DeleteSessions(t.Context(), belay.Filter{AllTenants: true, UpdatedBefore: time.Now()})
	r.must(err)
	equal(t, "the other tenants', by age", len(deleted), 2)
}
