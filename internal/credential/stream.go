package credential

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"unsafe"

	"github.com/belay/belay/internal/text/capture"
	"github.com/belay/belay/internal/text/terminal"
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
//
// Escape sequences go before masking, since they can split a secret. Redrawn text goes
// after it, since that can be what shows the rest to be one.
type Output struct {
	masker   *Masker
	kept     *capture.Buffer
	verbatim bool

	mu      sync.Mutex
	printed bytes.Buffer
	escapes terminal.Escapes
	held    bytes.Buffer
	redraws terminal.Redraws
	// Binary output stays as it is, so that its size is reported right. Each Take's is judged by its start.
	judged, binary bool
}

// Output returns one that keeps at most limit bytes, without escape sequences or redrawn text.
func (m *Masker) Output(limit int) *Output {
	kept := capture.New(limit)
	return &Output{masker: m, kept: kept, redraws: terminal.Redraws{To: kept}}
}

// VerbatimOutput is [Masker.Output] for a record of what was printed: it only masks.
func (m *Masker) VerbatimOutput(limit int) *Output {
	o := m.Output(limit)
	o.verbatim = true
	return o
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.printed.Write(p)
	if o.printed.Len() >= chunkSize {
		o.flush(true)
	}
	return len(p), nil
}

func (o *Output) flush(more bool) {
	printed := o.printed.Next(o.printed.Len())
	if !o.judged {
		o.judged, o.binary = true, capture.Binary(printed)
	}
	if o.verbatim || o.binary {
		o.held.Write(printed)
		o.masker.move(o.kept, &o.held, more)
		return
	}
	o.escapes.Strip(&o.held, printed)
	o.masker.move(&o.redraws, &o.held, more)
}

// Take is [capture.Buffer.Take]. While more may come, it holds back what may be the start of a secret.
func (o *Output) Take(more bool) (text string, notes []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flush(more)
	o.judged = false
	dropped := o.redraws.Flush(more)
	text, notes = o.kept.Take(more)
	if dropped > 0 {
		notes = append(notes, fmt.Sprintf(`Lines that \r overwrote are left out: %d. To see them, pipe through tr '\r' '\n'.`, dropped))
	}
	return text, notes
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
