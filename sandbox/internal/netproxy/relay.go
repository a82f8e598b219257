package netproxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
)

// maxConnections, on each listener, keeps commands from using up the host's descriptors.
const maxConnections = 256

// Relay joins each connection on a listener to one that dial makes, until ctx ends or
// the result is closed. It returns at once.
func Relay(ctx context.Context, l net.Listener, dial func() (net.Conn, error)) io.Closer {
	r := &relay{}
	ctx, r.end = context.WithCancel(ctx)
	l = limit(ctx, l)
	r.serving.Go(func() { <-ctx.Done(); l.Close() })
	r.serving.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				if server, err := dial(); err == nil {
					splice(ctx, client, server)
				}
			}()
		}
	})
	return r
}

type relay struct {
	end     context.CancelFunc
	serving sync.WaitGroup
}

// Close returns once the port is free.
func (r *relay) Close() error {
	r.end()
	r.serving.Wait()
	return nil
}

// splice copies both ways, passing on the end of each, and closes both connections.
func splice(ctx context.Context, a, b net.Conn) {
	hangUp := func() { a.Close(); b.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	pour := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil || closeWrite(to) != nil {
			hangUp()
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pour(a, b) })
	pour(b, a)
	back.Wait()
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// A buffered connection reads first what a [bufio.Reader] has already taken from it.
type buffered struct {
	net.Conn
	reader *bufio.Reader
}

func (b buffered) Read(data []byte) (int, error) { return b.reader.Read(data) }
func (b buffered) CloseWrite() error             { return closeWrite(b.Conn) }

// A limited listener waits while maxConnections are open. Unlike netutil's, its
// connections can still be half closed.
type limited struct {
	net.Listener
	slots chan struct{}
	ended <-chan struct{}
}

func limit(ctx context.Context, l net.Listener) net.Listener {
	return limited{l, make(chan struct{}, maxConnections), ctx.Done()}
}

func (l limited) Accept() (net.Conn, error) {
	select {
	case l.slots <- struct{}{}:
	case <-l.ended:
		return nil, net.ErrClosed
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		<-l.slots
		return nil, err
	}
	return counted{conn, sync.OnceFunc(func() { <-l.slots })}, nil
}

type counted struct {
	net.Conn
	release func()
}

func (c counted) Close() error      { c.release(); return c.Conn.Close() }
func (c counted) CloseWrite() error { return closeWrite(c.Conn) }
