package server

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

// A page is part of a list. Next is the cursor of the rest, if there may be any.
type page[T any] struct {
	Data []T    `json:"data"`
	Next string `json:"next,omitempty"`
}

func newPage[T any]() page[T] { return page[T]{Data: []T{}} }

func (x *exchange) query(name string) string { return x.r.URL.Query().Get(name) }

func (x *exchange) limit() (int, error) {
	text := x.query("limit")
	if text == "" {
		return defaultPageSize, nil
	}
	if n, err := strconv.Atoi(text); err == nil && n >= 1 && n <= maxPageSize {
		return n, nil
	}
	return 0, invalid("limit must be a number from 1 to %d", maxPageSize)
}

func badCursor() error { return invalid("cursor must be the next of an earlier page of this list") }

// replyPage answers with a page of a list that is at hand, and that grows only at
// its end. Its cursor is an offset.
func replyPage[T any](x *exchange, all []T) error {
	limit, err := x.limit()
	if err != nil {
		return err
	}
	from := 0
	if cursor := x.query("cursor"); cursor != "" {
		if from, err = strconv.Atoi(cursor); err != nil || from < 0 {
			return badCursor()
		}
	}
	p, rest := newPage[T](), all[min(from, len(all)):]
	if len(rest) > limit {
		rest, p.Next = rest[:limit], strconv.Itoa(from+limit)
	}
	p.Data = append(p.Data, rest...)
	return x.reply(http.StatusOK, p)
}

// sessionCursor names a place in the order of sessions, so that those made or
// deleted between two pages shift nothing. It names no tenant.
func sessionCursor(last belay.SessionInfo) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d %s", last.Created.UnixMicro(), last.ID))
}

func parseSessionCursor(cursor, tenant string) (*belay.SessionInfo, error) {
	if cursor == "" {
		return nil, nil
	}
	data, err := base64.RawURLEncoding.DecodeString(cursor)
	created, id, _ := strings.Cut(string(data), " ")
	micros, timeErr := strconv.ParseInt(created, 10, 56) // within what any database holds
	if err != nil || timeErr != nil || id == "" || !isLine(id) {
		return nil, badCursor()
	}
	return &belay.SessionInfo{SessionKey: belay.SessionKey{Tenant: tenant, ID: id}, Created: time.UnixMicro(micros)}, nil
}

func isLine(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }
