package rawjson

import (
	"bytes"
	"encoding/base64"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// A Writer builds JSON from literal fragments and escaped values. Its methods
// chain, so that the code looks like its output:
//
//	w.Next(`{"role":"user","content":`).String(text).Raw(`}`)
type Writer struct{ Buf []byte }

// Raw writes a fragment as it is.
func (w *Writer) Raw(fragment string) *Writer {
	w.Buf = append(w.Buf, fragment...)
	return w
}

// Next starts a member or an element with a fragment, after a comma unless it
// is the first. An empty Writer is taken to continue a list begun elsewhere.
func (w *Writer) Next(fragment string) *Writer {
	if n := len(w.Buf); n == 0 || w.Buf[n-1] != '{' && w.Buf[n-1] != '[' {
		w.Buf = append(w.Buf, ',')
	}
	return w.Raw(fragment)
}

// Value writes a valid JSON value as it is.
func (w *Writer) Value(value []byte) *Writer {
	w.Buf = append(w.Buf, value...)
	return w
}

// Splice adds the members of a valid object to the object being written.
func (w *Writer) Splice(object []byte) *Writer {
	object = bytes.TrimSpace(object)
	if len(object) > 2 && object[0] == '{' {
		if members := bytes.TrimSpace(object[1 : len(object)-1]); len(members) > 0 {
			w.Next("").Value(members)
		}
	}
	return w
}

// Base64 writes a string of prefix, which needs no escapes, and data in base64.
func (w *Writer) Base64(prefix string, data []byte) *Writer {
	w.Raw(`"`).Raw(prefix)
	w.Buf = base64.StdEncoding.AppendEncode(w.Buf, data)
	return w.Raw(`"`)
}

// String writes s as a string, with U+FFFD for bytes that are not UTF-8.
func (w *Writer) String(s string) *Writer {
	if !utf8.ValidString(s) {
		s = string([]rune(s))
	}
	quoter := jx.Writer{Buf: w.Buf}
	quoter.Str(s)
	w.Buf = quoter.Buf
	return w
}

// ToValidUTF8 returns valid JSON with U+FFFD for bytes that are not UTF-8. Go's parsers
// let those pass, and servers do not.
func ToValidUTF8(value []byte) []byte {
	if utf8.Valid(value) {
		return value
	}
	return bytes.ToValidUTF8(value, []byte("\uFFFD"))
}

// Quote returns s as a JSON string.
func Quote(s string) []byte { return new(Writer).String(s).Buf }
