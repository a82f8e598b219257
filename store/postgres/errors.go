package postgres

import (
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/belay/belay"
)

// The server's error codes, by the names that its manual gives them.
const (
	connectionException = "08" // a class of codes
	foreignKeyViolation = "23503"
	tooManyConnections  = "53300"
	adminShutdown       = "57P01"
	crashShutdown       = "57P02"
	cannotConnectNow    = "57P03"
	idleSessionTimeout  = "57P05"
)

func (s schema) explain(err error) error {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, pgx.ErrNoRows), refused && refusal.Code == foreignKeyViolation: // deleted during a write
		return belay.ErrNotFound
	case refused && refusal.Hint != "": // such as the setting to raise, when claims fill the table of locks
		return fmt.Errorf("store in schema %s: %w. %s", s, err, refusal.Hint)
	}
	return fmt.Errorf("store in schema %s: %w", s, err)
}
