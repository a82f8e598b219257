package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/belay/belay"
)

const (
	defaultPool = "default"
	maxPoolSize = 64

	// eventPlaced names the pool whose workers have the session's workspace. It is in
	// the log so that every process finds it, and so that a fork inherits it.
	eventPlaced belay.EventType = "cluster.placed"
)

type placement struct {
	Pool string `json:"pool"`
}

// CheckPool returns an error unless name can be a pool's: up to 64 lower-case letters,
// digits, dots, dashes and underscores. An empty name stands for "default".
func CheckPool(name string) error {
	if len(name) > maxPoolSize || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return fmt.Errorf("%q cannot name a pool: use up to %d lower-case letters, digits, dots, dashes and underscores", name, maxPoolSize)
	}
	return nil
}

func taskQueue(pool string) string { return "belay." + cmp.Or(pool, defaultPool) }

// findPool returns the session's pool. If it has none yet, last is where its log ends.
func findPool(ctx context.Context, store belay.Store, key belay.SessionKey) (pool string, last int64, err error) {
	for record, err := range store.Read(ctx, key, 0) {
		if err != nil {
			return "", 0, err
		}
		var p placement
		last = record.Seq
		if record.Type == eventPlaced && json.Unmarshal(record.Data, &p) == nil && p.Pool != "" {
			return p.Pool, last, nil
		}
	}
	return "", last, nil
}
