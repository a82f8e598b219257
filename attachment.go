package belay

import (
	"bytes"
	"context"
	"io"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/media"
)

const maxAttachments = 32

// keepAll checks and stores attachments, and returns them as the log has them.
func (r *run) keepAll(ctx context.Context, offered []Attachment) ([]Attachment, error) {
	if len(offered) > maxAttachments {
		return nil, invalidInput("there are %d attachments, and the limit is %d", len(offered), maxAttachments)
	}
	var kept []Attachment
	for _, a := range offered {
		name := clip.Line(validText(a.Name), maxLabelSize)
		mediaType, data, err := media.Prepare(a.Data)
		if err != nil {
			return nil, invalidInput("%q cannot be attached: %v", name, err)
		}
		blob, err := r.session.store.PutBlob(ctx, r.session.key, bytes.NewReader(data))
		if err != nil {
			return nil, r.session.wrap(err)
		}
		kept = append(kept, Attachment{Name: name, MediaType: mediaType, Size: blob.Size, SHA256: blob.SHA256})
	}
	return kept, nil
}

// loadAttachments reads the data of those that are about to be sent for the first time.
func (r *run) loadAttachments() error {
	h := &r.state.history
	for ; h.loaded < len(h.entries); h.loaded++ {
		e := h.entries[h.loaded]
		for i, a := range e.message.Attachments {
			if a.Data != nil {
				continue
			}
			blob, err := r.session.Open(r.log.ctx, a.SHA256)
			if err != nil {
				return err
			}
			data, err := io.ReadAll(blob)
			blob.Close()
			if err != nil {
				return r.session.wrap(err)
			}
			e.message.Attachments[i].Data = data
		}
	}
	return nil
}
