package belay

import (
	"context"
	"sync"
	"time"
)

const quietSpell = 500 * time.Millisecond

// A watcher looks out for an interrupt while a run appends nothing, which is how
// the run would otherwise find one. A busy run has no goroutine for it.
type watcher struct {
	session   *Session
	interrupt func()
	cancel    context.CancelFunc
	looking   sync.WaitGroup

	mu    sync.Mutex
	timer *time.Timer
	seq   int64 // the last that was seen
}

func (s *Session) watch(ctx context.Context, seq int64, interrupt func()) *watcher {
	w := &watcher{session: s, interrupt: interrupt, seq: seq}
	ctx, w.cancel = context.WithCancel(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(quietSpell, func() { w.look(ctx) })
	return w
}

// heard starts the quiet spell anew.
func (w *watcher) heard(seq int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.seq = max(w.seq, seq)
		w.timer.Reset(quietSpell)
	}
}

// look waits for the log to grow, and reads what is new.
func (w *watcher) look(ctx context.Context) {
	w.mu.Lock()
	seq, closed := w.seq, w.timer == nil
	if !closed {
		w.looking.Add(1)
		defer w.looking.Done()
	}
	w.mu.Unlock()
	if closed {
		return
	}
	store, key := w.session.store, w.session.key
	if _, err := store.Follow(ctx, key, seq); err == nil {
		for record, err := range store.Read(ctx, key, seq) {
			if err != nil {
				break // and look again after the next spell
			}
			if seq = max(seq, record.Seq); record.Type == EventInterruptRequested {
				w.interrupt()
			}
		}
	}
	w.heard(seq)
}

func (w *watcher) close() {
	w.mu.Lock()
	w.timer.Stop()
	w.timer = nil
	w.mu.Unlock()
	w.cancel()
	w.looking.Wait()
}
