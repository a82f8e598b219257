package lines

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
)

// The limits of one message.
const (
	MaxSize  = 32 << 20
	MaxTools = 1000
	// maxValues bounds the memory of a decoded message, where a value of three bytes can take a hundred.
	maxValues = 1_000_000
)

// A LimitError ends a connection: whatever waits for that message would wait for ever.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// The limits that a message can pass.
var (
	ErrTooLong       = LimitError(fmt.Sprintf("a message is over the limit of %d MiB", MaxSize>>20))
	ErrTooManyValues = LimitError(fmt.Sprintf("a message is over the limit of %d JSON values", maxValues))
	ErrTooManyTools  = LimitError(fmt.Sprintf("the list is over the limit of %d tools or pages", MaxTools))
)

// A Framing is the number of line ends in a row that end a message.
type Framing int

// The framings.
const (
	Whole Framing = iota
	Lines
	Events
)

// A Meter measures messages as their bytes arrive, since the SDK decodes the whole of
// one before anything can be counted.
type Meter struct {
	Framing Framing

	size, values, tools, depth, lineEnds int
	inString, escaped, inTools           bool
	// name is the latest string, as far as it can be "tools".
	name     [len("tools")]byte
	nameSize int
}

// toolsDepth is that of the items in {"result": {"tools": [...]}}.
const toolsDepth = 3

// Add takes the next bytes. On an error, n of them were within the limits.
func (m *Meter) Add(p []byte) (n int, err error) {
	for i, c := range p {
		m.take(c)
		switch {
		case m.size > MaxSize:
			return i, ErrTooLong
		case m.values > maxValues:
			return i, ErrTooManyValues
		case m.tools > MaxTools:
			return i, ErrTooManyTools
		}
	}
	return len(p), nil
}

func (m *Meter) take(c byte) {
	m.size++
	if c == '\n' {
		m.lineEnds++
		if m.lineEnds == int(m.Framing) {
			*m = Meter{Framing: m.Framing}
		}
		m.inString, m.escaped = false, false // a string of JSON cannot go on, so that was none
		return
	}
	if c != '\r' {
		m.lineEnds = 0
	}
	switch {
	case m.escaped:
		m.escaped = false
	case c == '"':
		m.inString = !m.inString
		if m.inString {
			m.nameSize = 0
		}
	case m.inString:
		m.escaped = c == '\\'
		if m.nameSize < len(m.name) {
			m.name[m.nameSize] = c
		}
		m.nameSize++
	case c == '{' || c == '[':
		m.depth++
		if m.depth == toolsDepth {
			m.inTools = c == '[' && m.nameSize == len(m.name) && string(m.name[:]) == "tools"
		}
		m.countValue()
	case c == ',':
		m.countValue()
	case c == '}' || c == ']':
		m.depth--
	}
}

func (m *Meter) countValue() {
	m.values++
	if m.inTools && m.depth == toolsDepth {
		m.tools++
	}
}

type meteredReader struct {
	r     io.Reader
	meter Meter
	err   error
}

// Metered returns a reader that fails with a [LimitError] where a message passes a limit.
func Metered(r io.Reader, f Framing) io.Reader { return &meteredReader{r: r, meter: Meter{Framing: f}} }

func (r *meteredReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.r.Read(p)
	n, r.err = r.meter.Add(p[:n])
	return n, cmp.Or(r.err, err)
}

// Read returns the next line with its end. The last line needs none, but one that an
// error has cut short is dropped.
func Read(r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadBytes('\n')
	if err == nil || errors.Is(err, io.EOF) && len(line) > 0 {
		return line, nil
	}
	return nil, err
}
