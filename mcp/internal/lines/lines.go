// Package lines carries JSON-RPC messages, one a line, over a pair of streams.
// Unlike the SDK's own connection it survives lines that are no message, and a
// peer that has stopped reading cannot hold a writer past its deadline.
package lines

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// ErrUnsent is in the error of a write of which the peer can have read nothing.
var ErrUnsent = errors.New("nothing was sent")

// A Conn is an [sdk.Connection], and the [sdk.Transport] that returns it. The
// streams stay the caller's to close.
type Conn struct {
	w        io.Writer
	writing  chan struct{} // a lock that can be given up on
	incoming chan jsonrpc.Message

	// Reading ends first where the peer closes only its output.
	reading, both       context.Context
	endReading, endBoth context.CancelCauseFunc
}

// New starts reading r. Whatever is no message goes to noise, which must not keep it.
func New(r io.Reader, w io.Writer, noise func(line []byte)) *Conn {
	c := &Conn{w: w, writing: make(chan struct{}, 1), incoming: make(chan jsonrpc.Message)}
	c.both, c.endBoth = context.WithCancelCause(context.Background())
	c.reading, c.endReading = context.WithCancelCause(c.both)
	go c.scan(r, noise)
	return c
}

func (c *Conn) scan(r io.Reader, noise func([]byte)) {
	in := bufio.NewReader(Metered(r, Lines))
	for {
		line, err := Read(in)
		if err != nil {
			c.endReading(err)
			return
		}
		rest, message := split(line)
		if rest = bytes.TrimSpace(rest); len(rest) > 0 {
			noise(rest)
		}
		if message != nil {
			select {
			case c.incoming <- message:
			case <-c.reading.Done():
			}
		}
	}
}

// split returns the message that ends a line, if one does, and what comes before
// it: a prompt or a banner may have been printed with no line break.
func split(line []byte) (noise []byte, message jsonrpc.Message) {
	for _, opening := range []string{`{`, `{"jsonrpc"`, `{"result"`} {
		if i := bytes.Index(line, []byte(opening)); i >= 0 {
			if message, err := jsonrpc.DecodeMessage(line[i:]); err == nil {
				return bytes.TrimPrefix(line[:i], []byte("\ufeff")), message
			}
		}
	}
	return line, nil
}

// Err says why nothing more can be read, and is nil until then.
func (c *Conn) Err() error { return context.Cause(c.reading) }

// Connect returns c.
func (c *Conn) Connect(context.Context) (sdk.Connection, error) { return c, nil }

// Read returns the next message.
func (c *Conn) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-c.incoming:
		return message, nil
	case <-c.reading.Done():
		return nil, c.Err()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Write sends a message. One that is given up on half way is still finished, so
// that the next starts on a line of its own.
func (c *Conn) Write(ctx context.Context, message jsonrpc.Message) error {
	data, err := jsonrpc.EncodeMessage(message)
	if err = errors.Join(err, context.Cause(c.both), ctx.Err()); err == nil {
		select {
		case c.writing <- struct{}{}:
		case <-c.both.Done():
			err = c.Err()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnsent, err)
	}
	written := make(chan error, 1)
	go func() {
		defer func() { <-c.writing }()
		n, err := c.w.Write(append(data, '\n'))
		if err != nil && n == 0 {
			err = fmt.Errorf("%w: %w", ErrUnsent, err)
		}
		written <- err
	}()
	select {
	case err := <-written:
		return err
	case <-c.both.Done():
		return c.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close ends all reads and writes.
func (c *Conn) Close() error {
	c.endBoth(io.EOF)
	return nil
}

// SessionID is empty, since streams have no sessions.
func (c *Conn) SessionID() string { return "" }
