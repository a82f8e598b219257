package belay

import "slices"

// This file decides how much of the history fits. compact.go acts on it.

const bytesPerToken = 4

// A gauge ties the history's bytes to the tokens that the provider counted.
type gauge struct {
	usage Usage
	// sent is the history's size in that request, and counted its size with the
	// reply, or zero if it has been compacted since.
	sent, counted int
}

// window returns the context window in tokens, or zero while it is unknown.
func (r *run) window(stated int) int {
	known := slices.DeleteFunc([]int{stated, r.state.window, r.config.Model.Info().ContextWindow}, func(n int) bool { return n <= 0 })
	if len(known) == 0 {
		return 0
	}
	return slices.Min(known)
}

// resultLimit is where a result is cut. One that filled the window would be
// summarised before the model had read it, whereas a cut one can be paged.
func (r *run) resultLimit() int {
	limit := r.config.MaxResultBytes
	if limit < 0 || r.config.Model == nil || r.window(0) == 0 {
		return limit
	}
	return min(limit, max(minResultBytes, int(float64(r.window(0))/r.tokensPerByte())/4))
}

func (r *run) requestBytes() int { return r.overhead + r.state.history.bytes }

// tokensPerByte is as measured, within what tokenizers really do.
func (r *run) tokensPerByte() float64 {
	g := r.state.gauge
	return min(1, max(1.0/bytesPerToken, float64(g.usage.InputTokens)/float64(1+r.overhead+g.sent)))
}

// estimate returns the tokens of the next request.
func (r *run) estimate() int {
	rate, g := r.tokensPerByte(), r.state.gauge
	tokens := int(rate * float64(r.requestBytes()))
	if g.counted > 0 {
		tokens = max(tokens, g.usage.tokens()+int(rate*float64(r.state.history.bytes-g.counted)))
	}
	return tokens
}

// room returns how many bytes a request is taken to hold. Each overflow in a row
// halves it, since an advertised window is not always the real one.
func (r *run) room(overflows, stated int) int {
	room := r.requestBytes()
	if window := r.window(stated); window > 0 {
		room = min(room, int(float64(window)/r.tokensPerByte()))
	}
	return room >> min(max(0, overflows-1), 8)
}

// roomForAll is room for a history that has not outgrown the window. It is enough
// for one request to retell all of it, if the window allows.
func (r *run) roomForAll() int {
	if overflows := r.state.turn.attempt.overflows; overflows > 0 {
		return r.room(overflows, 0)
	}
	room := 4 * r.requestBytes()
	if window := r.window(0); window > 0 {
		room = min(room, int(float64(window)/r.tokensPerByte()))
	}
	return room
}

// beforeAnswer counts the entries, but for an answer that ends them.
func (h *history) beforeAnswer() int {
	n := len(h.entries)
	if n > 0 && h.entries[n-1].message.Role == RoleAssistant {
		n--
	}
	return n
}

// toSummarise returns how many of the oldest entries to summarise before the
// next model call. A fifth of the window is left for the reply.
func (r *run) toSummarise() int {
	t, window := &r.state.turn, r.window(0)
	switch {
	case t.unsummarised > 0:
		return r.state.history.front() + t.unsummarised
	case t.attempt.fault == ContextOverflow, window > 0 && r.estimate() > window*4/5:
		return r.planSummary(t.attempt.overflows, 0)
	}
	return 0
}

// planSummary spares the newest rounds that fit in a quarter of the room, and
// the very last if it fits in half. It returns zero if nothing can be gained.
func (r *run) planSummary(overflows, stated int) int {
	h, room := &r.state.history, r.room(overflows, stated)
	cut, size := len(h.entries), 0
	for i, e := range slices.Backward(h.entries) {
		if size += e.size; size > room/2 || size > room/4 && cut < len(h.entries) {
			break
		}
		if startsRound(h.entries, i) {
			cut = i
		}
	}
	// The provider has refused this history, so something has to go.
	for ; overflows > 0 && cut < len(h.entries) && (!h.gains(cut) || !startsRound(h.entries, cut)); cut++ {
	}
	if !h.gains(cut) {
		return 0
	}
	return cut
}

// minMessages is the task, the note of what was left out, and one round.
const minMessages = 4

// toLeaveOut returns how many of the oldest entries the cap on messages drops. It
// goes down to three quarters of the cap, so that the prefix then holds a while.
func (r *run) toLeaveOut() int {
	h, limit := &r.state.history, r.config.MaxMessages
	if limit == 0 || countMessages(h.entries) <= limit {
		return 0
	}
	cut, count := len(h.entries), max(2, h.front())
	for i := range slices.Backward(h.entries) {
		if count += countMessages(h.entries[i : i+1]); count > limit*3/4 && cut < len(h.entries) {
			break
		}
		if startsRound(h.entries, i) {
			cut = i
		}
	}
	if !h.gains(cut) {
		return 0
	}
	return cut
}

// countMessages counts each result as one, as the most finely split wire does.
func countMessages(entries []entry) (n int) {
	for _, e := range entries {
		n += max(1, len(e.message.ToolOutputs))
	}
	return n
}

// startsRound reports whether the history can be cut before entry i and leave
// every call with its result.
func startsRound(entries []entry, i int) bool {
	return i == len(entries) || i < len(entries) && entries[i].message.Role != RoleTool
}
