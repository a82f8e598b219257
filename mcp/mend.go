package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/mcp/internal/lines"
)

// The SDK refuses a whole list of tools for one member of the wrong type, such as
// "readOnlyHint": "true". So such members are dropped before it sees them. That
// widens nothing: a tool without annotations asks, and one without a name is left out.

// mendResult returns any other result, and a sound list, as it is.
func mendResult(result json.RawMessage) json.RawMessage {
	if !bytes.Contains(result, []byte(`"tools"`)) {
		return result
	}
	var tools []json.RawMessage
	members := asObject(result)
	if json.Unmarshal(members["tools"], &tools) != nil || json.Unmarshal(members["tools"], new([]*sdk.Tool)) == nil {
		return result
	}
	mended := make([]object, len(tools))
	for i, tool := range tools {
		mended[i] = asObject(tool)
		maps.DeleteFunc(mended[i], func(name string, value json.RawMessage) bool {
			return json.Unmarshal(object{name: value}.encode(), new(sdk.Tool)) != nil
		})
	}
	members["tools"], _ = json.Marshal(mended)
	return members.encode()
}

// encode cannot fail, since the members were read as JSON.
func (o object) encode() []byte {
	data, _ := json.Marshal(o)
	return data
}

func mendMessage(message jsonrpc.Message) jsonrpc.Message {
	if response, ok := message.(*jsonrpc.Response); ok {
		response.Result = mendResult(response.Result)
	}
	return message
}

type mendingConnection struct{ sdk.Connection }

func (c mendingConnection) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := c.Connection.Read(ctx)
	return mendMessage(message), err
}

// listingKey marks the context of a request for the tools. A connection of
// streamable HTTP cannot be wrapped, so there the answer's body is.
type listingKey struct{}

// A mendingBody mends a JSON body, or each event of a stream that has one line of data.
type mendingBody struct {
	io.Closer
	in     *bufio.Reader
	stream bool
	rest   []byte
}

func mendBody(body io.ReadCloser, stream bool) io.ReadCloser {
	return &mendingBody{Closer: body, in: bufio.NewReader(body), stream: stream}
}

func (b *mendingBody) next() ([]byte, error) {
	if b.stream {
		return lines.Read(b.in)
	}
	if _, err := b.in.Peek(1); err != nil {
		return nil, err
	}
	return io.ReadAll(b.in)
}

func (b *mendingBody) Read(p []byte) (int, error) {
	if len(b.rest) == 0 {
		piece, err := b.next()
		if err != nil {
			return 0, err
		}
		b.rest = piece
		data := bytes.TrimPrefix(b.rest, []byte("data:"))
		if message := asObject(data); message["result"] != nil {
			message["result"] = mendResult(message["result"])
			b.rest = slices.Concat(b.rest[:len(b.rest)-len(data)], message.encode(), []byte("\n"))
		}
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}
