package media

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/flood"
)

// jpegHeader returns the start of an image of 8000 by 8000, with a comment that looks like a baseline frame.
func jpegHeader(marker, lumaBlocks byte) []byte {
	return append([]byte("\xff\xd8\xff\xe0\x00\x07JFIF\x00\xff\xfe\x00\x04\xff\xc0junk\xff"),
		0xff, marker, 0, 17, 8, 0x1f, 0x40, 0x1f, 0x40, 3, 1, lumaBlocks, 0, 2, 0x11, 0, 3, 0x11, 0)
}

func TestProgressiveJPEGIsRefusedByItsHeader(t *testing.T) {
	for _, c := range []struct {
		marker, lumaBlocks byte
		want               string
	}{{0xc2, 0x11, "progressive"}, {0xc2, 0x22, "damaged"}, {0xc0, 0x11, "damaged"}} {
		flood.AllocatesAtMost(t, 1<<20, func() {
			if _, _, err := Prepare(jpegHeader(c.marker, c.lumaBlocks)); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%x with blocks %x: got %v, want %s", c.marker, c.lumaBlocks, err, c.want)
			}
		})
	}
}

func FuzzProgressiveSamples(f *testing.F) {
	f.Add(jpegHeader(0xc2, 0x22))
	f.Fuzz(func(t *testing.T, data []byte) {
		if n := progressiveSamples(data, 1); n < 0 || n > 255 {
			t.Errorf("one pixel has %d samples", n)
		}
	})
}
