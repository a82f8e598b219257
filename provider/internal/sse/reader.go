// Package sse reads server-sent events, as model servers really send them.
package sse

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
)

// MaxEvent is the most bytes that one event may have.
const MaxEvent = 32 << 20

// maxKept bounds the stray text, and the buffers that go back to the pool.
const maxKept = 64 << 10

// ErrTooLarge reports an event of more than [MaxEvent] bytes.
var ErrTooLarge = errors.New("an event is larger than 32 MiB")

// An Event is valid until the next call of its [Reader].
type Event struct {
	Name []byte
	Data []byte // never empty
}

// A Reader splits a stream into events without allocating for each.
type Reader struct {
	in                      *bufio.Reader
	long, name, data, stray []byte
	err                     error
}

// The buffer is small because net/http already buffers the body.
var readers = sync.Pool{New: func() any { return &Reader{in: bufio.NewReaderSize(nil, 2<<10)} }}

// NewReader returns a reader of in. [Reader.Release] gives its buffers back.
func NewReader(in io.Reader) *Reader {
	r := readers.Get().(*Reader)
	r.in.Reset(in)
	return r
}

// Release ends the use of r.
func (r *Reader) Release() {
	r.in.Reset(nil)
	r.stray, r.err = nil, nil
	if cap(r.long)+cap(r.name)+cap(r.data) <= maxKept {
		readers.Put(r)
	}
}

// Sniff passes a byte order mark and white space, and returns the byte that
// follows without passing it. That tells a stream from a JSON document or a web
// page better than a content type does.
func (r *Reader) Sniff() (byte, error) {
	for {
		c, _, err := r.in.ReadRune()
		if err != nil {
			return 0, err
		}
		if c > ' ' && c != '\uFEFF' {
			_ = r.in.UnreadRune() // cannot fail after ReadRune
			first, _ := r.in.Peek(1)
			return first[0], nil
		}
	}
}

// Rest returns all that is unread, for a body that is not a stream.
func (r *Reader) Rest() ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r.in, MaxEvent+1))
	if len(data) > MaxEvent {
		return nil, ErrTooLarge
	}
	return data, err
}

// Stray returns the lines so far that were no part of any event. Some servers
// break off a stream with a bare JSON error.
func (r *Reader) Stray() []byte { return r.stray }

// Next returns the next event that has data, or [io.EOF]. The last event needs
// no blank line after it.
func (r *Reader) Next() (Event, error) {
	r.name, r.data = r.name[:0], r.data[:0]
	for r.err == nil {
		line := r.line()
		if len(line) == 0 {
			if len(r.data) > 0 {
				break
			}
			r.name = r.name[:0]
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch string(field) {
		case "error": // llama.cpp's own field
			r.name = append(r.name[:0], field...)
			fallthrough
		case "data":
			if len(r.data) > 0 {
				r.data = append(r.data, '\n')
			}
			r.data = append(r.data, value...)
			if len(r.data) > MaxEvent {
				r.err = ErrTooLarge
			}
		case "event":
			r.name = append(r.name[:0], value...)
		case "", "id", "retry":
		default:
			if len(r.stray) < maxKept {
				r.stray = append(append(r.stray, line[:min(len(line), maxKept)]...), '\n')
			}
		}
	}
	if len(r.data) == 0 || r.err != nil && r.err != io.EOF { //nolint:errorlint // readers return EOF itself
		return Event{}, r.err
	}
	return Event{r.name, bytes.TrimSpace(r.data)}, nil
}

// line returns the next line without its ending, and sets r.err at the last.
func (r *Reader) line() []byte {
	line, err := r.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		r.long = append(r.long[:0], line...)
		for errors.Is(err, bufio.ErrBufferFull) {
			line, err = r.in.ReadSlice('\n')
			r.long = append(r.long, line...)
			if len(r.long) > MaxEvent {
				r.err = ErrTooLarge
				return nil
			}
		}
		line = r.long
	}
	r.err = err
	return bytes.TrimRight(line, "\r\n")
}
