//go:build linux

// Package pgtest runs a real PostgreSQL server for a test.
package pgtest

import (
	"testing"

	"github.com/belay/belay/internal/devserver"
	"github.com/belay/belay/internal/testing/testenv"
)

// A Server is stopped and deleted when its test ends.
type Server struct {
	*devserver.Postgres
	t testing.TB
}

// Start makes a database, and serves it.
func Start(t testing.TB) *Server {
	t.Helper()
	if _, err := devserver.FindPostgres(); err != nil {
		testenv.Skip(t, "%v", err)
	}
	p, err := devserver.NewPostgres(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return &Server{p, t}
}

// Crash ends the server with no checkpoint, and starts it again.
func (s *Server) Crash() {
	s.t.Helper()
	s.Stop()
	if err := s.Start(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
}
