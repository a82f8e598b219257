package provider

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/wire"
)

// maxDefaultLimit is as far as a default output limit is raised.
const maxDefaultLimit = 128_000

// remember keeps what a request that succeeded has shown.
func (x *exchange) remember(reply *belay.Reply) {
	learned := x.traits
	learned.proven |= x.inUse()
	if reply.Cut && x.maxOutput == 0 && x.sentLimit == learned.defaultLimit {
		learned.defaultLimit = min(2*learned.defaultLimit, maxDefaultLimit)
	}
	x.known.learn(learned)
	x.conversation.quirks.Or(uint64(learned.quirks & perRun))
}

// adjust changes the request in answer to f, and reports whether it could.
func (x *exchange) adjust(f *fault.Failure) bool {
	switch f.Code {
	case belay.AuthInvalid:
		if f.Status != http.StatusUnauthorized || x.endpoint.keys.fetch == nil || x.refusedKey != nil {
			return false
		}
		x.refusedKey = x.key
		return true
	case belay.ContextOverflow:
		return x.lowerOutputLimit(f)
	case belay.InputInvalid:
	case belay.ProviderTemporary:
		// llama.cpp reports a refusal by its chat template as a server error.
		if !f.Says("must alternate") {
			return false
		}
	default:
		return false
	}

	if 0 < f.MaxOutput && f.MaxOutput < x.sentLimit {
		x.traits.outputLimit = f.MaxOutput
		return true
	}
	if 0 < f.MaxTools && f.MaxTools < x.toolset.Offered {
		x.traits.toolLimit = f.MaxTools
		return true
	}
	remedy := x.format.Diagnose(f)
	if remedy.Quirks&^x.traits.quirks != 0 {
		x.traits.quirks |= remedy.Quirks
		return true
	}
	return remedy.DropReasoning && x.dropReasoning()
}

// dropReasoning leaves the reasoning so far out of all later requests. Later reasoning is
// made without it, and so stays valid.
func (x *exchange) dropReasoning() (dropped bool) {
	if x.req.Probe { // it leaves no trace
		dropped = !x.traits.quirks.Has(wire.OmitReasoning)
		x.traits.quirks |= wire.OmitReasoning
		return dropped
	}
	for _, m := range x.req.Messages {
		if m.Opaque != nil && x.replayable(m.Opaque) {
			x.known.rejected.add(m.Opaque.Data)
			dropped = true
		}
	}
	x.conversation.history.Forget()
	x.droppedReasoning = x.droppedReasoning || dropped
	return dropped
}

// ampleRoom is enough tokens for most replies.
const ampleRoom = 4096

// leastRoom is the output limit below which a reply would probably be cut, so
// that it is better to compact the history.
func leastRoom(window int) int { return min(ampleRoom, window/4) }

// outputLimit returns the limit to send: none, or no more than there is room for.
func (x *exchange) outputLimit() int {
	limit := lower(x.wantedLimit(), lower(x.traits.outputLimit, x.room))
	if x.req.Probe {
		limit = lower(limit, x.probeLimit())
	}
	if window := x.traits.window; limit > 0 && window > 0 {
		return min(limit, max(window-x.estimate-x.estimate/20, leastRoom(window), 1))
	}
	return limit
}

// safeLimit is an output limit that all models take, of the wires that require one.
const safeLimit = 4096

// wantedLimit returns the user's output limit, or else the default.
func (x *exchange) wantedLimit() int {
	required := x.endpoint.route.OutputLimit
	switch {
	case !x.traits.quirks.Has(wire.OmitOutputLimit):
		return cmp.Or(x.maxOutput, x.traits.defaultLimit)
	case cmp.Or(x.maxOutput, x.traits.defaultLimit) > required:
		return required
	}
	return min(required, safeLimit)
}

// leastOutput is the lowest output limit that every server takes.
const leastOutput = 16

// probeLimit returns the output limit of a probe. It must exceed the budget for reasoning,
// which is at least 1,024 tokens where a server derives one from the effort.
func (x *exchange) probeLimit() int {
	switch {
	case bytes.Contains(x.extraBody, []byte("thinking")) || bytes.Contains(x.extraBody, []byte("reasoning")):
		return 0
	case x.effort != "":
		return 2048
	}
	return leastOutput
}

// lowerOutputLimit handles a context overflow that was caused by the tokens reserved for
// the reply.
func (x *exchange) lowerOutputLimit(f *fault.Failure) bool {
	reserved := cmp.Or(f.Output, x.sentLimit)
	if f.Says("messages or completion") && reserved/2 >= max(x.estimate, ampleRoom) {
		x.room = reserved / 2 // Groq gives no numbers, but the reply has by far the larger share
		return true
	}
	if f.Window == 0 || f.Input == 0 || f.Input+reserved <= f.Window && !f.InputIsFloor {
		return false
	}
	room := f.Window - f.Input
	if f.InputIsFloor {
		room = min(f.Window-max(f.Input, x.estimate+x.estimate/4), reserved/2)
	}
	if room < leastRoom(f.Window) || room >= lower(reserved, x.sentLimit) {
		return false
	}
	x.room, x.traits.window = room, lower(x.traits.window, f.Window)
	return true
}
