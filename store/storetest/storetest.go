// Package storetest checks a [belay.Store] against its contract. Every store
// passes this one suite.
package storetest

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/belay/belay"
)

// Run runs the suite. open returns an empty store, and a second handle on the
// same data, as another process would have. The two may be the same value.
func Run(t *testing.T, open func(t *testing.T) (store, other belay.Store)) {
	for _, test := range []struct {
		name string
		run  func(*suite)
	}{
		{"RecordsComeBackAsTheyWent", recordsComeBack},
		{"AppendNamesItsPlace", appendNamesItsPlace},
		{"RacingAppendsLeaveNoGap", racingAppends},
		{"ReadMayBeSlowAndLong", readSlowAndLong},
		{"OneClaimAtATime", oneClaim},
		{"ATakeoverFences", takeoverFences},
		{"FollowHearsOthers", followHearsOthers},
		{"ListFiltersAndPages", listFiltersAndPages},
		{"AForkIsNew", forkIsNew},
		{"TenantsShareNothing", tenantsShareNothing},
		{"BlobsReadAndSeek", blobsReadAndSeek},
		{"BlobsAreCopiedAtOnce", blobsAreCopiedAtOnce},
		{"DeleteSparesSharedBlobs", deleteSparesSharedBlobs},
		{"CrashAtEveryAppend", crashAtEveryAppend},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := &suite{T: t}
			s.store, s.other = open(t)
			test.run(s)
		})
	}
}

type suite struct {
	*testing.T
	store, other belay.Store
}

func key(id string) belay.SessionKey { return belay.SessionKey{Tenant: "t", ID: id} }

func at(seconds int) time.Time {
	return time.Date(2026, 1, 2, 3, 4, seconds, 678901000, time.UTC)
}

func record(seq int64) belay.Record {
	return belay.Record{Seq: seq, Time: at(0), Type: "test.event", Data: json.RawMessage(fmt.Sprintf(`{"n":%d}`, seq))}
}

func batch(epoch int64, records ...belay.Record) belay.Batch {
	return belay.Batch{Epoch: epoch, Records: records}
}

func (s *suite) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) wantErr(what string, err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Errorf("%s: got error %v, want %v", what, err, want)
	}
}

// create makes a session of one batch, and leaves it unclaimed.
func (s *suite) create(key belay.SessionKey, b belay.Batch) {
	s.Helper()
	claim, err := s.store.Claim(s.Context(), key, false)
	s.check(err)
	defer claim.Release()
	b.Epoch = claim.Epoch
	_, err = s.store.Append(s.Context(), key, b)
	s.check(err)
}

// read reads through the other handle.
func (s *suite) read(key belay.SessionKey, after int64) (records []belay.Record) {
	s.Helper()
	for r, err := range s.other.Read(s.Context(), key, after) {
		s.check(err)
		records = append(records, r)
	}
	return records
}
