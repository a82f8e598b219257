package media

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"runtime"
)

const (
	maxSide       = 2000
	maxImageBytes = 5 << 20 * 3 / 4 // 5 MiB as base64
	maxPixels     = 64 << 20        // of an image that is decoded
	maxSourceSide = 1_000_000       // bounds a row of it
	largePixels   = 16 << 20
)

type format struct {
	mediaType string
	config    func(io.Reader) (image.Config, error)
	decode    func(io.Reader) (image.Image, error)
}

func pngFormat() format  { return format{"image/png", png.DecodeConfig, png.Decode} }
func jpegFormat() format { return format{"image/jpeg", jpeg.DecodeConfig, jpeg.Decode} }
func gifFormat() format  { return format{"image/gif", gif.DecodeConfig, gif.Decode} }

func (f format) read(data []byte) (image.Image, error) {
	img, err := f.decode(bytes.NewReader(data))
	if err == nil && img.Bounds().Empty() { // a GIF's frame need not fill its screen
		return nil, errors.New("its first frame is empty")
	}
	return img, err
}

func (f format) shrink(data []byte) (*image.RGBA, error) {
	img, err := f.read(data)
	if err != nil {
		return nil, err
	}
	return shrink(img), nil
}

// A small file can hold many pixels, so the process decodes only a few at a time.
var smallTurns, largeTurn = make(chan struct{}, 4), make(chan struct{}, 1)

func takeTurn(pixels int64) (end func()) {
	if pixels <= largePixels {
		smallTurns <- struct{}{}
		return func() { <-smallTurns }
	}
	largeTurn <- struct{}{}
	return func() {
		runtime.GC() // or the next image would be allocated beside this one's garbage
		<-largeTurn
	}
}

// fit returns data itself if it is sound and small enough, or else a smaller copy.
func fit(f format, data []byte) (string, []byte, error) {
	size, err := f.config(bytes.NewReader(data))
	if err != nil {
		return "", nil, fmt.Errorf("the image is damaged: %w", err)
	}
	pixels := int64(size.Width) * int64(size.Height)
	side := max(size.Width, size.Height)
	if pixels == 0 || pixels > maxPixels || side > maxSourceSide {
		return "", nil, fmt.Errorf("the image is %d by %d, and must have from 1 to %d pixels, and at most %d a side", size.Width, size.Height, maxPixels, maxSourceSide)
	}
	if f.mediaType == "image/jpeg" && progressiveSamples(data, pixels) > maxProgressiveSamples {
		return "", nil, fmt.Errorf("the image is a progressive JPEG of %d by %d, which takes over 512 MiB to decode: scale it down, or save it as a baseline JPEG", size.Width, size.Height)
	}
	defer takeTurn(pixels)()

	var small *image.RGBA
	switch {
	case side <= maxSide && len(data) <= maxImageBytes:
		if _, err = f.read(data); err == nil {
			return f.mediaType, data, nil
		}
	case f.mediaType == "image/png":
		small, err = shrinkPNG(data)
	default:
		small, err = f.shrink(data)
	}
	if err != nil {
		return "", nil, fmt.Errorf("the image is damaged: %w", err)
	}
	small = upright(small, orientation(findEXIF(f.mediaType, data))) // the copy has no EXIF
	var out bytes.Buffer
	if f.mediaType != "image/jpeg" && png.Encode(&out, small) == nil && out.Len() <= maxImageBytes {
		return "image/png", out.Bytes(), nil
	}
	out.Reset()
	err = jpeg.Encode(&out, small, &jpeg.Options{Quality: 80})
	return "image/jpeg", out.Bytes(), err
}

// The sizes of what opens a PNG, and of what surrounds each chunk's body.
const pngSignature, pngFrame = 8, 12

// withoutDamagedExtras drops the optional chunks of a PNG, such as its colour
// profile, whose checksums are wrong. Viewers do the same, so such files are common.
func withoutDamagedExtras(data []byte) []byte {
	const optional = 0x20
	var out []byte
	from := 0
	for at := pngSignature; at+pngFrame <= len(data); {
		size := int64(binary.BigEndian.Uint32(data[at:]))
		if size > int64(len(data)-at-pngFrame) {
			break
		}
		end := at + pngFrame + int(size)
		if data[at+4]&optional != 0 && crc32.ChecksumIEEE(data[at+4:end-4]) != binary.BigEndian.Uint32(data[end-4:]) {
			out, from = append(out, data[from:at]...), end
		}
		at = end
	}
	if out == nil {
		return data
	}
	return append(out, data[from:]...)
}
