package provider

import (
	"context"
	"io"
	"net"
	"slices"
	"time"
)

// A pieceReader is a request body: pieces and then tail, neither of which it changes.
type pieceReader struct {
	pieces        [][]byte
	current, tail []byte
}

func (r *pieceReader) Read(p []byte) (n int, err error) {
	for n < len(p) {
		switch {
		case len(r.current) > 0:
			copied := copy(p[n:], r.current)
			n, r.current = n+copied, r.current[copied:]
		case len(r.pieces) > 0:
			r.current, r.pieces = r.pieces[0], r.pieces[1:]
		case len(r.tail) > 0:
			r.current, r.tail = r.tail, nil
		default:
			return n, io.EOF
		}
	}
	return n, nil
}

func (*pieceReader) Close() error { return nil }

// A gatherConn hands the pieces of a body to the kernel in one call. Without it
// net/http would allocate a buffer for each request, and copy the history
// through that. It has no effect under TLS, which has to copy anyway.
type gatherConn struct{ net.Conn }

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return gatherConn{conn}, nil
}

func (c gatherConn) ReadFrom(r io.Reader) (int64, error) {
	if limited, ok := r.(*io.LimitedReader); ok { // net/http limits the body to its content length, which cuts nothing off
		if body, ok := limited.R.(*pieceReader); ok {
			rest := net.Buffers(slices.Concat([][]byte{body.current}, body.pieces, [][]byte{body.tail}))
			*body = pieceReader{}
			return rest.WriteTo(c.Conn)
		}
	}
	return io.Copy(c.Conn, r)
}
