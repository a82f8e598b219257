package checkpoint

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// The modes that git knows.
const (
	modeFile    = "100644"
	modeProgram = "100755"
	modeLink    = "120000"
)

// A side is a path as git sees it, before or after. The zero side does not exist.
type side struct{ mode, data string }

func (s side) isBinary() bool { return strings.Contains(s.data, "\x00") }

// id is the name of git's blob, without which it applies no binary patch.
func (s side) id() string {
	if s.mode == "" {
		return strings.Repeat("0", 2*sha1.Size)
	}
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(s.data), s.data)))
}

// writePatch writes one path's part of a patch, in the form of git diff --binary.
func writePatch(w io.Writer, path string, old, now side) error {
	if old == now {
		return nil
	}
	if old.mode != "" && now.mode != "" && (old.mode == modeLink) != (now.mode == modeLink) {
		return cmp.Or(writePatch(w, path, old, side{}), writePatch(w, path, side{}, now))
	}
	var b bytes.Buffer
	from, to, sameMode := quote("a/"+path), quote("b/"+path), ""
	fmt.Fprintf(&b, "diff --git %s %s\n", from, to)
	switch {
	case old.mode == "":
		from = "/dev/null"
		fmt.Fprintf(&b, "new file mode %s\n", now.mode)
	case now.mode == "":
		to = "/dev/null"
		fmt.Fprintf(&b, "deleted file mode %s\n", old.mode)
	case old.mode != now.mode:
		fmt.Fprintf(&b, "old mode %s\nnew mode %s\n", old.mode, now.mode)
	default:
		sameMode = " " + old.mode
	}
	switch oldID, newID := old.id(), now.id(); {
	case oldID == newID:
	case old.isBinary() || now.isBinary():
		fmt.Fprintf(&b, "index %s..%s%s\nGIT binary patch\n", oldID, newID, sameMode)
		writeLiteral(&b, now.data)
		writeLiteral(&b, old.data) // for git apply --reverse
	default:
		hunks, err := udiff.ToUnified(from, to, old.data, udiff.Lines(old.data, now.data), udiff.DefaultContextLines)
		if err != nil {
			return err
		}
		fmt.Fprintf(&b, "index %.12s..%.12s%s\n%s", oldID, newID, sameMode, hunks)
	}
	_, err := b.WriteTo(w)
	return err
}

// writeLiteral writes data deflated, in lines of git's base 85 that start with their length.
func writeLiteral(b *bytes.Buffer, data string) {
	const (
		lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
		digits  = "0123456789" + lengths + "!#$%&()*+-;<=>?@^_`{|}~"
	)
	var deflated bytes.Buffer
	z := zlib.NewWriter(&deflated)
	_, _ = io.WriteString(z, data) // a buffer takes anything
	_ = z.Close()
	fmt.Fprintf(b, "literal %d\n", len(data))
	for line := range slices.Chunk(deflated.Bytes(), len(lengths)) {
		b.WriteByte(lengths[len(line)-1])
		for group := range slices.Chunk(line, 4) {
			var word [4]byte
			copy(word[:], group)
			n := binary.BigEndian.Uint32(word[:])
			for place := uint32(85 * 85 * 85 * 85); place > 0; place /= 85 {
				b.WriteByte(digits[n/place%85])
			}
		}
		b.WriteByte('\n')
	}
	b.WriteByte('\n')
}

// quote writes a name that is not plain as C would, which git reads.
func quote(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			b.WriteString(`\` + string(c))
		case c < ' ' || c > '~':
			fmt.Fprintf(&b, `\%03o`, c)
		default:
			b.WriteByte(c)
		}
	}
	if b.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + b.String() + `"`
}
