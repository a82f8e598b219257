package media

import (
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
)

// webPFormat uses the decoder that the program has registered with package image.
// The standard library has none, and the root package must not link one.
func webPFormat() format {
	return format{
		mediaType: "image/webp",
		config: func(r io.Reader) (image.Config, error) {
			config, _, err := image.DecodeConfig(r)
			return config, err
		},
		decode: func(r io.Reader) (image.Image, error) {
			img, _, err := image.Decode(r)
			return img, err
		},
	}
}

// fitWebP is fit for a WebP. One that is small enough is not decoded, so it needs
// no decoder and may be animated.
func fitWebP(data []byte) (string, []byte, error) {
	side, animated, err := readWebPHeader(data)
	if err != nil {
		return "", nil, err
	}
	if side <= maxSide && len(data) <= maxImageBytes {
		return "image/webp", data, nil
	}
	tooLarge := fmt.Errorf("this WebP image cannot be shrunk to %d pixels a side and %d bytes: convert it to PNG or JPEG", maxSide, maxImageBytes)
	if animated {
		return "", nil, tooLarge
	}
	mediaType, out, err := fit(webPFormat(), data)
	if errors.Is(err, image.ErrFormat) {
		return "", nil, tooLarge
	}
	return mediaType, out, err
}

func readWebPHeader(data []byte) (longerSide uint32, animated bool, err error) {
	if len(data) < 30 {
		return 0, false, errors.New("the image is damaged: it ends in its header")
	}
	u32 := func(at int) uint32 { return binary.LittleEndian.Uint32(data[at:]) }
	var w, h uint32
	switch string(data[12:16]) {
	case "VP8 ":
		w, h = u32(26)&0x3fff, u32(26)>>16&0x3fff
	case "VP8L":
		w, h = u32(21)&0x3fff+1, u32(21)>>14&0x3fff+1
	case "VP8X":
		const animationFlag = 0x02
		w, h = u32(24)&0xffffff+1, u32(26)>>8+1
		animated = data[20]&animationFlag != 0
	}
	if w == 0 || h == 0 {
		return 0, false, errors.New("the image is damaged: its header has no size")
	}
	return max(w, h), animated, nil
}
