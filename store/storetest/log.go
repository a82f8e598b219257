package storetest

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay"
)

func recordsComeBack(s *suite) {
	k := belay.SessionKey{Tenant: "it's; --", ID: `"%_\ 会话`}
	want := []belay.Record{
		{Seq: 1, Time: at(1), Type: "message", Turn: "t1", Append: "a.1", Data: json.RawMessage(`{"z": 9007199254740993,  "a":"<\u0000é>"}`)},
		{Seq: 2, Time: at(2), Type: "new.type", Append: "a.1", Data: json.RawMessage(`{}`)},
	}
	s.create(k, batch(0, want...))
	for after, want := range [][]belay.Record{want, want[1:], nil, nil} {
		if got := s.read(k, int64(after)); !reflect.DeepEqual(got, want) {
			s.Errorf("after %d: got %+v, want %+v", after, got, want)
		}
	}
	if got := s.read(key("unknown"), 0); got != nil {
		s.Errorf("an unknown session has records: %+v", got)
	}
}

func appendNamesItsPlace(s *suite) {
	ctx, k := s.Context(), key("s")
	_, err := s.store.Append(ctx, k, batch(0, record(1)))
	s.wantErr("an append to an unknown session", err, belay.ErrNotFound)
	s.create(k, batch(0, record(1)))
	for _, seq := range []int64{1, 3} {
		b := batch(0, record(seq), record(seq+1))
		b.Summary.Title = "refused"
		_, err := s.other.Append(ctx, k, b)
		s.wantErr("an append at the wrong place", err, belay.ErrConflict)
	}
	if last, err := s.other.Append(ctx, k, batch(0, record(0), record(0))); err != nil || last != 3 {
		s.Errorf("an append at the end: got %d, %v, want 3", last, err)
	}
	if list := s.list(belay.Filter{Tenant: "t"}); len(list) != 1 || list[0].Events != 3 || list[0].Title != "" {
		s.Errorf("a refused append left a trace: %+v", list)
	}
}

func racingAppends(s *suite) {
	const writers, each = 8, 10
	k := key("s")
	s.create(k, batch(0, record(1)))
	var wg sync.WaitGroup
	var wins atomic.Int64
	for i := range writers {
		store := []belay.Store{s.store, s.other}[i%2]
		wg.Go(func() {
			for seq := int64(2); seq < 2+each; seq++ {
				if _, err := store.Append(s.Context(), k, batch(0, record(seq))); err == nil {
					wins.Add(1)
				} else if !errors.Is(err, belay.ErrConflict) {
					s.Error(err)
				}
			}
		})
	}
	wg.Wait()
	records := s.read(k, 0)
	if wins.Load() != each || len(records) != 1+each {
		s.Fatalf("%d appends won and %d records are stored, want %d and %d", wins.Load(), len(records), each, 1+each)
	}
	for i, r := range records {
		if want := record(int64(i + 1)); !reflect.DeepEqual(r, want) {
			s.Errorf("got %+v, want %+v", r, want)
		}
	}
}

func readSlowAndLong(s *suite) {
	const n = 50
	k := key("s")
	var records []belay.Record
	for i := range int64(n) {
		r := record(i + 1)
		r.Data = json.RawMessage(`{"text":"` + strings.Repeat("x", 50_000) + `"}`)
		records = append(records, r)
	}
	s.create(k, batch(0, records...))
	s.create(key("notes"), batch(0, record(1)))
	var last int64
	for r, err := range s.store.Read(s.Context(), k, 0) {
		s.check(err)
		last++
		if r.Seq != last {
			s.Fatalf("got record %d, want %d", r.Seq, last)
		}
		if last%20 == 1 {
			_, err = s.store.Append(s.Context(), key("notes"), batch(0, record(0)))
			s.check(err)
		}
	}
	if last != n {
		s.Errorf("read %d records, want %d", last, n)
	}
}

func oneClaim(s *suite) {
	ctx, k := s.Context(), key("s")
	first, err := s.store.Claim(ctx, k, false)
	s.check(err)
	for _, store := range []belay.Store{s.store, s.other} {
		_, err = store.Claim(ctx, k, false)
		s.wantErr("a second claim", err, belay.ErrBusy)
	}
	s.create(key("another"), batch(0, record(1)))
	first.Release()

	second, err := s.other.Claim(ctx, k, false)
	s.check(err)
	defer second.Release()
	first.Release()
	_, err = s.store.Claim(ctx, k, false)
	s.wantErr("a claim after an old one was released again", err, belay.ErrBusy)
	if first.Epoch <= 0 || second.Epoch <= first.Epoch {
		s.Errorf("the epochs are %d and then %d", first.Epoch, second.Epoch)
	}
}

func takeoverFences(s *suite) {
	ctx, k := s.Context(), key("s")
	frozen, err := s.store.Claim(ctx, k, false)
	s.check(err)
	forced, err := s.other.Claim(ctx, k, true)
	s.check(err)
	_, err = s.store.Append(ctx, k, batch(frozen.Epoch, record(1)))
	s.wantErr("the old driver's append", err, belay.ErrFenced)
	_, err = s.other.Append(ctx, k, batch(forced.Epoch, record(1)))
	s.check(err)
	_, err = s.store.Append(ctx, k, batch(0, record(2)))
	s.check(err)

	s.check(s.other.Delete(ctx, k))
	frozen.Release()
	forced.Release()
	s.create(k, batch(0, record(1)))
	_, err = s.store.Append(ctx, k, batch(frozen.Epoch, record(2)))
	s.wantErr("an append to a session that was deleted and made anew", err, belay.ErrFenced)
}

func followHearsOthers(s *suite) {
	ctx, k := s.Context(), key("s")
	_, err := s.store.Follow(ctx, k, 0)
	s.wantErr("following an unknown session", err, belay.ErrNotFound)
	s.create(k, batch(0, record(1)))
	if last, err := s.store.Follow(ctx, k, 0); err != nil || last != 1 {
		s.Errorf("following from behind: got %d, %v, want 1", last, err)
	}
	short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	_, err = s.store.Follow(short, k, 1)
	s.wantErr("following a still log", err, context.DeadlineExceeded)

	// followWhile follows from after, while change happens a little later.
	followWhile := func(after int64, change func() error) (int64, error) {
		changed := make(chan error, 1)
		time.AfterFunc(20*time.Millisecond, func() { changed <- change() })
		bounded, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		last, err := s.store.Follow(bounded, k, after)
		s.check(<-changed)
		return last, err
	}
	for i, store := range []belay.Store{s.store, s.other} {
		after := int64(1 + i)
		last, err := followWhile(after, func() error { _, err := store.Append(ctx, k, batch(0, record(0))); return err })
		if err != nil || last != after+1 {
			s.Errorf("following an append: got %d, %v, want %d", last, err, after+1)
		}
	}
	_, err = followWhile(3, func() error { return s.other.Delete(ctx, k) })
	s.wantErr("following a session that gets deleted", err, belay.ErrNotFound)
}
