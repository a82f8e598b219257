package textfile

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Mark is the byte order mark that a file starts with, or empty for none.
type Mark string

const (
	markUTF8    Mark = "\xef\xbb\xbf"
	markUTF16LE Mark = "\xff\xfe"
	markUTF16BE Mark = "\xfe\xff"
)

func markOf(head []byte) Mark {
	for _, m := range [...]Mark{markUTF8, markUTF16LE, markUTF16BE} {
		if bytes.HasPrefix(head, []byte(m)) {
			return m
		}
	}
	return ""
}

// UTF16 reports whether a file starts with a mark of UTF-16.
func UTF16(head []byte) bool {
	m := markOf(head)
	return m == markUTF16LE || m == markUTF16BE
}

// TrimBOM drops the mark of UTF-8 from the start of a file.
func TrimBOM(head []byte) []byte { return bytes.TrimPrefix(head, []byte(markUTF8)) }

// Split returns a file's mark and the bytes after it, in UTF-8 if they were UTF-16.
// It reports whether [Mark.Join] gives the file back, which it does unless damaged
// UTF-16 was replaced with U+FFFD.
func Split(data []byte) (m Mark, text []byte, exact bool) {
	m = markOf(data)
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it replaces, and never fails
	return m, text, !UTF16(data) || bytes.Equal(m.Join(string(text)), data)
}

// Join is the inverse of [Split].
func (m Mark) Join(text string) []byte {
	var order unicode.Endianness
	switch m {
	case markUTF16LE:
		order = unicode.LittleEndian
	case markUTF16BE:
		order = unicode.BigEndian
	default:
		return []byte(string(m) + text)
	}
	encoded, _ := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(text) // UTF-16 has every character
	return []byte(string(m) + encoded)
}
