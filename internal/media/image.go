package media

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
)

const (
	maxSide       = 2000
	maxImageBytes = 5 << 20 * 3 / 4 // 5 MiB as base64
	maxPixels     = 64 << 20        // of an image that is decoded
)

type format struct {
	mediaType string
	config    func(io.Reader) (image.Config, error)
	decode    func(io.Reader) (image.Image, error)
}

func pngFormat() format  { return format{"image/png", png.DecodeConfig, png.Decode} }
func jpegFormat() format { return format{"image/jpeg", jpeg.DecodeConfig, jpeg.Decode} }
func gifFormat() format  { return format{"image/gif", gif.DecodeConfig, gif.Decode} }

// fit returns data itself if it is sound and small enough, or else a smaller copy.
func fit(f format, data []byte) (string, []byte, error) {
	size, err := f.config(bytes.NewReader(data))
	if err != nil {
		return "", nil, fmt.Errorf("the image is damaged: %w", err)
	}
	if pixels := int64(size.Width) * int64(size.Height); pixels == 0 || pixels > maxPixels {
		return "", nil, fmt.Errorf("the image is %d by %d, and must have from 1 to %d pixels", size.Width, size.Height, maxPixels)
	}
	img, err := f.decode(bytes.NewReader(data))
	if err != nil {
		return "", nil, fmt.Errorf("the image is damaged: %w", err)
	}
	if img.Bounds().Empty() { // a GIF's frame need not fill its screen
		return "", nil, errors.New("the image is damaged: its first frame is empty")
	}
	if max(size.Width, size.Height) <= maxSide && len(data) <= maxImageBytes {
		return f.mediaType, data, nil
	}
	small := shrink(img)
	var out bytes.Buffer
	if f.mediaType != "image/jpeg" && png.Encode(&out, small) == nil && out.Len() <= maxImageBytes {
		return "image/png", out.Bytes(), nil
	}
	out.Reset()
	err = jpeg.Encode(&out, small, &jpeg.Options{Quality: 80})
	return "image/jpeg", out.Bytes(), err
}

// withoutDamagedExtras drops the optional chunks of a PNG, such as its colour
// profile, whose checksums are wrong. Viewers do the same, so such files are common.
func withoutDamagedExtras(data []byte) []byte {
	const signature, frame, optional = 8, 12, 0x20
	var out []byte
	from := 0
	for at := signature; at+frame <= len(data); {
		size := int64(binary.BigEndian.Uint32(data[at:]))
		if size > int64(len(data)-at-frame) {
			break
		}
		end := at + frame + int(size)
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

// shrink averages src down until its longer side fits, on a white background.
// It does not use x/image/draw, whose BiLinear takes twice as long and allocates
// 206 MB against 12 MB for a photo of 12 megapixels, and 541 MB at maxPixels.
func shrink(src image.Image) *image.RGBA {
	b := src.Bounds()
	longest := max(b.Dx(), b.Dy(), maxSide)
	w, h := max(1, b.Dx()*maxSide/longest), max(1, b.Dy()*maxSide/longest)
	pixels := src.(image.RGBA64Image) // as all images of the standard decoders and of x/image are
	dst := image.NewRGBA(image.Rect(0, 0, w, h))
	for y := range h {
		for x := range w {
			var red, green, blue, n uint64
			for sy := y * b.Dy() / h; sy < (y+1)*b.Dy()/h; sy++ {
				for sx := x * b.Dx() / w; sx < (x+1)*b.Dx()/w; sx++ {
					c := pixels.RGBA64At(b.Min.X+sx, b.Min.Y+sy)
					white := uint64(0xffff - c.A)
					red, green, blue, n = red+uint64(c.R)+white, green+uint64(c.G)+white, blue+uint64(c.B)+white, n+1
				}
			}
			dst.SetRGBA(x, y, color.RGBA{uint8(red / n >> 8), uint8(green / n >> 8), uint8(blue / n >> 8), 0xff})
		}
	}
	return dst
}
