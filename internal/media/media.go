// Package media checks attachments, and brings images to a size that every
// provider takes: one oversized image in a history makes all later requests fail.
package media

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/belay/belay/internal/text/textfile"
)

// MaxSize is the size limit of an attachment, in bytes.
const MaxSize = 20 << 20

// MaxCount is how many attachments one message can have.
const MaxCount = 32

// Prepare tells the type of data from its bytes, and returns what to send.
func Prepare(data []byte) (mediaType string, out []byte, err error) {
	mediaType, out, err = Sniff(data)
	switch mediaType {
	case "image/png":
		return fit(pngFormat(), withoutDamagedExtras(data))
	case "image/jpeg":
		return fit(jpegFormat(), data)
	case "image/gif":
		return fit(gifFormat(), data)
	case "image/webp":
		return fitWebP(data)
	}
	return mediaType, out, err
}

// Sniff is the cheap part of [Prepare]: it decodes no image.
func Sniff(data []byte) (mediaType string, out []byte, err error) {
	has := func(at int, magic string) bool { return len(data) > at && bytes.HasPrefix(data[at:], []byte(magic)) }
	switch {
	case len(data) > MaxSize:
		return "", nil, fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)
	case has(0, "\x89PNG\r\n\x1a\n"):
		return "image/png", data, nil
	case has(0, "\xff\xd8\xff"):
		return "image/jpeg", data, nil
	case has(0, "GIF87a"), has(0, "GIF89a"):
		return "image/gif", data, nil
	case has(0, "RIFF") && has(8, "WEBP"):
		return "image/webp", data, nil
	case has(0, "%PDF-"):
		return "application/pdf", data, nil
	}
	text, err := textfile.Decode(data, "it")
	switch {
	case errors.Is(err, textfile.ErrBinary):
		return "", nil, errors.New("it is not a PNG, JPEG, GIF, WebP, PDF or text file")
	case err != nil:
		return "", nil, err
	case len(text) == 0:
		return "", nil, errors.New("it is empty")
	}
	return "text/plain", text, nil
}
