package provider

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/sse"
	"github.com/belay/belay/provider/internal/wire"
)

// receive reads the body of a response whose status is success.
func (x *exchange) receive(body *watchdog, b *wire.Builder) *fault.Failure {
	var events io.Reader = body
	if framer, ok := x.format.(wire.Framer); ok {
		events = framer.Events(bufio.NewReader(body))
	}
	r := sse.NewReader(events)
	defer r.Release()
	decoder := x.format.Decoder(b)

	var f *fault.Failure
	switch first, err := r.Sniff(); {
	case errors.Is(err, io.EOF):
		f = fault.New(belay.ProviderTemporary, "the response was empty")
	case err != nil:
		f = broken(err)
	case first == '{' || first == '[' || first == '<':
		f = readDocument(r, decoder, b)
	default:
		f = x.readStream(r, body, decoder, b)
	}
	if f := cmp.Or(b.Exceeded(), f); f != nil || x.probed(b) {
		return f
	}
	body.drain()
	f = decoder.Finish()
	return cmp.Or(b.Exceeded(), f)
}

// probed reports whether a probe has its answer, and the rest of the reply may be long.
func (x *exchange) probed(b *wire.Builder) bool {
	return x.req.Probe && x.sentLimit != leastOutput && b.Usage.InputTokens > 0 && b.Progress() == wire.Started
}

func (x *exchange) readStream(r *sse.Reader, body *watchdog, decoder wire.Decoder, b *wire.Builder) *fault.Failure {
	s := new(rawjson.Scanner)
	for b.Progress() != wire.Closed && b.Exceeded() == nil && !x.probed(b) {
		event, err := r.Next()
		switch {
		case err != nil:
			return x.endOfStream(err, r.Stray(), b)
		case string(event.Name) == "error":
			return fault.InStream(event.Data)
		case string(event.Data) == "[DONE]":
			decoder.Done()
		case event.Data[0] == '{': // anything else is some server's heartbeat
			s.Reset(event.Data)
			whole := b.Progress() >= wire.Finished
			if f := decoder.Event(s); f != nil {
				return f
			}
			if s.End() != nil && !whole {
				return malformed(event.Data)
			}
		}
		if b.Progress() == wire.Finished {
			body.timeout = min(body.timeout, trailerTimeout)
		}
	}
	return nil
}

// endOfStream judges a stream that ended without its last marker.
func (x *exchange) endOfStream(err error, stray []byte, b *wire.Builder) *fault.Failure {
	switch {
	case b.Progress() == wire.Finished:
		return nil
	case rawjson.IsObject(stray):
		return fault.InStream(stray)
	case !errors.Is(err, io.EOF):
		return broken(err)
	case b.Progress() == wire.Started && x.trustEOF:
		return nil
	case b.Progress() == wire.Unrecognized && bytes.ContainsRune(bytes.TrimSpace(stray), ' '):
		return notAnAPI(stray) // text from the server, and not a field name that was cut short
	case b.Progress() == wire.Unrecognized:
		return fault.New(belay.ProviderTemporary, "the stream ended before a reply began. If it always does, the server speaks another wire format.")
	}
	return fault.New(belay.ProviderTemporary, "the stream ended before the reply did")
}

// readDocument reads the answer of a server that did not stream.
func readDocument(r *sse.Reader, decoder wire.Decoder, b *wire.Builder) *fault.Failure {
	data, err := r.Rest()
	if err != nil {
		return broken(err)
	}
	if data[0] == '<' {
		return notAnAPI(data)
	}
	s := rawjson.Scan(data)
	s.Skip()
	if s.End() != nil {
		return malformed(data)
	}
	s.Reset(data)
	switch f := decoder.Document(s); {
	case f != nil:
		return f
	case b.Progress() == wire.Unrecognized:
		return notAnAPI(data)
	case b.Progress() == wire.Started:
		return fault.Unfinished("it gave no reason")
	}
	return nil
}

func broken(err error) *fault.Failure {
	f := transportFailure(err)
	f.Summary = "the response broke off: " + f.Summary
	return f
}

func malformed(data []byte) *fault.Failure {
	return &fault.Failure{Code: belay.ProviderTemporary, Summary: "the response holds JSON that is cut or not valid", Body: fault.Excerpt(data)}
}

// notAnAPI returns the failure for a response that is not in the wire's format, such as a
// web page.
func notAnAPI(data []byte) *fault.Failure {
	return &fault.Failure{Code: belay.InputInvalid, Status: http.StatusOK, Summary: "the response is not a model's reply", Body: fault.Excerpt(data)}
}
