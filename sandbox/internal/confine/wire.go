package confine

import (
	"errors"
	"io"
	"syscall"
)

const (
	// maxFrame is above the most that Linux lets a command's arguments take.
	maxFrame   = 16 << 20
	numberSize = 8
)

var (
	errFrame    = errors.New("malformed message between the sandbox and its helper")
	errTooLarge = errors.New("the arguments and environment exceed 16 MiB: pass the data in a file")
)

// A message lists its fields to a codec, which either writes or reads them. JSON
// would do, but for its imports and for arguments that are not UTF-8.
type message interface{ fields(*codec) }

type codec struct {
	data            []byte
	reading, failed bool
}

func number[T ~int | ~int64](c *codec, n *T) {
	if !c.reading {
		for shift := 0; shift < 64; shift += 8 {
			c.data = append(c.data, byte(int64(*n)>>shift))
		}
		return
	}
	if len(c.data) < numberSize {
		c.failed = true
		return
	}
	var value int64
	for i, b := range c.data[:numberSize] {
		value |= int64(b) << (8 * i)
	}
	*n, c.data = T(value), c.data[numberSize:]
}

func flag(c *codec, b *bool) {
	n := 0
	if *b {
		n = 1
	}
	number(c, &n)
	if c.reading {
		*b = n != 0
	}
}

// length codes a count of items, each of which takes at least a byte.
func length(c *codec, n int) int {
	number(c, &n)
	if c.reading && (c.failed || n < 0 || n > len(c.data)) {
		c.failed = true
		return 0
	}
	return n
}

func text(c *codec, s *string) {
	n := length(c, len(*s))
	if c.reading {
		*s, c.data = string(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *s...)
	}
}

func list[T any](c *codec, items *[]T, item func(*codec, *T)) {
	if n := length(c, len(*items)); c.reading && n > 0 {
		*items = make([]T, n)
	}
	for i := range *items {
		item(c, &(*items)[i])
	}
}

func send(w io.Writer, m message) error {
	c := codec{data: make([]byte, numberSize, 4096)}
	m.fields(&c)
	size := len(c.data) - numberSize
	if size > maxFrame {
		return errTooLarge
	}
	number(&codec{data: c.data[:0]}, &size)
	_, err := w.Write(c.data)
	return err
}

func receive(r io.Reader, m message) error {
	c := codec{data: make([]byte, numberSize), reading: true}
	if _, err := io.ReadFull(r, c.data); err != nil {
		return err
	}
	var size int64
	number(&c, &size)
	if size < 0 || size > maxFrame {
		return errFrame
	}
	c.data = make([]byte, size)
	if _, err := io.ReadFull(r, c.data); err != nil {
		return err
	}
	m.fields(&c)
	if c.failed || len(c.data) > 0 {
		return errFrame
	}
	return nil
}

func (s *Spec) fields(c *codec) {
	text(c, &s.Tier)
	text(c, &s.Scratch)
	list(c, &s.Rules, func(c *codec, r *Rule) { text(c, &r.Path); number(c, &r.Access) })
	list(c, &s.Links, func(c *codec, l *Link) { text(c, &l.Path); text(c, &l.Target) })
	list(c, &s.Unlisted, text)
	list(c, &s.Evict, text)
	number(c, &s.UID)
	number(c, &s.GID)
	flag(c, &s.OverrideOwner)
	number(c, &s.Limits.CPUTime)
	number(c, &s.Limits.Memory)
	number(c, &s.Limits.FileSize)
	number(c, &s.Limits.OpenFiles)
	number(c, &s.Limits.Processes)
	number(c, &s.WithholdABI)
	flag(c, &s.WithholdBroker)
}

func (r *Request) fields(c *codec) {
	list(c, &r.Args, text)
	list(c, &r.Env, text)
	text(c, &r.Dir)
}

func (e *Exit) fields(c *codec) {
	number(c, &e.Code)
	text(c, &e.Signal)
	flag(c, &e.Killed)
	flag(c, &e.Orphans)
	text(c, &e.Limit)
	number(c, &e.Written)
}

type portRequest struct{ port int }

func (r *portRequest) fields(c *codec) { number(c, &r.port) }

// A reply answers a Spec or a request. One with a reason is an error, and keeps its
// number so that the host can tell a missing program from a forbidden one.
type reply struct {
	reason string
	errno  int
	abi    int
	// path reports that the failure lay in one of the paths, and not in the tier.
	path bool
	// broker reports that it lay in the broker, which LandlockOnly does without.
	broker bool
	// noSocket reports that no descriptor follows the answer to a portRequest.
	noSocket bool
}

func (r *reply) fields(c *codec) {
	text(c, &r.reason)
	number(c, &r.errno)
	number(c, &r.abi)
	flag(c, &r.path)
	flag(c, &r.broker)
	flag(c, &r.noSocket)
}

func (r *reply) Error() string { return r.reason }

func (r *reply) Unwrap() error {
	if r.errno == 0 {
		return nil
	}
	return syscall.Errno(r.errno)
}

func replyTo(err error) *reply {
	if err == nil {
		return &reply{}
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return &reply{reason: err.Error(), errno: int(errno), path: PathFailed(err), broker: BrokerFailed(err)}
}

// PathFailed reports whether a tier that works here could not set up one of the paths.
// What is in the workspace can bring that about, so it is no reason to try a weaker tier.
func PathFailed(err error) bool {
	r, ok := errors.AsType[*reply](err)
	return ok && r.path
}

// BrokerFailed reports whether the Landlock tier lacked only its broker.
func BrokerFailed(err error) bool {
	r, ok := errors.AsType[*reply](err)
	return ok && r.broker
}

// failed says which step an error came from. It returns nil for nil.
func failed(step string, err error) error {
	if err == nil {
		return nil
	}
	r := replyTo(err)
	r.reason = step + ": " + r.reason
	return r
}
