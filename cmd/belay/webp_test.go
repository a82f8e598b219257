package main

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/png"
	"strings"
	"testing"

	"github.com/belay/belay/internal/media"
)

// webP wraps the data of one chunk as a file.
func webP(chunk string, data []byte) []byte {
	file := binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(12+len(data)))
	file = binary.LittleEndian.AppendUint32(append(file, "WEBP"+chunk...), uint32(len(data)))
	return append(file, data...)
}

// solidWebP encodes a lossless image of one colour. Each channel's prefix code has
// a single symbol, so the pixels take no bits.
func solidWebP(width, height int, c color.RGBA) []byte {
	data, at := make([]byte, 14), 0
	put := func(value, bits int) {
		for i := range bits {
			data[at/8] |= byte(value>>i&1) << (at % 8)
			at++
		}
	}
	put(0x2f, 8)
	put(width-1, 14)
	put(height-1, 14)
	put(0, 7) // alpha hint, version, transforms, colour cache, meta codes
	for _, symbol := range []byte{c.G, c.R, c.B, c.A, 0} {
		put(0b101, 3) // a simple code of one symbol of 8 bits
		put(int(symbol), 8)
	}
	return webP("VP8L", data)
}

func TestALargeWebPIsShrunk(t *testing.T) {
	orange := color.RGBA{R: 250, G: 120, B: 10, A: 255}
	mediaType, out, err := media.Prepare(solidWebP(4000, 20, orange))
	if err != nil || mediaType != "image/png" {
		t.Fatalf("got %s, %v", mediaType, err)
	}
	img, err := png.Decode(bytes.NewReader(out))
	if err != nil {
		t.Fatal(err)
	}
	if img.Bounds() != image.Rect(0, 0, 2000, 10) || img.At(1000, 5) != orange {
		t.Errorf("got %v in %v", img.Bounds(), img.At(1000, 5))
	}
}

func TestSomeLargeWebPsAreRefused(t *testing.T) {
	for want, data := range map[string][]byte{
		"convert it":     webP("VP8X", []byte{0x02, 0, 0, 0, 0xff, 0x0f, 0, 9, 0, 0}), // animated, 4096 by 10
		"damaged":        solidWebP(4000, 20, color.RGBA{})[:30],
		"16000 by 16000": solidWebP(16000, 16000, color.RGBA{}),
	} {
		if _, _, err := media.Prepare(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
