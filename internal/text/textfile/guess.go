package textfile

import (
	"encoding/binary"
	"unicode"
	"unicode/utf16"
)

// LooksUTF16 reports whether the start of a file that has NUL bytes reads as text in
// UTF-16, with a mark or without. It is a guess: good for a warning, and not for decoding.
func LooksUTF16(head []byte) bool {
	head = head[len(markOf(head)):]
	head = head[:min(len(head), 512)]
	return readsAsText(head, binary.LittleEndian) || readsAsText(head, binary.BigEndian)
}

func readsAsText(head []byte, order binary.ByteOrder) bool {
	units, ascii, spaces := len(head)/2, 0, 0
	for i := range units {
		switch r := rune(order.Uint16(head[2*i:])); {
		case r == ' ' || r == '\t' || r == '\n' || r == '\r':
			spaces++
		case !unicode.IsGraphic(r) && !utf16.IsSurrogate(r):
			return false
		case r <= unicode.MaxASCII:
			ascii++
		}
	}
	// A few bytes of anything can pass for Chinese.
	return units > 2 && 2*(ascii+spaces) > units || units > 8 && spaces > 0
}
