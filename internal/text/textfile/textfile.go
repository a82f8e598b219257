// Package textfile reads text as people's editors really save it.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"unicode/utf8"
)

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
	text, ok := Decode(data)
	if !ok {
		return nil, fmt.Errorf("%s is not text: it has NUL bytes", name)
	}
	return text, nil
}

// Decode returns a text file as UTF-8 with no byte order mark. It reads
// UTF-16 by its mark, and takes other bytes that are not UTF-8 for Latin-1. It
// reports false for binary data.
func Decode(data []byte) ([]byte, bool) {
	_, data = Split(data)
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, false
	}
	if utf8.Valid(data) {
		return data, true
	}
	var text []byte
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if size == 1 {
			r = rune(data[0])
		}
		text, data = utf8.AppendRune(text, r), data[size:]
	}
	return text, true
}
