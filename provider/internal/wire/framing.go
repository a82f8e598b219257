package wire

import (
	"bufio"
	"io"

	"github.com/belay/belay/provider/internal/rawjson"
)

// A Framer is a [Format] whose stream is not made of server-sent events.
type Framer interface {
	// Events returns the stream as such events. Any other body, such as a web page, passes
	// unchanged.
	Events(body *bufio.Reader) io.Reader
}

// A Closer is a [Format] that leaves its last message open.
type Closer interface {
	// Close ends that message.
	Close(w *rawjson.Writer, quirks Quirks)
}

// Pieces returns a reader of what each call of next appends to an empty buffer, up to and
// including the first that gives an error.
func Pieces(next func(buf []byte) ([]byte, error)) io.Reader { return &pieces{next: next} }

type pieces struct {
	next        func([]byte) ([]byte, error)
	buf, unread []byte
	err         error
}

func (r *pieces) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.buf, r.err = r.next(r.buf[:0])
		r.unread = r.buf
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
