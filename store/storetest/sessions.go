package storetest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing/iotest"
	"time"

	"github.com/belay/belay"
)

func (s *suite) list(f belay.Filter) []belay.SessionInfo {
	s.Helper()
	list, err := s.other.List(s.Context(), f)
	s.check(err)
	return list
}

func listFiltersAndPages(s *suite) {
	add := func(k belay.SessionKey, seconds int, sum belay.Summary) {
		r := record(0)
		r.Time = at(seconds)
		s.create(k, belay.Batch{Records: []belay.Record{r}, Summary: sum})
	}
	add(key("a"), 1, belay.Summary{User: "u1", Title: "first", Status: belay.RunUnfinished})
	add(key("b"), 2, belay.Summary{User: "u2", Status: belay.RunWaiting})
	add(key("c"), 2, belay.Summary{User: "u1", Parent: "a"})
	add(belay.SessionKey{ID: "d"}, 3, belay.Summary{User: "u1"})
	add(key("a"), 9, belay.Summary{Status: belay.RunSuccess})
	for _, id := range []string{"a", "empty"} {
		claim, err := s.store.Claim(s.Context(), key(id), false)
		s.check(err)
		defer claim.Release()
	}

	all := s.list(belay.Filter{AllTenants: true})
	if len(all) != 4 {
		s.Fatalf("got %+v, want four sessions", all)
	}
	want := belay.SessionInfo{
		SessionKey: key("a"), Summary: belay.Summary{User: "u1", Title: "first", Status: belay.RunSuccess},
		Claimed: true, Created: at(1), Updated: at(9), Events: 2,
	}
	if all[3] != want || all[0].Claimed {
		s.Errorf("got %+v, want only the last claimed, and it to be %+v", all, want)
	}
	for _, test := range []struct {
		filter belay.Filter
		want   string
	}{
		{belay.Filter{AllTenants: true}, "dcba"},
		{belay.Filter{}, "d"},
		{belay.Filter{Tenant: "t"}, "cba"},
		{belay.Filter{Tenant: "t", User: "u1"}, "ca"},
		{belay.Filter{Tenant: "t", Parent: "a"}, "c"},
		{belay.Filter{Tenant: "t", TopLevel: true}, "ba"},
		{belay.Filter{Tenant: "t", ID: "b"}, "b"},
		{belay.Filter{ID: "b"}, ""},
		{belay.Filter{Tenant: "t", Status: belay.RunWaiting}, "b"},
		{belay.Filter{Tenant: "t", UpdatedBefore: at(9)}, "cb"},
		{belay.Filter{Tenant: "t", UpdatedBefore: at(9).Add(1)}, "cba"},
		{belay.Filter{AllTenants: true, Limit: 2}, "dc"},
		{belay.Filter{AllTenants: true, Limit: 2, After: &all[1]}, "ba"},
		{belay.Filter{Tenant: "t", After: &all[3]}, ""},
	} {
		got := ""
		for _, info := range s.list(test.filter) {
			got += info.ID
		}
		if got != test.want {
			s.Errorf("%+v: got %q, want %q", test.filter, got, test.want)
		}
	}
}

func forkIsNew(s *suite) {
	old, recent := record(1), record(1)
	recent.Time = at(5)
	old.Type, recent.Type = belay.EventReset, belay.EventReset
	s.create(key("old"), batch(0, old))
	s.create(key("recent"), batch(0, recent))
	agent, err := belay.New(belay.Config{Store: s.store})
	s.check(err)
	before := time.Now().Truncate(time.Microsecond)
	_, err = agent.Session("old").As(belay.Caller{Tenant: "t"}).Fork(s.Context(), "fork")
	s.check(err)

	if first := s.list(belay.Filter{Tenant: "t"})[0]; first.ID != "fork" || first.Created.Before(before) {
		s.Errorf("the newest is %+v, want the fork: Created is the time of the first append's last record", first)
	}
	if aged := s.list(belay.Filter{Tenant: "t", ID: "fork", UpdatedBefore: before}); len(aged) > 0 {
		s.Errorf("the fork counts as old: %+v", aged)
	}
	if copied := s.read(key("fork"), 0)[0]; !copied.Time.Equal(old.Time) {
		s.Errorf("a copied record has the time %v, want %v", copied.Time, old.Time)
	}
}

func (s *suite) put(k belay.SessionKey, data []byte) string {
	s.Helper()
	blob, err := s.store.PutBlob(s.Context(), k, bytes.NewReader(data))
	s.check(err)
	if sum := sha256.Sum256(data); blob.SHA256 != hex.EncodeToString(sum[:]) || blob.Size != int64(len(data)) {
		s.Errorf("a blob of %d bytes was measured as %+v", len(data), blob)
	}
	return blob.SHA256
}

