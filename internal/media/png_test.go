package media

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"image/png"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/flood"
)

// encode writes f, with the rows that fill makes.
func (f pngFile) encode(fill func(row []byte)) []byte {
	var pixels bytes.Buffer
	z, _ := zlib.NewWriterLevel(&pixels, zlib.BestSpeed)
	passes, interlace := []pngPass{{0, 0, 1, 1}}, byte(0)
	if f.interlaced {
		passes, interlace = adam7, 1
	}
	for _, pass := range passes {
		row := make([]byte, 1+((f.width-pass.x+pass.dx-1)/pass.dx*f.channels*f.depth+7)/8)
		for y := pass.y; y < f.height && pass.x < f.width; y += pass.dy {
			fill(row)
			_, _ = z.Write(row)
		}
	}
	z.Close()
	out := []byte("\x89PNG\r\n\x1a\n")
	chunk := func(kind string, body []byte) {
		if body != nil {
			named := append([]byte(kind), body...)
			out = append(binary.BigEndian.AppendUint32(out, uint32(len(body))), named...)
			out = binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(named))
		}
	}
	size := binary.BigEndian.AppendUint64(nil, uint64(f.width)<<32|uint64(f.height))
	chunk("IHDR", append(size, byte(f.depth), f.colorType, 0, 0, interlace))
	chunk("PLTE", f.palette)
	chunk("tRNS", f.transparent)
	chunk("IDAT", pixels.Next(pixels.Len()/2))
	chunk("IDAT", pixels.Bytes())
	chunk("IEND", []byte{})
	return out
}

// randomPNGs returns one of each colour type and depth.
func randomPNGs(seed uint64, width, height int) (all [][]byte) {
	r := rand.New(rand.NewPCG(seed, 0))
	noise := func(b []byte) []byte {
		for i := range b {
			b[i] = byte(r.IntN(256) * r.IntN(2)) // zero is common, so that the transparent colour occurs
		}
		return b
	}
	for _, kind := range []struct {
		colorType byte
		channels  int
		depths    []int
	}{{0, 1, []int{1, 2, 4, 8, 16}}, {2, 3, []int{8, 16}}, {3, 1, []int{1, 2, 4, 8}}, {4, 2, []int{8, 16}}, {6, 4, []int{8, 16}}} {
		for _, depth := range kind.depths {
			f := pngFile{width: width, height: height, depth: depth, channels: kind.channels, colorType: kind.colorType, interlaced: r.IntN(2) == 0}
			if f.colorType&pngIndexed != 0 {
				colors := 1 + r.IntN(1<<depth)
				f.palette, f.transparent = noise(make([]byte, 3*colors)), noise(make([]byte, 1+r.IntN(colors)))
			} else if f.colorType&pngAlpha == 0 && r.IntN(2) == 0 {
				f.transparent = make([]byte, 2*f.channels)
			}
			all = append(all, f.encode(func(row []byte) { noise(row)[0] = byte(r.IntN(5)) }))
		}
	}
	return all
}

func TestShrinkingByRowsAgreesWithTheStandardDecoder(t *testing.T) {
	for seed, size := range [][2]int{{1, 1}, {3, 2}, {9, 17}, {2001, 11}, {4567, 9}, {5, 6100}, {1, 2003}} {
		for i, data := range randomPNGs(uint64(seed), size[0], size[1]) {
			whole, err := png.Decode(bytes.NewReader(data))
			if err != nil {
				t.Fatal(err)
			}
			got, err := shrinkPNG(data)
			if want := shrink(whole); err != nil || got.Rect != want.Rect || !bytes.Equal(got.Pix, want.Pix) {
				t.Errorf("kind %d of size %v differs: %v", i, size, err)
			}
			if _, err := shrinkPNG(data[:len(data)-1]); err == nil {
				t.Errorf("kind %d of size %v was accepted without its end", i, size)
			}
		}
	}
}

// The checksums are put right, or the fuzzer would never get past them.
func FuzzShrinkPNG(f *testing.F) {
	for _, data := range randomPNGs(0, 5, 5) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.Clone(data)
		for at := pngSignature; at+pngFrame <= len(data); {
			end := at + 8 + int(binary.BigEndian.Uint32(data[at:]))
			if end+4 <= len(data) {
				binary.BigEndian.PutUint32(data[end:], crc32.ChecksumIEEE(data[at+4:end]))
			}
			at = end + 4
		}
		size, err := png.DecodeConfig(bytes.NewReader(data))
		if err != nil || size.Width > 3000 || size.Height > 100 {
			return
		}
		_, err = shrinkPNG(data)
		if _, standard := png.Decode(bytes.NewReader(data)); err != nil && standard == nil {
			t.Errorf("a sound image was refused: %v", err)
		}
	})
}

func blankPNG(width, height int) []byte {
	return pngFile{width: width, height: height, depth: 16, channels: 4, colorType: pngColored | pngAlpha}.encode(func([]byte) {})
}

func TestLargestPNGIsNeverHeldWhole(t *testing.T) {
	data := blankPNG(8192, 8192)
	flood.AllocatesAtMost(t, 80<<20, func() {
		if _, _, err := Prepare(data); err != nil {
			t.Error(err)
		}
	})
	data = blankPNG(maxSourceSide+1, 1)
	flood.AllocatesAtMost(t, 1<<20, func() {
		if _, _, err := Prepare(data); err == nil || !strings.Contains(err.Error(), "1000000 a side") {
			t.Errorf("a very wide image: %v", err)
		}
	})
}

func BenchmarkLargePNG(b *testing.B) {
	data := blankPNG(8192, 8192)
	b.Run("rows", func(b *testing.B) {
		for b.Loop() {
			_, _ = shrinkPNG(data)
		}
	})
	b.Run("whole", func(b *testing.B) {
		for b.Loop() {
			whole, _ := png.Decode(bytes.NewReader(data))
			shrink(whole)
		}
	})
}
