package media

import (
	"image"
	"image/color"
)

// shrunk returns the size at which an image's longer side fits.
func shrunk(width, height int) (w, h int) {
	longest := max(width, height, maxSide)
	return max(1, width*maxSide/longest), max(1, height*maxSide/longest)
}

// An average shrinks an image whose pixels come in any order.
type average struct {
	width, height, w, h int
	// column has, for each column of the source, the one that it falls into.
	column []uint16
	sums   []colorSum
}

// A colorSum cannot overflow: at maxPixels, under 40,000 pixels fall into one.
type colorSum struct{ red, green, blue uint32 }

func newAverage(width, height int) *average {
	w, h := shrunk(width, height)
	a := &average{width: width, height: height, w: w, h: h, column: make([]uint16, width), sums: make([]colorSum, w*h)}
	for x := range a.column {
		a.column[x] = uint16(((x+1)*w - 1) / width)
	}
	return a
}

// row returns the sums that a row of the source falls into.
func (a *average) row(y int) []colorSum { return a.sums[((y+1)*a.h-1)/a.height*a.w:][:a.w] }

func (a *average) image() *image.RGBA {
	dst := image.NewRGBA(image.Rect(0, 0, a.w, a.h))
	for i, sum := range a.sums {
		x, y := i%a.w, i/a.w
		n := uint32(((x+1)*a.width/a.w - x*a.width/a.w) * ((y+1)*a.height/a.h - y*a.height/a.h))
		dst.SetRGBA(x, y, color.RGBA{uint8(sum.red / n >> 8), uint8(sum.green / n >> 8), uint8(sum.blue / n >> 8), 0xff})
	}
	return dst
}

// shrink averages src down until its longer side fits, on a white background.
// It does not use x/image/draw, whose BiLinear takes twice as long and allocates
// 206 MB against 12 MB for a photo of 12 megapixels, and 541 MB at maxPixels.
func shrink(src image.Image) *image.RGBA {
	b := src.Bounds()
	w, h := shrunk(b.Dx(), b.Dy())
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
