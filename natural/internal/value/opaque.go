package value

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"

	"go.starlark.net/starlark"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

// inert is the part of [starlark.Value] for a value that can only be passed on.
type inert struct{}

func (inert) Freeze()               {}
func (inert) Truth() starlark.Bool  { return true }
func (inert) Hash() (uint32, error) { return 0, errors.New("unhashable type") }

// A Secret holds a value that no operation of the language can get at.
type Secret struct {
	inert
	Inner starlark.Value
	// byName is set where only the name that the value goes by made it secret.
	byName bool
}

func (*Secret) String() string { return "<secret>" }

// Type implements [starlark.Value].
func (*Secret) Type() string { return "secret" }

// A Handle is a Go value that has no counterpart in Starlark, or an attachment.
type Handle struct {
	inert
	// Go is not valid in a handle that was read from a log.
	Go    reflect.Value
	label string
}

func (h *Handle) String() string { return "<" + h.label + ">" }

// Type implements [starlark.Value].
func (*Handle) Type() string { return "handle" }

// Attach returns the value that stands for an attachment.
func Attach(a belay.Attachment) *Handle {
	sum := sha256.Sum256(a.Data)
	return &Handle{Go: reflect.ValueOf(a), label: fmt.Sprintf("attachment %q %x", clip.Line(a.Name, 80), sum[:6])}
}

// Attachments returns the attachment that v is, or those that it lists.
func Attachments(v starlark.Value) (all []belay.Attachment) {
	items := starlark.Indexable(starlark.Tuple{v})
	switch v := v.(type) {
	case *starlark.List:
		items = v
	case starlark.Tuple:
		items = v
	}
	for i := range items.Len() {
		h, ok := items.Index(i).(*Handle)
		if !ok || !h.Go.IsValid() {
			break
		}
		if a, ok := reflect.TypeAssert[belay.Attachment](h.Go); ok {
			all = append(all, a)
		}
	}
	return all
}

// A Func is a Go function. A step calls it, and the interpreter never does.
type Func struct {
	inert
	Go   reflect.Value
	name string
}

// NewFunc returns the value that stands for a Go function.
func NewFunc(name string, fn reflect.Value) *Func { return &Func{Go: fn, name: name} }

func (f *Func) String() string { return "<function " + f.name + ">" }

// Type implements [starlark.Value].
func (*Func) Type() string { return "function" }

// Name implements [starlark.Callable].
func (f *Func) Name() string { return f.name }

// CallInternal implements [starlark.Callable].
func (f *Func) CallInternal(*starlark.Thread, starlark.Tuple, []starlark.Tuple) (starlark.Value, error) {
	return nil, fmt.Errorf("%s can only be called directly", f.name)
}
