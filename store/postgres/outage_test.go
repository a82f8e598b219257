package postgres

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestPatienceIsSharedAndComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o outage
		waited := func(ctx context.Context, answer error) time.Duration {
			start := time.Now()
			if err := o.retry(ctx, func() error { return answer }); !errors.Is(err, answer) {
				t.Fatalf("got %v, want %v", err, answer)
			}
			return time.Since(start).Truncate(time.Second)
		}
		want := func(what string, got, want time.Duration) {
			if got != want {
				t.Errorf("%s: waited %v, want %v", what, got, want)
			}
		}
		ctx := t.Context()
		want("a wrong password", waited(ctx, &pgconn.PgError{Code: "28P01"}), 0)
		want("the first of an outage", waited(ctx, &pgconn.PgError{Code: "57P03"}), maxOutage)
		want("the next of the same outage", waited(ctx, io.ErrUnexpectedEOF), 0)
		want("an answer", waited(ctx, nil), 0)
		want("the next outage", waited(ctx, io.ErrUnexpectedEOF), maxOutage)
		time.Sleep(time.Hour)
		want("a connection that idled out", waited(ctx, &pgconn.PgError{Code: "57P05"}), maxOutage)
		time.Sleep(time.Hour)
		short, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		want("after an idle hour, with a deadline", waited(short, io.ErrUnexpectedEOF), 5*time.Second)
	})
}

func TestAStatementThatAloneFailsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o outage
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		start := time.Now()
		_ = o.retry(ctx, func() error {
			_ = o.retry(ctx, func() error { return nil }) // another is answered meanwhile
			return io.ErrUnexpectedEOF
		})
		if waited := time.Since(start).Truncate(time.Second); waited != maxOutage {
			t.Errorf("waited %v", waited)
		}
	})
}
