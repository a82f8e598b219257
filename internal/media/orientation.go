package media

import (
	"bytes"
	"encoding/binary"
	"image"
)

const exifHeader = "Exif\x00\x00"

// findEXIF returns what follows the start of an image's EXIF data, or nil.
func findEXIF(mediaType string, data []byte) []byte {
	size := int64(len(data))
	switch mediaType {
	case "image/jpeg":
		const app1, startOfScan = 0xe1, 0xda
		for at := 2; at+4 <= len(data) && data[at] == 0xff && data[at+1] != startOfScan; {
			switch {
			case data[at+1] == 0xff: // padding
				at++
			case data[at+1] == app1 && bytes.HasPrefix(data[at+4:], []byte(exifHeader)):
				return data[at+4:]
			default:
				at += 2 + int(binary.BigEndian.Uint16(data[at+2:]))
			}
		}
	case "image/png":
		for at := int64(pngSignature); at+pngFrame <= size; at += pngFrame + int64(binary.BigEndian.Uint32(data[at:])) {
			if string(data[at+4:at+8]) == "eXIf" {
				return data[at+8:]
			}
		}
	case "image/webp":
		for at := int64(12); at+8 <= size; at += 8 + (int64(binary.LittleEndian.Uint32(data[at+4:]))+1)&^1 {
			if string(data[at:at+4]) == "EXIF" {
				return data[at+8:]
			}
		}
	}
	return nil
}

// orientation returns the tag of that name, or zero. It is read here because every program
// links this package, and an EXIF library would come with it for one number.
func orientation(exif []byte) int {
	const tag, entrySize = 0x0112, 12
	tiff := bytes.TrimPrefix(exif, []byte(exifHeader))
	if len(tiff) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if string(tiff[:2]) == "II" {
		order = binary.LittleEndian
	}
	directory := int64(order.Uint32(tiff[4:]))
	if directory+2 > int64(len(tiff)) {
		return 0
	}
	entries := tiff[directory+2:]
	for i := range min(int(order.Uint16(tiff[directory:])), len(entries)/entrySize) {
		if entry := entries[i*entrySize:]; order.Uint16(entry) == tag {
			return int(order.Uint16(entry[8:]))
		}
	}
	return 0
}

// upright returns src as a viewer shows it under an orientation.
func upright(src *image.RGBA, orientation int) *image.RGBA {
	if orientation < 2 || orientation > 8 {
		return src
	}
	transposed := orientation >= 5
	mirrored, flipped := orientation%4 >= 2, orientation%4 == 3 || orientation%4 == 0
	w, h := src.Rect.Dx(), src.Rect.Dy()
	if transposed {
		w, h = h, w
	}
	dst := image.NewRGBA(image.Rect(0, 0, w, h))
	for y := range h {
		for x := range w {
			sx, sy := x, y
			if mirrored {
				sx = w - 1 - x
			}
			if flipped {
				sy = h - 1 - y
			}
			if transposed {
				sx, sy = sy, sx
			}
			dst.SetRGBA(x, y, src.RGBAAt(sx, sy))
		}
	}
	return dst
}
