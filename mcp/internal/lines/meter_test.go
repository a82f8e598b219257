package lines

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/flood"
)

func TestEndlessMessageIsRefusedAsItArrives(t *testing.T) {
	for _, c := range []struct {
		head, piece string
		want        error
		read        int
	}{
		{`{"result":{"tools":[`, `{"name":"a,b","required":[1,2]},`, ErrTooManyTools, 40 << 10},
		{`{"result":{"content":[`, `{},`, ErrTooManyValues, 2 << 20},
		{`{"result":{"structuredContent":{"tools":[`, `0,`, ErrTooManyValues, 2 << 20},
		{`{"result":"`, `\",[`, ErrTooLong, 33 << 20},
	} {
		r := &flood.Reader{Head: c.head, Piece: func(int) string { return c.piece }}
		flood.AllocatesAtMost(t, 4*c.read, func() {
			if _, err := New(r, io.Discard, func([]byte) {}).Read(t.Context()); !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", c.head, err, c.want)
			}
		})
		if r.Size > c.read {
			t.Errorf("%s: read %d bytes, want at most %d", c.head, r.Size, c.read)
		}
	}
}

func TestEachMessageIsMeasuredAlone(t *testing.T) {
	full := `{"result":{"tools":[` + strings.Repeat("{},", MaxTools-1) + `{}],"other":[1,2]}}`
	for framing, end := range map[Framing]string{Lines: "\n", Events: "\r\n\r\n"} {
		m := Meter{Framing: framing}
		if _, err := m.Add([]byte(`an odd " in a banner` + end + full + end + full + end)); err != nil {
			t.Errorf("ended by %q: %v", end, err)
		}
		if _, err := m.Add([]byte(strings.Replace(full, "{},", "{},{},", 1))); !errors.Is(err, ErrTooManyTools) {
			t.Errorf("ended by %q, with one more tool: %v", end, err)
		}
	}
}

func FuzzMeter(f *testing.F) {
	f.Add([]byte(`[{"a":"]\\"},"\",",[1,2],null]`))
	f.Fuzz(func(t *testing.T, list []byte) {
		var tools []json.RawMessage
		if json.Unmarshal(list, &tools) != nil || len(tools) == 0 {
			return
		}
		var m Meter
		if _, err := m.Add([]byte(`{"result":{"tools":` + string(list) + `}}`)); err == nil && (m.tools != len(tools) || m.depth != 0) {
			t.Errorf("counted %d tools of %d, and ended at depth %d", m.tools, len(tools), m.depth)
		}
	})
}
