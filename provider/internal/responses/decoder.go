package responses

import (
	"cmp"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

const (
	noIndex = -1
	// maxItems bounds the search for an event's item. Each call may have reasoning and text beside it.
	maxItems = 4 * wire.MaxCalls
)

// A decoder passes deltas on as they come, but builds the reply from the finished items.
type decoder struct {
	b          *wire.Builder
	items      []item
	text       int  // bytes of text in deltas
	reasoned   bool // some delta held reasoning
	commentary commentary
	refusal    []byte
	status     string
	incomplete string // why
}

// Decoder implements [wire.Format].
func (Format) Decoder(b *wire.Builder) wire.Decoder { return &decoder{b: b} }

// Event relies on no order of members: gateways sort them.
func (d *decoder) Event(s *rawjson.Scanner) *fault.Failure {
	var kind, delta, itemID, rawItem, response, annotation []byte
	index := noIndex
	for key := range s.Members {
		switch string(key) {
		case "type":
			kind = s.Text()
		case "delta":
			delta = s.Text()
		case "item_id":
			itemID = s.Text()
		case "output_index":
			index = s.Count()
		case "item":
			rawItem = s.Raw()
		case "annotation":
			annotation = s.Raw()
		case "response":
			response = s.Raw()
		case "error":
			if fault.Present(s.Raw()) {
				return fault.InStream(s.Input())
			}
		}
	}
	if s.End() != nil {
		return nil // a truncated event must not count as the end of the reply
	}
	switch string(kind) {
	case "response.output_text.delta":
		if it := d.find(index, itemID); it != nil && it.isCommentary() {
			d.holdCommentary(delta)
		} else {
			d.addText(delta)
		}
	case "response.output_text.annotation.added":
		d.b.Cite(rawjson.Str(annotation, "url"), rawjson.Str(annotation, "title"))
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		d.reasoned = true
		d.b.Reasoning(delta)
	case "response.reasoning_summary_part.added":
		if d.reasoned {
			d.b.Reasoning([]byte(paragraph))
		}
	case "response.refusal.delta":
		if d.b.Hold(len(delta)) {
			d.refusal = wire.Append(d.refusal, delta)
		}
	case "response.function_call_arguments.delta":
		if it := d.find(index, itemID); it != nil && !it.done && d.b.CheckArgs(len(it.args)+len(delta)) && d.b.Hold(len(delta)) {
			it.args = wire.Append(it.args, delta)
		}
	case "response.output_item.added":
		it := readItem(rawItem)
		it.index = index
		d.replace(d.newItem(), it)
		d.noteItem(&it)
	case "response.output_item.done":
		d.finishItem(index, readItem(rawItem))
		cite(d.b, rawItem)
	case "response.completed", "response.incomplete", "response.failed":
		d.b.Advance(wire.Closed)
		d.status = string(kind[len("response."):])
		return d.readResponse(rawjson.Scan(response))
	case "error":
		return fault.InStream(s.Input())
	case "":
		return nil
	}
	d.b.Advance(wire.Started)
	return nil
}

func (d *decoder) Document(s *rawjson.Scanner) *fault.Failure {
	if rawjson.Get(s.Input(), "output") != nil {
		d.b.Advance(wire.Closed)
	}
	return d.readResponse(s)
}

func (d *decoder) Done() {}

func (d *decoder) addText(text []byte) {
	d.text += len(text)
	d.b.Text(text)
}

// find returns the latest item that an event points to. llama.cpp sends no
// indexes, and some gateways change an item's id from event to event.
func (d *decoder) find(index int, id []byte) *item {
	var byIndex *item
	for i := range slices.Backward(d.items) {
		it := &d.items[i]
		sameIndex := index != noIndex && it.index == index
		if len(id) > 0 && it.id == string(id) && (sameIndex || index == noIndex || it.index == noIndex) {
			return it
		}
		if byIndex == nil && sameIndex && !it.done {
			byIndex = it
		}
	}
	return byIndex
}

// finishItem records an item in its final form.
func (d *decoder) finishItem(index int, finished item) {
	it := d.find(index, []byte(finished.id))
	if it == nil {
		if i := slices.IndexFunc(d.items, func(it item) bool {
			return !it.done && it.kind == finished.kind && it.callID == finished.callID
		}); i >= 0 {
			it = &d.items[i]
		} else {
			it = d.newItem()
		}
	}
	if len(finished.args) == 0 {
		finished.args = it.args
	}
	finished.index, finished.done = index, true
	d.replace(it, finished)
}

func (d *decoder) newItem() *item {
	d.items = append(d.items, item{})
	d.b.Limit(len(d.items), maxItems, "the model's reply has more items than the limit of %d")
	return &d.items[len(d.items)-1]
}

func (d *decoder) replace(old *item, it item) {
	if it.kind == "function_call" && old.kind != it.kind {
		d.b.CountCall()
	}
	if d.b.CheckArgs(len(it.args)) && d.b.Hold(it.size()-old.size()) {
		*old = it
	}
}

func (d *decoder) readResponse(s *rawjson.Scanner) (f *fault.Failure) {
	for key := range s.Members {
		switch string(key) {
		case "status":
			d.status = cmp.Or(s.Str(), d.status)
		case "incomplete_details":
			d.incomplete = rawjson.Str(s.Raw(), "reason")
		case "usage":
			readUsage(s.Raw(), &d.b.Usage)
		case "error":
			if raw := s.Raw(); fault.Present(raw) {
				f = fault.InStream(raw)
			}
		case "output":
			d.readOutput(s)
		}
	}
	return f
}

// readOutput takes from the whole response the items that no event has finished.
func (d *decoder) readOutput(s *rawjson.Scanner) {
	finished := map[string]int{}
	for _, it := range d.items {
		if it.done {
			finished[it.kind]++
		}
	}
	for i := range s.Elements {
		raw := s.Raw()
		if raw == nil || d.b.Exceeded() != nil {
			continue
		}
		kind := rawjson.Str(raw, "type")
		finished[kind]--
		if finished[kind] < 0 {
			d.finishItem(i, readItem(raw))
		}
		cite(d.b, raw)
	}
}

func readUsage(raw []byte, u *belay.Usage) {
	u.Cost = wire.ReadCost(raw)
	s := rawjson.Scan(raw)
	for key := range s.Members {
		switch string(key) {
		case "input_tokens":
			u.InputTokens = s.Count()
		case "output_tokens":
			u.OutputTokens = s.Count()
		case "input_tokens_details", "output_tokens_details":
			wire.ReadUsageDetails(s, u)
		}
	}
}

func (d *decoder) Finish() *fault.Failure {
	switch {
	case d.incomplete == "max_output_tokens" || d.incomplete == "max_tokens":
		d.b.Cut = true
	case d.incomplete == "content_filter":
		return fault.Filtered("reason content_filter")
	case d.status != "completed" && d.status != "":
		return fault.Unfinished("status " + d.status + ", reason " + cmp.Or(d.incomplete, "not given"))
	case d.b.OutputLimit > 0 && d.b.Usage.OutputTokens == max(d.b.OutputLimit, minOutputLimit):
		d.b.Cut = true // llama.cpp calls every response completed
	}

	answered := slices.ContainsFunc(d.items, func(it item) bool { return it.kind == "message" && !it.isCommentary() && len(it.text) > 0 })
	d.releaseCommentary(answered)
	var text []byte
	allDone, linked := true, false
	for _, it := range d.items {
		switch it.kind {
		case "reasoning":
			// The server takes an item's id only together with the reasoning before it, and that
			// reasoning only with the id.
			linked = it.done && it.encrypted != nil
			if data := it.replay(); data != nil {
				d.b.Parts = append(d.b.Parts, wire.Part{Kind: wire.DataPart, Data: data})
			}
			if !d.reasoned {
				summary, _ := readParts(it.summary)
				d.b.Reasoning(append(summary, it.text...))
			}
		case "message":
			if len(it.refusal) > 0 {
				d.refusal = it.refusal
			}
			if answered && it.isCommentary() {
				d.setAside(&it, linked)
				continue
			}
			before := len(text)
			if before > 0 && it.isCommentary() {
				text = append(text, paragraph...)
			}
			text, allDone = append(text, it.text...), allDone && it.done
			d.b.Parts = append(d.b.Parts, wire.Part{Kind: wire.TextPart, Size: len(text) - before, Data: it.marks(linked)})
		case "web_search_call":
			d.b.Usage.Searches++
			if linked && it.done { // the reasoning before it is refused without it
				d.b.Parts = append(d.b.Parts, wire.Part{Kind: wire.DataPart, Data: it.search})
			}
		case "function_call":
			d.b.Call(it.callID, it.name, it.args, it.marks(linked))
		}
	}
	switch {
	case len(d.refusal) > 0:
		return fault.Filtered("refusal: " + string(d.refusal))
	case d.text == 0:
		d.b.Text(text)
	case allDone && len(text) > 0 && len(text) != d.text:
		d.b.ReplaceText(text)
	}
	return nil
}