func (s *suite) get(k belay.SessionKey, sum string) ([]byte, error) {
	blob, err := s.other.OpenBlob(s.Context(), k, sum)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(blob)
}

func tenantsShareNothing(s *suite) {
	mine, theirs := key("s"), belay.SessionKey{Tenant: "other", ID: "s"}
	claim, err := s.store.Claim(s.Context(), mine, false)
	s.check(err)
	defer claim.Release()
	s.create(theirs, batch(0, record(1)))
	if got := s.read(mine, 0); got != nil {
		s.Errorf("read another tenant's records: %+v", got)
	}
	sum := s.put(theirs, []byte("private"))
	_, err = s.get(mine, sum)
	s.wantErr("opening another tenant's blob", err, belay.ErrNotFound)
	s.put(mine, []byte("private"))
	s.check(s.store.Delete(s.Context(), mine))
	if data, err := s.get(theirs, sum); err != nil || string(data) != "private" || len(s.read(theirs, 0)) != 1 {
		s.Errorf("deleting a session touched another tenant's: %q, %v", data, err)
	}
}

func blobsReadAndSeek(s *suite) {
	k := key("s")
	_, err := s.store.PutBlob(s.Context(), k, strings.NewReader("x"))
	s.wantErr("a blob for an unknown session", err, belay.ErrNotFound)
	s.create(k, batch(0, record(1)))
	random := rand.NewChaCha8([32]byte{})
	for _, size := range []int{0, 1, 1 << 20, 2<<20 + 5} {
		want := make([]byte, size)
		_, _ = random.Read(want)
		s.put(k, want)
		sum := s.put(k, want)
		if got, err := s.get(k, sum); err != nil || !bytes.Equal(got, want) {
			s.Fatalf("a blob of %d bytes came back with %d: %v", size, len(got), err)
		}
		blob, err := s.store.OpenBlob(s.Context(), k, sum)
		s.check(err)
		for _, offset := range []int{size, size / 2, size / 3} {
			_, err = blob.Seek(int64(offset), io.SeekStart)
			s.check(err)
			if got, err := io.ReadAll(blob); err != nil || !bytes.Equal(got, want[offset:]) {
				s.Errorf("a blob of %d bytes is wrong from %d on: %v", size, offset, err)
			}
		}
		s.check(blob.Close())
	}
	broken := errors.New("the source broke")
	_, err = s.store.PutBlob(s.Context(), k, io.MultiReader(io.LimitReader(random, 3<<19), iotest.ErrReader(broken)))
	s.wantErr("a blob whose source fails", err, broken)
}

// As forks do: the source of each new blob is the store itself.
func blobsAreCopiedAtOnce(s *suite) {
	s.create(key("source"), batch(0, record(1)))
	sum := s.put(key("source"), bytes.Repeat([]byte("x"), 3<<19))
	var wg sync.WaitGroup
	for _, id := range strings.Split("abcdefgh", "") {
		s.create(key(id), batch(0, record(1)))
		source, err := s.store.OpenBlob(s.Context(), key("source"), sum)
		s.check(err)
		wg.Go(func() {
			defer source.Close()
			if blob, err := s.store.PutBlob(s.Context(), key(id), source); err != nil || blob.SHA256 != sum {
				s.Errorf("got %+v, %v", blob, err)
			}
		})
	}
	wg.Wait()
}

func deleteSparesSharedBlobs(s *suite) {
	ctx, a, b := s.Context(), key("a"), key("b")
	s.create(b, batch(0, record(1)))
	s.create(a, batch(0, record(1)))
	shared, own := s.put(a, []byte("shared")), s.put(a, []byte("own"))
	s.put(b, []byte("shared"))
	_, err := s.get(b, own)
	s.wantErr("opening another session's blob", err, belay.ErrNotFound)

	s.check(s.store.Delete(ctx, a))
	s.check(s.store.Delete(ctx, a))
	if len(s.read(a, 0)) != 0 || len(s.list(belay.Filter{Tenant: "t"})) != 1 {
		s.Error("a deleted session is still there")
	}
	if data, err := s.get(b, shared); err != nil || string(data) != "shared" {
		s.Errorf("a shared blob went with the first session: %q, %v", data, err)
	}
	s.create(a, batch(0, record(1)))
	_, err = s.get(a, own)
	s.wantErr("opening a blob of the session that had this id before", err, belay.ErrNotFound)
}
