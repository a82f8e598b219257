// Package temporaltest runs a real Temporal server for a test.
package temporaltest

import (
	"log/slog"
	"testing"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/internal/devserver"
	"github.com/belay/belay/internal/testing/testenv"
)

// A Server is stopped when its test ends.
type Server struct {
	*devserver.Temporal
	Client client.Client
}

// Start starts a server, and connects to it.
func Start(t testing.TB) *Server {
	t.Helper()
	testenv.Program(t, "temporal")
	server, err := devserver.NewTemporal(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	c, err := client.DialContext(t.Context(), client.Options{HostPort: server.Address, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return &Server{server, c}
}

// History returns the events so far of a workflow's latest run.
func (s *Server) History(t testing.TB, id string) []*history.HistoryEvent {
	t.Helper()
	return s.HistoryOfRun(t, id, "")
}

// HistoryOfRun is History for any run.
func (s *Server) HistoryOfRun(t testing.TB, id, run string) (events []*history.HistoryEvent) {
	t.Helper()
	for all := s.Client.GetWorkflowHistory(t.Context(), id, run, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); all.HasNext(); {
		e, err := all.Next()
		if err != nil {
			t.Fatalf("the history of %s: %v", id, err)
		}
		events = append(events, e)
	}
	return events
}
