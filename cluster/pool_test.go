package cluster

import (
	"testing"

	"github.com/belay/belay"
)

func TestAStoredPlacementIsFound(t *testing.T) {
	store, key := belay.NewMemoryStore(), belay.SessionKey{ID: "s"}
	claim, err := store.Claim(t.Context(), key, false)
	if err != nil {
		t.Fatal(err)
	}
	stored := belay.Record{Seq: 1, Type: "cluster.placed", Data: []byte(`{"pool":"gpu"}`)}
	if _, err := store.Append(t.Context(), key, belay.Batch{Epoch: claim.Epoch, Records: []belay.Record{stored}}); err != nil {
		t.Fatal(err)
	}
	if pool, _, err := findPool(t.Context(), store, key); pool != "gpu" || err != nil {
		t.Errorf("got %q, %v", pool, err)
	}
}
