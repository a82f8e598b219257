package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"sync"
)

// A writer is the one connection that writes. Whoever gets to it commits the
// work of everyone who is waiting, so a thousand sessions share one sync.
type writer struct {
	db   *sql.DB
	conn *sql.Conn
	// turn is held while conn is in use. Unlike a mutex, it can be waited for
	// together with something else.
	turn       chan struct{}
	statements map[string]*sql.Stmt

	mu    sync.Mutex
	queue []*job
}

type job struct {
	run  func() error
	err  error
	done chan struct{}
}

func newWriter(db *sql.DB) (*writer, error) {
	conn, err := db.Conn(context.Background())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &writer{db: db, conn: conn, turn: make(chan struct{}, 1), statements: map[string]*sql.Stmt{}}, nil
}

// do runs f in a transaction and returns once that is on disk. f may refuse (see
// isRefusal) only before it has written, since the transaction goes on for the
// sake of the others in it.
func (w *writer) do(f func() error) error {
	j := &job{run: f, done: make(chan struct{})}
	w.mu.Lock()
	w.queue = append(w.queue, j)
	w.mu.Unlock()
	select {
	case <-j.done:
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
		w.mu.Lock()
		jobs := w.queue
		w.queue = nil
		w.mu.Unlock()
		w.commit(jobs)
	}
	return j.err
}

func (w *writer) commit(jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	err := w.exec("BEGIN IMMEDIATE")
	for _, j := range jobs {
		if err == nil {
			j.err = j.run()
			if !isRefusal(j.err) {
				err = j.err
			}
		}
	}
	if err == nil {
		err = w.exec("COMMIT")
	}
	if err != nil {
		_ = w.exec("ROLLBACK") // SQLite may have rolled back already
	}
	for _, j := range jobs {
		if err != nil {
			j.err = err
		}
		close(j.done)
	}
}

func (w *writer) statement(query string) (*sql.Stmt, error) {
	if s := w.statements[query]; s != nil {
		return s, nil
	}
	s, err := w.conn.PrepareContext(context.Background(), query)
	if err == nil {
		w.statements[query] = s
	}
	return s, err
}

func (w *writer) exec(query string, args ...any) error {
	s, err := w.statement(query)
	if err == nil {
		_, err = s.Exec(args...)
	}
	return err
}

func (w *writer) row(query string, args ...any) row {
	s, err := w.statement(query)
	return queryRow(s, err, args)
}

// dataVersion changes whenever another connection has committed.
func (w *writer) dataVersion() (version int64, err error) {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	err = w.row("PRAGMA data_version").scan(&version)
	return version, err
}

func (w *writer) close() error {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	for _, s := range w.statements {
		s.Close()
	}
	_ = w.conn.Close() // it only goes back to the pool, and fails only if done twice
	return w.db.Close()
}
