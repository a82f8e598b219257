package config

import (
	"testing"

	"github.com/belay/belay"
)

func TestOnlyAllAndNoneDecideACall(t *testing.T) {
	for mode, want := range map[Approve]belay.Decision{
		ApproveAll:  {CallID: "c", Digest: "d", By: "--approve all", Approved: true},
		ApproveNone: {CallID: "c", Digest: "d", By: "--approve none", Reason: "no call that needs approval is allowed"},
		ApproveAsk:  {},
		"":          {},
	} {
		got, decided := mode.Decide(belay.Approval{CallID: "c", Digest: "d"})
		if got != want || decided != (want.By != "") {
			t.Errorf("%q: got %+v, %v", mode, got, decided)
		}
	}
}
