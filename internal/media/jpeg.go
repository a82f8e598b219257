package media

import "encoding/binary"

// maxProgressiveSamples keeps the decoding of a progressive JPEG within 512 MiB. Each
// pass refines the whole image, so the decoder holds five bytes for every sample.
const maxProgressiveSamples = 512 << 20 / 5

// progressiveSamples returns the samples of all channels of a progressive JPEG, and zero for any other.
func progressiveSamples(data []byte, pixels int64) int64 {
	const baseline, extended, progressive, firstRestart, lastRestart = 0xc0, 0xc1, 0xc2, 0xd0, 0xd7
	for at := 2; at+10 < len(data); {
		switch marker := data[at+1]; {
		case data[at] != 0xff || marker == 0xff || marker == 0 || firstRestart <= marker && marker <= lastRestart:
			at++ // the decoder skips these too
		case marker == baseline || marker == extended:
			return 0
		case marker != progressive:
			at += 2 + int(binary.BigEndian.Uint16(data[at+2:]))
		default:
			var sum, most int64 = 0, 1
			for i := at + 11; i < min(len(data), at+11+3*int(data[at+9])); i += 3 {
				blocks := int64(data[i]>>4) * int64(data[i]&0xf)
				sum, most = sum+blocks, max(most, blocks)
			}
			return pixels * sum / most
		}
	}
	return 0
}
