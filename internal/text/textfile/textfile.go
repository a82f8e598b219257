// Package textfile reads text files in UTF-8 and UTF-16, and guesses at no other encoding.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"
)

// ErrBinary is the error of a file that has NUL bytes.
var ErrBinary = errors.New("is not text")

// Read returns a text file of at most limit bytes, as [Decode] does.
func Read(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadFrom(f, path, limit)
}

// ReadFrom is [Read] for a stream, which errors call by name.
func ReadFrom(r io.Reader, name string, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d KiB", name, limit>>10)
	}
	return Decode(data, name)
}

// Decode returns a file in UTF-8, or in UTF-16 with a byte order mark, as UTF-8 with
// no mark. Anything else is an error, which calls the file by name: the bytes of
// Latin-1, Windows-1251 and GBK do not say which they are, and a guess would garble.
func Decode(data []byte, name string) ([]byte, error) {
	_, text, exact := Split(data)
	switch {
	case bytes.IndexByte(text, 0) >= 0:
		return nil, fmt.Errorf("%s %w: it has NUL bytes", name, ErrBinary)
	case !exact:
		line := lineAt(text, bytes.IndexRune(text, utf8.RuneError))
		return nil, fmt.Errorf("%s is damaged UTF-16 at line %d: correct that line, and save it as UTF-8", name, line)
	case !utf8.Valid(text):
		_, valid, _ := transform.Bytes(encoding.UTF8Validator, text)
		return nil, fmt.Errorf("%s is not UTF-8 at line %d: save it as UTF-8, or convert it with iconv -f ITS-ENCODING -t UTF-8", name, lineAt(text, valid))
	}
	return text, nil
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
