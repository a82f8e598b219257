package credential

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"unsafe"

	"github.com/belay/belay/internal/text/capture"
)

// chunkSize is how much of a stream is masked at once.
const chunkSize = 64 << 10

// move masks what is held of a stream into memory, and leaves what may be the start of a secret.
func (m *Masker) move(to io.Writer, held *bytes.Buffer, more bool) (found bool) {
	// A copy would allocate as much as a command prints. Nothing keeps the string.
	text := unsafe.String(unsafe.SliceData(held.Bytes()), held.Len())
	spans, cut := m.scan(text, more)
	for len(spans) > 0 && spans[len(spans)-1].end > cut {
		cut, spans = min(cut, spans[len(spans)-1].start), spans[:len(spans)-1]
	}
	if len(text)-cut > 4*chunkSize { // secrets that overlap without end
		return m.move(to, held, false)
	}
	if len(spans) == 0 {
		_, _ = to.Write(held.Next(cut))
		return false
	}
	_, _ = io.WriteString(to, replace(text[:cut], spans))
	held.Next(cut)
	return true
}

// An Output holds what a command prints. It masks that before any of it is dropped or
// taken, which could leave half of a secret. It is safe for concurrent use.
type Output struct {
	masker *Masker
	kept   *capture.Buffer

	mu   sync.Mutex
	held bytes.Buffer
}

// Output returns one that keeps at most limit bytes.
func (m *Masker) Output(limit int) *Output { return &Output{masker: m, kept: capture.New(limit)} }

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.held.Write(p)
	if o.held.Len() >= chunkSize {
		o.masker.move(o.kept, &o.held, true)
	}
	return len(p), nil
}

// Take is [capture.Buffer.Take]. While more may come, it holds back what may be the start of a secret.
func (o *Output) Take(more bool) (text string, notes []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.masker.move(o.kept, &o.held, more)
	return o.kept.Take(more)
}

// ErrBinary is the error of a [Masker.Reader] that finds a secret in what is not text.
var ErrBinary = errors.New("it holds a secret, and a mask would corrupt a binary file")

// Reader returns r without its secrets.
func (m *Masker) Reader(r io.Reader) io.Reader {
	if m == nil {
		return r
	}
	return &reader{masker: m, from: r}
}

type reader struct {
	masker *Masker
	from   io.Reader
	held   bytes.Buffer
	ready  bytes.Buffer
	binary bool
	err    error
}

func (r *reader) Read(p []byte) (int, error) {
	for r.ready.Len() == 0 && r.err == nil {
		_, r.err = io.CopyN(&r.held, r.from, chunkSize)
		r.binary = r.binary || bytes.IndexByte(r.held.Bytes(), 0) >= 0
		if r.masker.move(&r.ready, &r.held, r.err == nil) && r.binary {
			r.ready.Reset()
			r.err = ErrBinary
		}
	}
	if r.ready.Len() == 0 {
		return 0, r.err
	}
	return r.ready.Read(p)
}
