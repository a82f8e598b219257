package scope

import (
	"errors"
	"fmt"
	"testing"
)

type closer func() error

func (c closer) Close() error { return c() }

func TestValuesAreMadeOnceAndClosedNewestFirst(t *testing.T) {
	var log []string
	ctx, end := Begin(t.Context(), false)
	get := func(key string) error {
		_, err := Value(ctx, key, func() (closer, error) {
			log = append(log, "open "+key)
			return func() error { log = append(log, "close "+key); return nil }, nil
		})
		return err
	}
	if err := errors.Join(get("a"), get("b"), get("a"), end()); err != nil {
		t.Fatal(err)
	}
	if err := get("c"); !errors.Is(err, ErrNoRun) {
		t.Errorf("after the end: got %v", err)
	}
	if got, want := fmt.Sprint(log), "[open a open b close b close a]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestResetClosesWhatAKeeperHolds(t *testing.T) {
	ctx, end := Begin(NewKeeper().With(t.Context()), false)
	defer func() { _ = end() }()
	closed := false
	_, err := Lasting(ctx, "job", func() (closer, error) { return func() error { closed = true; return nil }, nil })
	if err = errors.Join(err, Reset(ctx)); err != nil || !closed {
		t.Errorf("closed is %v, with the error %v", closed, err)
	}
}
