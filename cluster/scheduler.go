package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
)

// A Scheduler hands sessions to workers. It keeps no state, so any number of
// processes can have one.
type Scheduler struct {
	// Client's namespace and the pools in it must serve this store alone.
	Client client.Client
	// Store is that of the host's agent. All processes must share it, as they can a
	// store of package postgres.
	Store belay.Store
	// Pool, if set, names the pool for a session that has none yet: see [CheckPool].
	// The session stays there for good. All schedulers should give the same answer,
	// since any of them may be the first to be asked.
	Pool func(belay.SessionKey) string
}

// Schedule has a worker look at a session. It is for [host.Config.Schedule], and
// relies on [host.Host.Recover] to call it again for work that no worker has begun.
func (s *Scheduler) Schedule(ctx context.Context, key belay.SessionKey) error {
	if s.Client == nil || s.Store == nil {
		return errors.New("cluster: a Scheduler needs its Client and its Store")
	}
	pool, err := s.place(ctx, key)
	if err != nil {
		return err
	}
	id := workflowID(pool, key)
	if s.fromSweep(ctx, key) && s.underWay(ctx, id) {
		return nil
	}
	options := client.StartWorkflowOptions{TaskQueue: taskQueue(pool), WorkflowTaskTimeout: workflowTaskTimeout}
	if _, err := s.Client.SignalWithStartWorkflow(ctx, id, signalName, nil, options, workflowName, job{SessionKey: key}); err != nil {
		return fmt.Errorf("signalling Temporal: %w", err)
	}
	return nil
}

// place returns the session's pool, having recorded one if there was none.
func (s *Scheduler) place(ctx context.Context, key belay.SessionKey) (string, error) {
	for {
		pool, last, err := findPool(ctx, s.Store, key)
		if pool != "" || err != nil {
			return pool, err
		} else if last == 0 {
			return "", belay.ErrNotFound
		}
		if s.Pool != nil {
			pool = s.Pool(key)
		}
		if err := CheckPool(pool); err != nil {
			return "", err
		}
		pool = cmp.Or(pool, defaultPool)
		record := belay.Record{Seq: last + 1, Time: time.Now().UTC().Truncate(time.Microsecond), Type: eventPlaced, Append: rand.Text()}
		record.Data, _ = json.Marshal(placement{pool}) // a string cannot fail
		if _, err := s.Store.Append(ctx, key, belay.Batch{Records: []belay.Record{record}}); !errors.Is(err, belay.ErrConflict) {
			return pool, err
		}
	}
}

// sweepAge is longer than the time from an append to the call of Schedule that it causes.
const sweepAge = 5 * time.Second

// fromSweep reports whether the last append is so old that a sweep must be the caller.
// Sweeps would otherwise add a signal every few seconds to each session that waits
// for a worker. Skipping one is harmless, since another will follow.
func (s *Scheduler) fromSweep(ctx context.Context, key belay.SessionKey) bool {
	last, err := s.Store.Follow(ctx, key, 0)
	if err != nil {
		return false
	}
	for record, err := range s.Store.Read(ctx, key, last-1) {
		return err == nil && time.Since(record.Time) > sweepAge
	}
	return false
}

// underWay reports whether the workflow is with a worker, or waits for one.
func (s *Scheduler) underWay(ctx context.Context, id string) bool {
	described, err := s.Client.DescribeWorkflow(ctx, id, "")
	if err != nil {
		return false
	}
	about := described.RawResponse
	return about.GetWorkflowExecutionInfo().GetCloseTime() == nil &&
		(about.GetPendingWorkflowTask() != nil || len(about.GetPendingActivities()) > 0)
}
