package media

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/draw"
	"image/jpeg"
	"image/png"
	"slices"
	"testing"
)

func exifOf(orientation byte, littleEndian bool) []byte {
	if littleEndian {
		return []byte{'I', 'I', 42, 0, 8, 0, 0, 0, 1, 0, 0x12, 0x01, 3, 0, 1, 0, 0, 0, orientation, 0, 0, 0, 0, 0, 0, 0}
	}
	return []byte{'M', 'M', 0, 42, 0, 0, 0, 8, 0, 1, 0x01, 0x12, 0, 3, 0, 0, 0, 1, 0, orientation, 0, 0, 0, 0, 0, 0}
}

func jpegWith(plain, exif []byte) []byte {
	return slices.Concat(plain[:2], []byte{0xff, 0xe0, 0, 2, 0xff, 0xe1, 0, byte(8 + len(exif))}, []byte(exifHeader), exif, plain[2:])
}

func pngWith(plain, exif []byte) []byte {
	const afterHeader = 33
	chunk := append([]byte("eXIf"), exif...)
	return slices.Concat(plain[:afterHeader], []byte{0, 0, 0, byte(len(exif))}, binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk)), plain[afterHeader:])
}

func TestShrunkPhotoIsUpright(t *testing.T) {
	photo := image.NewGray(image.Rect(0, 0, 4000, 64))
	draw.Draw(photo, image.Rect(0, 0, 2000, 32), image.White, image.Point{}, draw.Src)
	var asJPEG, asPNG bytes.Buffer
	if jpeg.Encode(&asJPEG, photo, nil) != nil || png.Encode(&asPNG, photo) != nil {
		t.Fatal("cannot encode")
	}
	// A point inside the white corner, as a viewer shows it.
	for tag, white := range map[byte]image.Point{
		1: {4, 4}, 2: {1995, 4}, 3: {1995, 27}, 4: {4, 27}, 5: {4, 4}, 6: {27, 4}, 7: {27, 1995}, 8: {4, 1995},
	} {
		for _, data := range [][]byte{jpegWith(asJPEG.Bytes(), exifOf(tag, true)), pngWith(asPNG.Bytes(), exifOf(tag, false))} {
			mediaType, out, err := Prepare(data)
			if err != nil {
				t.Fatal(err)
			}
			got, _, err := image.Decode(bytes.NewReader(out))
			if err != nil {
				t.Fatal(err)
			}
			red, _, _, _ := got.At(white.X, white.Y).RGBA()
			if tall := got.Bounds().Dy() == 2000; red < 0xf000 || tall != (tag >= 5) {
				t.Errorf("%s, orientation %d: the size is %v, and %v has the red %#x", mediaType, tag, got.Bounds().Max, white, red)
			}
		}
	}
}

func TestWebPOrientation(t *testing.T) {
	data := append([]byte("RIFF\x00\x00\x00\x00WEBPVP8L\x01\x00\x00\x00x\x00EXIF\x1a\x00\x00\x00"), exifOf(6, true)...)
	if got := orientation(findEXIF("image/webp", data)); got != 6 {
		t.Errorf("orientation %d", got)
	}
}

func FuzzOrientation(f *testing.F) {
	f.Add(jpegWith([]byte{0xff, 0xd8}, exifOf(6, false)))
	f.Add(exifOf(8, true))
	f.Fuzz(func(_ *testing.T, data []byte) {
		orientation(data)
		for _, mediaType := range []string{"image/jpeg", "image/png", "image/webp"} {
			orientation(findEXIF(mediaType, data))
		}
	})
}
