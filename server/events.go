package server

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
)

// maxPageBytes ends a page of events early, since one event can have megabytes.
const maxPageBytes = 4 << 20

// maxPaging is how many pages of events are built at once, each of which takes several times its size.
const maxPaging = 4

func (x *exchange) events() error {
	// A client that reconnects keeps its URL, so the header is newer and wins.
	after, err := strconv.ParseInt(cmp.Or(x.r.Header.Get("Last-Event-ID"), x.query("cursor"), x.query("after"), "0"), 10, 64)
	if err != nil || after < 0 {
		return invalid("after, cursor and Last-Event-ID must be the seq of an event, or 0")
	}
	info, err := x.info(x.id())
	if err != nil {
		return err
	}
	// Waiting for a position past the end of the log would skip the events before it.
	if after > info.Events {
		return invalid("the last event is %d, not %d: if the session was deleted and made again, read it from 0", info.Events, after)
	}
	if strings.Contains(strings.ToLower(x.r.Header.Get("Accept")), eventStream) && x.r.Method == http.MethodGet {
		return x.streamEvents(after)
	}
	page, err := x.pageEvents(after)
	if err == nil {
		x.replyJSON(http.StatusOK, page)
	}
	return err
}

// pageEvents joins the JSON itself, because encoding/json would take the spaces
// out of a call's arguments.
func (x *exchange) pageEvents(after int64) ([]byte, error) {
	s, err := x.session(x.id())
	if err != nil {
		return nil, err
	}
	limit, err := x.limit()
	if err != nil {
		return nil, err
	}
	if err := x.paging.Acquire(x.ctx, 1); err != nil {
		return nil, err
	}
	defer x.paging.Release(1)
	body, end, count := []byte(`{"data":[`), "]}", 0
	for e, err := range s.Events(x.ctx, after) {
		if err != nil {
			return nil, err
		}
		if count == limit || len(body) > maxPageBytes {
			end = `],"next":"` + strconv.FormatInt(after, 10) + `"}`
			break
		}
		data, err := e.MarshalJSON()
		if err != nil {
			return nil, err
		}
		count++
		if count > 1 {
			body = append(body, ',')
		}
		body, after = append(body, data...), e.Seq
	}
	return append(body, end...), nil
}

func (x *exchange) streamEvents(after int64) error {
	s, err := x.openStream(true)
	if err != nil {
		return err
	}
	defer s.close()
	s.paced = true
	s.comment()
	for e, err := range s.follow(x.id(), after) {
		var data []byte
		if err == nil {
			data, err = e.MarshalJSON()
		}
		if err != nil {
			// A client learns why when it reconnects. This logs the cause, if it is the server's.
			_ = x.classify(err)
			break
		}
		s.send(e.Seq, data)
	}
	return nil
}
