package bytelock

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitEndsWithTheHolderOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "lock")
		open := func() *os.File {
			f, err := os.Create(path)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { f.Close() })
			return f
		}
		holder, waiter := open(), open()
		if err := errors.Join(Wait(t.Context(), holder, 7), Wait(t.Context(), waiter, 8)); err != nil {
			t.Fatalf("two free bytes: %v", err)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := Wait(ctx, waiter, 7); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a byte that is held: %v", err)
		}

		time.AfterFunc(time.Second, func() { holder.Close() })
		if err := Wait(t.Context(), waiter, 7); err != nil || !IsHeld(open(), 7) {
			t.Fatalf("a byte whose holder has gone was not taken: %v", err)
		}
	})
}
