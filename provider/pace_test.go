package provider

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAFloodIsReadInBatches(t *testing.T) {
	const events, size = 2000, 200
	for _, test := range []struct {
		gap         time.Duration // between events
		crumbs      bool          // a read gets one event, however many have come
		reads       int           // at most
		mostDelayed time.Duration
	}{
		{gap: 2 * time.Millisecond, reads: events},
		{gap: 10 * time.Microsecond, reads: events / 10, mostDelayed: floodPause},
		{crumbs: true, reads: events, mostDelayed: maxEmptyPauses * floodPause},
	} {
		synctest.Test(t, func(t *testing.T) {
			var p pacer
			start, reads, n := time.Now(), 0, 0
			for taken := 0; taken < events; reads++ {
				p.pause(n * size)
				due := start.Add(time.Duration(taken+1) * test.gap)
				if delay := time.Since(due); delay > test.mostDelayed {
					t.Fatalf("%+v: an event waited %v", test, delay)
				}
				time.Sleep(time.Until(due))
				if test.crumbs {
					n = 1
				} else {
					n = int(time.Since(start)/test.gap) - taken
				}
				taken += n
			}
			if reads > test.reads {
				t.Errorf("%+v: %d reads", test, reads)
			}
		})
	}
}
