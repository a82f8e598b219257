package host_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
)

// slowly takes a second over each delta.
type slowly struct{ belay.Model }

func (m slowly) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	text := ""
	reply, err := m.Model.Generate(ctx, req, func(belay.Delta) {})
	for i := range 10 {
		word := fmt.Sprintf("%d.%d ", len(req.Messages), i)
		emit(belay.Delta{Text: word})
		text += word
		time.Sleep(time.Second)
	}
	if err == nil {
		reply.Message.Text = text
	}
	return reply, err
}

// Readers of every pace join at every moment, while steering lands inside replies.
func TestFollowersSeeNoGapAndNoRepeat(t *testing.T) {
	inWorld(t, func(w *world) {
		w.config.Model = slowly{w.config.Model}
		h, random := w.host(host.Config{}), rand.New(rand.NewPCG(1, 1))
		w.send(h, "s")
		var readers sync.WaitGroup
		for i := range 100 {
			joins, pace := time.Duration(random.IntN(160_000))*time.Millisecond, time.Duration(random.IntN(4)*random.IntN(20_000))*time.Millisecond
			if i == 0 {
				joins, pace = 0, 0
			}
			readers.Go(func() {
				time.Sleep(joins)
				var seq int64
				draft := ""
				for e, err := range h.Follow(w.Context(), ann, "s", 0) {
					if err != nil || e.Seq != 0 && e.Seq != seq+1 {
						w.Errorf("reader %d: after %d came %d, %v", i, seq, e.Seq, err)
						return
					}
					if seq = max(seq, e.Seq); e.Type == belay.EventTextDelta {
						draft += e.Text
					} else if m := e.Message; m != nil && m.Role == belay.RoleAssistant {
						if !strings.HasPrefix(m.Text, draft) || i == 0 && draft != m.Text {
							w.Errorf("reader %d: the deltas %q came before %q", i, draft, m.Text)
						}
						draft = ""
					} else if e.Outcome != nil {
						break
					}
					time.Sleep(pace)
				}
				if draft != "" {
					w.Errorf("reader %d: %q came after its message", i, draft)
				}
			})
		}
		time.Sleep(4500 * time.Millisecond)
		w.check(w.agent().Session("s").As(ann).Steer(w.Context(), "hurry"))
		w.expect(146*time.Second, "success", 2, 2) // three replies and two payments, whoever reads
		readers.Wait()
	})
}

func TestATurnCanFollowAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.host(host.Config{})
		for range 2 {
			for e, err := range h.Follow(w.Context(), ann, "s", w.send(h, "s").After) {
				if w.check(err); e.Outcome != nil {
					break
				}
			}
		}
		w.expect(0, "success", 2, 2)
	})
}
