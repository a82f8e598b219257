package converse

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/aws/smithy-go/eventstream"

	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/sse"
	"github.com/belay/belay/provider/internal/wire"
)

// Events implements [wire.Framer]. A frame becomes an object whose one member is named after
// the frame's type.
func (Format) Events(body *bufio.Reader) io.Reader {
	// A frame begins with its length, whose high byte is no text.
	if start, _ := body.Peek(1); len(start) == 0 || start[0] >= '\t' {
		return body
	}
	decoder, limited := eventstream.NewDecoder(), &io.LimitedReader{R: body}
	var payload []byte
	return wire.Pieces(func(buf []byte) ([]byte, error) {
		if _, err := body.Peek(1); err != nil {
			return buf, err
		}
		limited.N = sse.MaxEvent
		frame, err := decoder.Decode(limited, payload)
		switch {
		case err != nil && limited.N == 0:
			return buf, sse.ErrTooLarge
		case errors.Is(err, io.EOF):
			return buf, io.ErrUnexpectedEOF
		case err != nil:
			return buf, fmt.Errorf("event stream: %w", err)
		}
		payload = frame.Payload
		return appendEvent(buf, frame), nil
	})
}

func appendEvent(buf []byte, frame eventstream.Message) []byte {
	header := func(name string) string {
		value, _ := frame.Headers.Get(name).(eventstream.StringValue)
		return string(value)
	}
	w := &rawjson.Writer{Buf: buf}
	if kind := header(":message-type"); kind == "exception" || kind == "error" {
		name := header(":exception-type") + header(":error-code")
		w.Raw("event: error\ndata: ").Raw(`{"type":`).String(name).Raw(`,"status":`).Raw(strconv.Itoa(statusOf(name))).
			Raw(`,"error":`).String(header(":error-message") + string(frame.Payload))
		return w.Raw("}\n\n").Buf
	}
	if len(frame.Payload) == 0 {
		return buf
	}
	for i, c := range frame.Payload {
		if c == '\n' || c == '\r' { // only white space, in JSON
			frame.Payload[i] = ' '
		}
	}
	return w.Raw("data: {").String(header(":event-type")).Raw(":").Value(frame.Payload).Raw("}\n\n").Buf
}

// statusOf returns the status that an exception has when it comes before the stream.
func statusOf(exception string) int {
	switch strings.ToLower(exception) {
	case "validationexception":
		return http.StatusBadRequest
	case "accessdeniedexception":
		return http.StatusForbidden
	case "modeltimeoutexception":
		return http.StatusRequestTimeout
	case "throttlingexception":
		return http.StatusTooManyRequests
	case "serviceunavailableexception":
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
