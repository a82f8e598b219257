package textfile

import "testing"

func FuzzLooksUTF16(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00b"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if LooksUTF16(append([]byte{0, 0}, data...)) {
			t.Error("a NUL character passed for text")
		}
		LooksUTF16(data)
	})
}
