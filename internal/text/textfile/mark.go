package textfile

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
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

// order is nil unless the mark is one of UTF-16.
func (m Mark) order() binary.ByteOrder {
	switch m {
	case markUTF16LE:
		return binary.LittleEndian
	case markUTF16BE:
		return binary.BigEndian
	}
	return nil
}

// UTF16 reports whether a file starts with a mark of UTF-16.
func UTF16(head []byte) bool { return markOf(head).order() != nil }

// TrimBOM drops the mark of UTF-8 from the start of a file.
func TrimBOM(head []byte) []byte { return bytes.TrimPrefix(head, []byte(markUTF8)) }

// Split returns a file's mark and the bytes after it, in UTF-8 if they were UTF-16.
func Split(data []byte) (Mark, []byte) {
	m := markOf(data)
	if data = data[len(m):]; m.order() == nil {
		return m, data
	}
	units := make([]uint16, len(data)/2)
	_, _ = binary.Decode(data, m.order(), units) // they fit
	return m, []byte(string(utf16.Decode(units)))
}

// Join is the inverse of [Split], for all but broken UTF-16.
func (m Mark) Join(text string) []byte {
	if m.order() == nil {
		return []byte(string(m) + text)
	}
	data, _ := binary.Append([]byte(m), m.order(), utf16.Encode([]rune(text)))
	return data
}
