package natural_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belay/belay"
	"github.com/belay/belay/natural"
)

// A log holds digests of a step's text, values and previews, and its functions' results
// in an encoding of their own. A change to any of them would make a mismatch of each step
// that users have stored.
func TestWhatAStepStoresStaysTheSame(t *testing.T) {
	r := newRig(t, belay.Config{}, eval(`find("tea", 2.5, [1, None])`), assign("size", "small"), eval("o, rows, text"), returns("1 << 40"))
	o, size := newOrder(), ""
	r.must(natural.Step{
		Text: "---\nchoices: {size: [small, large]}\n---\nSet <:size> from <o>, <o.items>, <rows> and <find>.",
		Vars: natural.Vars{
			"o": &o, "size": &size, "rows": make([]int, 1000), "text": strings.Repeat("é\n", 9000), "NotFound": belay.ErrNotFound,
			"find": func(string, float64, []any) (order, []byte, bool) { return o, []byte{0xff}, true },
		},
		Result: new(int64), InLoop: true, Session: "s",
	})
	var got []string
	for e, err := range r.agent.Session("s").Events(t.Context(), 0) {
		if err != nil {
			t.Fatal(err)
		}
		if e.Type == belay.EventRunStarted || strings.HasPrefix(string(e.Type), "natural.") {
			var body struct {
				Key, Digest, State, Args string
				Value                    []byte
			}
			if err := json.Unmarshal(e.Data, &body); err != nil {
				t.Fatal(err)
			}
			if e.Type == belay.EventRunStarted {
				body.Digest = "" // that of the prompt, which a step never sends twice
			}
			got = append(got, strings.Join(strings.Fields(fmt.Sprint(e.Type, " ", body.Key, body.Digest, body.State, " ", body.Args)), " ")+string(body.Value))
		}
	}
	want := []string{
		"run_started step-dd86be59834dc7aa0360166f",
		"natural.function started 8a9d04abfc04bb6e703c910a",
		"natural.function returned 8a9d04abfc04bb6e703c910aT\x03D\ns\x06placeds\x192026-01-02T03:04:05+01:00s\x05itemsL\x02D\x06s\x04names\x03teas\x03qtyi\x011s\x04notes\x00D\x06s\x04names\x03jams\x03qtyi\x012s\x04notes\x00s\x05extraD\x06s\aapi_keyh\b<secret>s\x01ni\x011s\x04tagsL\x01s\x01as\bpasswordh\b<secret>s\x03keyh\b<secret>b\x01\xff?\x04True",
		"natural.applied 1a77fb22f859462a6d33dc3e",
		"natural.applied 13fbd01c8c10ec0ee5cff26f",
		"natural.applied 9ad64e8bdf27a6151e16883e",
		"natural.applied 7187f0675eb3827939741acf",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
