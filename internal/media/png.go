package media

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"io"
)

// The bits of a PNG's colour type.
const (
	pngIndexed = 1 << iota
	pngColored
	pngAlpha
)

// A pngFile holds the chunks that say what a PNG's pixels are.
type pngFile struct {
	width, height, depth, channels int
	colorType                      byte
	interlaced                     bool
	palette, transparent, pixels   []byte
}

// A pngPass is a grid of pixels that are stored together.
type pngPass struct{ x, y, dx, dy int }

var adam7 = []pngPass{{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4}, {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}}

// shrinkPNG is shrink for a PNG whose header image/png has accepted. It holds two rows
// at a time, where image/png would hold the whole: 512 MiB for a file of 1 MB at
// maxPixels, and twice that if it is interlaced. See BenchmarkLargePNG.
func shrinkPNG(data []byte) (*image.RGBA, error) {
	f, err := readChunks(data)
	if err != nil {
		return nil, err
	}
	inflated, err := zlib.NewReader(bytes.NewReader(f.pixels))
	if err != nil {
		return nil, err
	}
	rows := bufio.NewReader(inflated)
	passes := []pngPass{{0, 0, 1, 1}}
	if f.interlaced {
		passes = adam7
	}
	small := newAverage(f.width, f.height)
	for _, pass := range passes {
		if err := f.readPass(rows, pass, small); err != nil {
			return nil, err
		}
	}
	if _, err := rows.ReadByte(); !errors.Is(err, io.EOF) { // the checksum is read at the end
		return nil, cmp.Or(err, errors.New("it has more pixels than its size"))
	}
	return small.image(), nil
}

func readChunks(data []byte) (*pngFile, error) {
	f := &pngFile{pixels: make([]byte, 0, len(data))}
	for rest := data[pngSignature:]; len(rest) >= pngFrame; {
		size := int64(binary.BigEndian.Uint32(rest))
		if size > int64(len(rest)-pngFrame) {
			break
		}
		chunk, sum := rest[4:8+size], binary.BigEndian.Uint32(rest[8+size:])
		if crc32.ChecksumIEEE(chunk) != sum {
			return nil, errors.New("a checksum is wrong")
		}
		switch kind, body := string(chunk[:4]), chunk[4:]; {
		case kind == "IHDR" && f.width == 0:
			f.width, f.height = int(binary.BigEndian.Uint32(body)), int(binary.BigEndian.Uint32(body[4:]))
			f.depth, f.colorType, f.interlaced = int(body[8]), body[9], body[12] != 0
			f.channels = [...]int{0: 1, pngColored: 3, pngColored | pngIndexed: 1, pngAlpha: 2, pngColored | pngAlpha: 4}[f.colorType]
		case kind == "PLTE":
			f.palette = body
		case kind == "tRNS":
			f.transparent = body
		case kind == "IDAT":
			f.pixels = append(f.pixels, body...)
		case kind == "IEND":
			return f, nil
		}
		rest = rest[pngFrame+size:]
	}
	return nil, io.ErrUnexpectedEOF
}

func (f *pngFile) readPass(rows io.Reader, pass pngPass, small *average) error {
	width := (f.width - pass.x + pass.dx - 1) / pass.dx
	if width == 0 {
		return nil
	}
	bits := f.depth * f.channels
	size := 1 + (width*bits+7)/8 // a row opens with its filter
	row, above := make([]byte, size), make([]byte, size)
	for y := pass.y; y < f.height; y += pass.dy {
		if _, err := io.ReadFull(rows, row); err != nil {
			return err
		}
		if err := unfilter(row[0], row[1:], above[1:], max(1, bits/8)); err != nil {
			return err
		}
		sums := small.row(y)
		for i := range width {
			red, green, blue := f.onWhite(row[1:], i)
			sum := &sums[small.column[pass.x+i*pass.dx]]
			sum.red, sum.green, sum.blue = sum.red+red, sum.green+green, sum.blue+blue
		}
		row, above = above, row
	}
	return nil
}

// unfilter adds to each byte what was predicted for it from the pixels to its left and above it.
func unfilter(filter byte, row, above []byte, pixelSize int) error {
	const none, sub, up, mean, paeth = 0, 1, 2, 3, 4
	if filter > paeth {
		return errors.New("a row has an unknown filter")
	}
	for i := 0; i < len(row) && filter != none; i++ {
		var left, corner int
		top := int(above[i])
		if i >= pixelSize {
			left, corner = int(row[i-pixelSize]), int(above[i-pixelSize])
		}
		switch filter {
		case sub:
			row[i] += byte(left)
		case up:
			row[i] += byte(top)
		case mean:
			row[i] += byte((left + top) / 2)
		case paeth:
			row[i] += byte(nearest(left+top-corner, left, top, corner))
		}
	}
	return nil
}

// nearest returns the first of a, b and c that is closest to guess.
func nearest(guess, a, b, c int) int {
	toA, toB, toC := max(guess-a, a-guess), max(guess-b, b-guess), max(guess-c, c-guess)
	switch {
	case toA <= toB && toA <= toC:
		return a
	case toB <= toC:
		return b
	}
	return c
}

func (f *pngFile) sample(row []byte, i int) uint32 {
	switch f.depth {
	case 8:
		return uint32(row[i])
	case 16:
		return uint32(binary.BigEndian.Uint16(row[2*i:]))
	}
	bit := i * f.depth
	return uint32(row[bit/8]>>(8-f.depth-bit%8)) & (1<<f.depth - 1)
}

// onWhite returns pixel i of a row over a white background, with 16 bits a channel.
func (f *pngFile) onWhite(row []byte, i int) (red, green, blue uint32) {
	const full = 0xffff
	first := i * f.channels
	red = f.sample(row, first)
	green, blue = red, red
	if f.channels >= 3 {
		green, blue = f.sample(row, first+1), f.sample(row, first+2)
	}
	alpha, scale := uint32(full), full/(uint32(1)<<f.depth-1)
	switch {
	case f.colorType&pngIndexed != 0:
		index := int(red)
		red, green, blue, scale = 0, 0, 0, 0x101
		if 3*index+2 < len(f.palette) {
			red, green, blue = uint32(f.palette[3*index]), uint32(f.palette[3*index+1]), uint32(f.palette[3*index+2])
		}
		if index < len(f.transparent) {
			alpha = uint32(f.transparent[index]) * scale
		}
	case f.colorType&pngAlpha != 0:
		alpha = f.sample(row, first+f.channels-1) * scale
	case len(f.transparent) == 2*f.channels: // one colour stands for none
		key := func(channel int) uint32 {
			return uint32(binary.BigEndian.Uint16(f.transparent[2*min(channel, f.channels-1):]))
		}
		if red == key(0) && green == key(1) && blue == key(2) {
			alpha = 0
		}
	}
	white := full - alpha
	return red*scale*alpha/full + white, green*scale*alpha/full + white, blue*scale*alpha/full + white
}
