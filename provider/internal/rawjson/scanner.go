// Package rawjson reads and writes JSON without reflection, for the work that
// is done once per streamed token or per byte of history. It adapts go-faster/jx
// to servers that are careless about types.
package rawjson

import (
	"errors"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// ErrSyntax is the error of a [Scanner] whose input is not one JSON value.
var ErrSyntax = errors.New("invalid JSON")

// A Scanner walks one JSON value. It is strict about syntax and loose about
// types: a method that meets a value of another type, such as null, skips it
// and returns zero. After a syntax error every method does so.
//
//	for key := range s.Members {
//		if string(key) == "text" {
//			text = s.Text()
//		}
//	}
//	return s.End()
type Scanner struct {
	decoder jx.Decoder
	data    []byte
	scratch []byte // the strings that Text has returned
	unread  bool   // the body of a loop has not read its value
	failed  bool
}

// Scan returns a scanner of data.
func Scan(data []byte) *Scanner {
	s := new(Scanner)
	s.Reset(data)
	return s
}

// Reset starts over on data. The slices that s has returned become invalid.
func (s *Scanner) Reset(data []byte) {
	*s = Scanner{data: data, scratch: s.scratch[:0]}
	s.decoder.ResetBytes(data)
}

// Input returns all of the data.
func (s *Scanner) Input() []byte { return s.data }

// End reports whether the input was one valid value and nothing else.
func (s *Scanner) End() error {
	if s.failed || s.decoder.Skip() != io.EOF { //nolint:errorlint // a wrapped EOF is a second value, cut short
		s.finish(ErrSyntax)
		return ErrSyntax
	}
	return nil
}

// finish records that a value was read. After an error there is no more input.
func (s *Scanner) finish(err error) {
	s.unread = false
	if err != nil {
		s.failed = true
		s.decoder.ResetBytes(nil)
	}
}

// IsObject reports whether data is a valid JSON object.
func IsObject(data []byte) bool { return jx.Raw(data).Type() == jx.Object && jx.Valid(data) }

// Peek returns the type of the next value.
func (s *Scanner) Peek() jx.Type { return s.decoder.Next() }

// expect reports whether the next value has the type, and skips it if not.
func (s *Scanner) expect(t jx.Type) bool {
	if s.Peek() != t {
		s.Skip()
		return false
	}
	return true
}

// Members yields each key of an object, with s at its value. A value that the
// loop does not read is skipped. Leaving the loop early counts as a syntax error.
func (s *Scanner) Members(yield func(key []byte) bool) {
	if !s.expect(jx.Object) {
		return
	}
	s.finish(s.decoder.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		s.unread = true
		return s.advance(yield(validUTF8(key)))
	}))
}

// Elements is [Scanner.Members] for an array, and yields indexes.
func (s *Scanner) Elements(yield func(index int) bool) {
	if !s.expect(jx.Array) {
		return
	}
	index := -1
	s.finish(s.decoder.Arr(func(*jx.Decoder) error {
		index++
		s.unread = true
		return s.advance(yield(index))
	}))
}

// advance follows the body of a loop, and returns an error to end the loop.
func (s *Scanner) advance(more bool) error {
	if s.unread {
		s.Skip()
	}
	if !more || s.failed {
		return ErrSyntax
	}
	return nil
}

// Skip passes one value.
func (s *Scanner) Skip() { s.finish(s.decoder.Skip()) }

// Raw returns the bytes of the next value, or nil if that is null.
func (s *Scanner) Raw() []byte {
	isNull := s.Peek() == jx.Null // and the spaces before the value are passed
	raw, err := s.decoder.Raw()
	s.finish(err)
	if isNull {
		return nil
	}
	return raw[:len(raw):len(raw)]
}

// Bool reads a boolean.
func (s *Scanner) Bool() bool { return string(s.Raw()) == "true" }

// Float reads a number.
func (s *Scanner) Float() float64 {
	if !s.expect(jx.Number) {
		return 0
	}
	f, err := strconv.ParseFloat(string(s.Raw()), 64)
	if err != nil {
		return 0
	}
	return f
}

// Count reads a number that counts or indexes something. A negative or huge one is zero.
func (s *Scanner) Count() int {
	if f := s.Float(); f > 0 && f < 1<<31 {
		return int(f)
	}
	return 0
}

// Text reads a string, with U+FFFD for what is not Unicode.
func (s *Scanner) Text() []byte {
	if !s.expect(jx.String) {
		return nil
	}
	start := len(s.scratch)
	all, err := s.decoder.StrAppend(s.scratch)
	s.finish(err)
	s.scratch = all
	return validUTF8(all[start:len(all):len(all)])
}

// TextOrRaw reads JSON that may or may not be wrapped in a string.
func (s *Scanner) TextOrRaw() []byte {
	if s.Peek() == jx.String {
		return s.Text()
	}
	return s.Raw()
}

// Str is [Scanner.Text] as a string that outlives the input.
func (s *Scanner) Str() string { return string(s.Text()) }

// validUTF8 returns text with U+FFFD for each byte that is not UTF-8, which jx lets pass.
func validUTF8(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return []byte(string([]rune(string(text))))
}
