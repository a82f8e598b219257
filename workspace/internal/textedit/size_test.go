package textedit

import (
	"errors"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/flood"
)

func TestTooLargeAResultIsRefusedBeforeItsPlacesAreListed(t *testing.T) {
	f := File{Text: strings.Repeat("a", MaxSize)}
	flood.AllocatesAtMost(t, MaxSize, func() {
		if _, _, err := f.Replace("a", "bb", true); !errors.Is(err, ErrTooLarge) {
			t.Errorf("got %v", err)
		}
	})
}
