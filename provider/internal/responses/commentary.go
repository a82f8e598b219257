package responses

import (
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

const paragraph = "\n\n"

// commentary is what a model says on its way. Before a call it is the reply's text. Before a
// final answer it counts as reasoning, so that the answer stands alone. Its deltas are held
// until the next item shows which it is.
type commentary struct {
	held     []byte
	streamed bool
}

func (d *decoder) holdCommentary(delta []byte) {
	if d.b.Hold(len(delta)) {
		d.commentary = commentary{wire.Append(d.commentary.held, delta), true}
	}
}

// noteItem takes in the start of an item.
func (d *decoder) noteItem(it *item) {
	switch {
	case it.isCommentary() && d.commentary.streamed:
		d.holdCommentary([]byte(paragraph))
	case it.kind == "message" || it.kind == "function_call":
		d.releaseCommentary(it.kind == "message")
	}
}

func (d *decoder) releaseCommentary(answered bool) {
	held := d.commentary.held
	d.commentary.held = nil
	switch {
	case len(held) == 0:
	case answered:
		d.b.Paragraph(held)
	default:
		d.addText(held)
	}
}

// setAside keeps commentary out of the text, but in the history.
func (d *decoder) setAside(it *item, linked bool) {
	if !d.commentary.streamed {
		d.b.Paragraph(it.text)
	}
	message := writeOutput(new(rawjson.Writer), string(it.text), it.marks(linked))
	d.b.Parts = append(d.b.Parts, wire.Part{Kind: wire.DataPart, Data: message.Buf})
}
