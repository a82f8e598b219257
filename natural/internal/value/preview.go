package value

import (
	"fmt"
	"strconv"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/belay/belay/internal/text/clip"
)

// Preview writes v as Starlark in about size bytes, with its secrets masked. A
// collection of more than items shows only its first few. The work is bounded by
// size, not by v.
func Preview(v starlark.Value, size, items int) string {
	p := previewer{items: items, whole: size == Whole}
	p.write(v, size, 0)
	return p.String()
}

// Whole is the size of a preview that leaves nothing out.
const Whole = 1 << 30

// Brief is a preview for an error message.
func Brief(v starlark.Value) string { return Preview(v, 80, 8) }

type previewer struct {
	strings.Builder
	items int
	whole bool
}

// leastShare is the room that a part gets however many others there are.
const leastShare = 60

func (p *previewer) write(v starlark.Value, room, depth int) {
	switch v := v.(type) {
	case starlark.String:
		p.text(string(v), room)
	case starlark.Bytes:
		p.WriteByte('b')
		p.text(string(v), room)
	case *starlark.List:
		p.parts(v, "[", "]", room, depth)
	case starlark.Tuple:
		if len(v) == 1 {
			p.parts(v, "(", ",)", room, depth)
		} else {
			p.parts(v, "(", ")", room, depth)
		}
	case *starlark.Dict:
		p.parts(v, "{", "}", room, depth)
	case *starlark.Set:
		p.parts(v, "set([", "])", room, depth)
	case *starlarkstruct.Struct:
		p.parts(v, "struct({", "})", room, depth)
	default:
		if _, lazy := v.(starlark.Iterable); lazy && v.Type() != "range" {
			p.WriteString("<" + v.Type() + ">") // its String quotes all of its text
		} else {
			p.WriteString(clip.Chars(v.String(), max(room, leastShare)))
		}
	}
}

func (p *previewer) text(s string, room int) {
	room = max(room, leastShare)
	rest := fmt.Sprintf("… (%d bytes)", len(s))
	head := s
	if len(s) > room {
		head = clip.Head(s, room-len(rest))
	}
	quoted := strconv.Quote(head)
	if len(quoted) > 2*room { // mostly escapes
		head = clip.Head(head, room/4)
		quoted = strconv.Quote(head)
	}
	p.WriteString(quoted)
	if len(head) < len(s) {
		p.WriteString(rest)
	}
}

func (p *previewer) parts(v starlark.Value, opening, closing string, room, depth int) {
	n := starlark.Len(v)
	if s, ok := v.(*starlarkstruct.Struct); ok {
		n = len(s.AttrNames())
	}
	most := n
	if n > p.items {
		// Items pay for the digits of the count, so a longer value never costs more.
		most = max(1, p.items/3-len(strconv.Itoa(n)))
	}
	end, shown := p.Len()+room, 0
	p.WriteString(opening)
	for key, item := range Parts(v) {
		left := end - p.Len()
		if shown == most || left <= 0 || depth >= MaxDepth {
			break
		}
		if shown > 0 {
			p.WriteString(", ")
		}
		// A part can have its fair share or a third of what is left: enough to
		// show the shape of the first, and some of each.
		share := min(left, max(left/(most-shown), left/3, leastShare))
		if p.whole {
			share = left
		}
		if key != nil {
			p.write(key, share, depth+1)
			p.WriteString(": ")
			item = concealEntry(key, item)
		}
		p.write(item, share-len(opening), depth+1)
		shown++
	}
	if shown < n {
		if shown > 0 {
			p.WriteString(", ")
		}
		fmt.Fprintf(p, "… (%d items)", n)
	}
	p.WriteString(closing)
}

// Signature describes how a function is called, and is empty for other values.
func Signature(v starlark.Value) string {
	switch fn := v.(type) {
	case *Func:
		return describeFunc(fn.Go.Type())
	case *starlark.Function:
		var params []string
		stars, n := 0, fn.NumParams()
		if fn.HasKwargs() {
			stars++
		}
		for i := range n {
			name, _ := fn.Param(i)
			def := fn.ParamDefault(i)
			switch {
			case fn.HasKwargs() && i == n-1:
				name = "**" + name
			case fn.HasVarargs() && i == n-1-stars:
				name = "*" + name
			case def != nil:
				name += "=" + Brief(Conceal(name, def))
			}
			params = append(params, name)
		}
		signature := "(" + strings.Join(params, ", ") + ")"
		if doc, _, _ := strings.Cut(strings.TrimSpace(fn.Doc()), "\n"); doc != "" {
			signature += "  # " + clip.Line(doc, 200)
		}
		return signature
	case interface{ Signature() string }:
		return fn.Signature()
	case starlark.Callable:
		return "(...)"
	}
	return ""
}
