// Package textedit changes text files and leaves alone what was not asked for:
// the byte order mark, the encoding, the line endings and every other byte.
package textedit

import (
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/text/textfile"
)

// SniffLen is how much of a file [Binary] needs.
const SniffLen = 8 << 10

// ErrEncoding is the error of text that cannot be put into a file whose encoding
// is not known.
var ErrEncoding = errors.New("it is not UTF-8, so only ASCII can be put into it; convert it first, for example with iconv")

// A File is the text of a file, and how it was stored.
type File struct {
	// Text has no byte order mark. It holds the file's own line endings, and its
	// own bytes unless it was UTF-16.
	Text string
	bom  textfile.Mark
}

// Decode reads the contents of a file.
func Decode(data []byte) File {
	mark, text, exact := textfile.Split(data)
	if !exact {
		return File{Text: string(data)} // decoding would lose a lone surrogate
	}
	return File{string(text), mark}
}

// Bytes is the inverse of [Decode].
func (f File) Bytes() []byte { return f.bom.Join(f.Text) }

// Binary reports whether the start of a file shows it not to be text. As for
// git, that is a NUL byte.
func Binary(head []byte) bool { return bytes.IndexByte(head[:min(len(head), SniffLen)], 0) >= 0 }

// Binary reports whether f is not text.
func (f File) Binary() bool { return Binary([]byte(f.Text[:min(len(f.Text), SniffLen)])) }

// CRLF reports whether most lines of f end in CRLF.
func (f File) CRLF() bool { return 2*strings.Count(f.Text, "\r\n") > strings.Count(f.Text, "\n") }

// Rewrite returns f with new text. A model sees neither the mark nor the line
// endings, so both are kept, unless text has a CRLF and so sets its own endings.
func (f File) Rewrite(text string) (File, error) {
	if f.Binary() {
		return File{Text: text}, nil
	}
	if !utf8.ValidString(f.Text) && strings.ContainsRune(text, utf8.RuneError) {
		return File{}, errors.New("it is not UTF-8, and the content has U+FFFD in place of bytes that would be lost; use edit, or convert it first")
	}
	if f.bom != "" {
		text = strings.TrimPrefix(text, "\ufeff")
	}
	if f.CRLF() && !strings.Contains(text, "\r\n") {
		text = toCRLF(text)
	}
	return File{text, f.bom}, nil
}

func toLF(s string) string   { return strings.ReplaceAll(s, "\r\n", "\n") }
func toCRLF(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }

// Clean replaces what is not UTF-8 with U+FFFD.
func Clean(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
