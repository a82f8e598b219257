package belay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
	_ "github.com/belay/belay/provider/bedrock"
	_ "github.com/belay/belay/provider/vertex"
)

// TestSoak runs 1,000 seeded turns through the real wires and a strict server,
// under random faults of the provider, the tools, the store and the caller. A
// goroutine that is left behind fails its bubble.
func TestSoak(t *testing.T) {
	endings := map[belay.ErrorCode]int{}
	for seed := range uint64(1000) {
		synctest.Test(t, func(t *testing.T) {
			s := &soak{T: t, seed: seed, random: rand.New(rand.NewPCG(seed, 1)), effects: map[string]int{}}
			s.run(mockllm.AllWires[int(seed)%len(mockllm.AllWires)], endings)
			time.Sleep(2 * time.Hour) // for the tools that were given up on
		})
	}
	for _, code := range []belay.ErrorCode{"", belay.AuthInvalid, belay.ProviderTemporary, belay.ControlInterrupted, belay.RuntimeUnknown} {
		if endings[code] < 10 {
			t.Errorf("the faults do not reach every ending: %v", endings)
		}
	}
}

type soak struct {
	*testing.T
	seed uint64

	mu      sync.Mutex
	random  *rand.Rand
	effects map[string]int
	// inARow counts the faults served since the last good reply of this run.
	inARow    int
	lastFault belay.ErrorCode
	storeDown bool
}

const soakRounds = 3

func (s *soak) roll(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.random.IntN(n)
}

// respond fails about half of the requests.
func (s *soak) respond(req *mockllm.Request) mockllm.Reply {
	rounds := 0
	for _, m := range req.Messages {
		rounds += min(1, len(m.Results))
	}
	reply := mockllm.Reply{Reasoning: "thinking", Text: "done"}
	if rounds < soakRounds {
		args := fmt.Sprintf(`{"round":%d}`, rounds)
		reply.Text, reply.Calls = "", []mockllm.Call{{Name: "look", Args: args}, {Name: "pay", Args: args}}
	}
	var code belay.ErrorCode
	switch n := s.roll(100); {
	case n < 2:
		reply, code = mockllm.Reply{Status: http.StatusUnauthorized}, belay.AuthInvalid
	case n < 10:
		reply, code = mockllm.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"2"}}}, belay.ProviderRateLimited
	case n < 25:
		reply, code = mockllm.Reply{Status: http.StatusInternalServerError}, belay.ProviderTemporary
	case n < 35:
		reply.End, code = mockllm.EOF, belay.ProviderTemporary
	case n < 40:
		reply.End, code = mockllm.Hang, belay.ProviderTimeout
	case n < 45:
		reply, code = mockllm.Reply{}, belay.ProviderTemporary
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastFault, s.inARow = code, s.inARow+1; code == "" {
		s.inARow = 0
	}
	return reply
}

func (s *soak) handle(ctx context.Context, args json.RawMessage) (belay.Result, error) {
	if belay.CallFrom(ctx).Name == "pay" {
		s.mu.Lock()
		s.effects[string(args)]++
		s.mu.Unlock()
	}
	switch s.roll(12) {
	case 0:
		panic("a fault")
	case 1:
		return belay.Result{}, errors.New("a fault")
	case 2:
		time.Sleep(time.Hour)
	case 3:
		<-ctx.Done()
	}
	return belay.Result{Text: "fine"}, nil
}

func (s *soak) append(commit func() (int64, error), batch belay.Batch) (int64, error) {
	if batch.Epoch == 0 {
		return commit()
	}
	switch s.roll(80) {
	case 0: // it lands, and the answer is lost
		if _, err := commit(); err != nil {
			return 0, err
		}
	case 1:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.storeDown = true
	default:
		return commit()
	}
	return 0, errors.New("the store is down")
}

func (s *soak) run(wire mockllm.Wire, endings map[belay.ErrorCode]int) {
	server := mockllm.New(s.T)
	server.Respond = s.respond
	model, err := provider.Config{Client: server.Client(), BaseURL: wire.BaseURL("http://mock.test"), Key: provider.NewSecret("a-key")}.Open(wire.Model())
	if err != nil {
		s.Fatal(err)
	}
	agent, err := belay.New(belay.Config{
		Model: model, Store: flakyStore{belay.NewMemoryStore(), s.append}, Logger: slog.New(slog.DiscardHandler),
		Tools: []*belay.Tool{{Name: "look", ReadOnly: true, Handler: s.handle}, {Name: "pay", Handler: s.handle}},
	})
	if err != nil {
		s.Fatal(err)
	}
	session := agent.Session("s")
	for run := 0; ; run++ {
		s.inARow, s.lastFault, s.storeDown = 0, "", false
		ctx, cancel := context.WithTimeout(s.Context(), []time.Duration{24 * time.Hour, time.Duration(1+s.roll(600)) * time.Second}[s.roll(4)/3])
		outcome, err := session.Run(ctx, belay.Input{Text: "Pay.", Key: "once"})
		synctest.Wait()
		stopped := ctx.Err() != nil
		cancel()

		code, gaveUp := outcome.ErrorCode, s.inARow >= 5 || s.lastFault == belay.AuthInvalid
		switch endings[code]++; {
		case err == nil && outcome.Text == "done" && s.inARow == 0:
			s.verify(collect(session.Events(s.Context(), 0)))
			return
		case run > 50:
			s.Fatalf("seed %d does not end: %v", s.seed, err)
		case s.storeDown && strings.Contains(fmt.Sprint(err), "the store is down"):
		case stopped && code == belay.ControlInterrupted:
		case gaveUp && s.inARow <= 5 && code == s.lastFault:
		default:
			s.Fatalf("seed %d, run %d: ended with %#v, %v after %d faults in a row, the last %q", s.seed, run, outcome, err, s.inARow, s.lastFault)
		}
	}
}

func (s *soak) verify(log trace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for args, n := range s.effects {
		if n > 1 {
			s.Errorf("seed %d: pay %s had its effect %d times", s.seed, args, n)
		}
	}
	if prompts, results := strings.Count(log.json(), `"role":"user"`), len(log.results()); prompts != 1 || results != 2*soakRounds {
		s.Errorf("seed %d: %d prompts and %d results are stored", s.seed, prompts, results)
	}
}
