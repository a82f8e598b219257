package belay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/belay/belay/internal/text/clip"
)

const (
	pagingToolName = "read_result"
	minResultBytes = 1 << 10
	maxKeptText    = 64 << 20
	// markerRoom is enough for the line that says what was cut.
	markerRoom = 384
)

// capText cuts a long text to its head and tail, and keeps the whole.
func (r *run) capText(ctx context.Context, t *ticket, result *Result) {
	result.Text = clip.Middle(result.Text, maxKeptText)
	text, limit, callID := result.Text, t.resultLimit, t.ID
	// The cap is there for a model, and none reads an answer or the result of the host's own call.
	if limit < 0 || len(text) <= limit || result.Keep || t.direct || t.Tool.Final && result.Code == CodeOK {
		return
	}
	head, tail := clip.Ends(text, limit-markerRoom)
	advice := fmt.Sprintf("To see them, call %s with call_id %q and offset %d.", pagingToolName, callID, len(head))
	if full, err := r.session.store.PutBlob(ctx, r.session.key, strings.NewReader(text)); err == nil {
		result.Full = &full
	} else {
		advice = "They could not be kept."
		r.logger.Warn("belay: a long result was not kept", "session", r.session.key.ID, "call", callID, "error", err)
	}
	result.Text = fmt.Sprintf("%s\n[%d of %d bytes left out. %s]\n%s",
		strings.TrimSuffix(head, "\n"), len(text)-len(head)-len(tail), len(text), advice, tail)
}

type pageArgs struct {
	CallID string `json:"call_id"`
	Offset int64  `json:"offset" jsonschema:"in bytes"`
}

// pagingTool is offered from the start, because adding it when a result is first
// cut would break the prefix.
var pagingTool = sync.OnceValue(func() *Tool {
	t := NewTool(pagingToolName, "Read on in an earlier result that was cut short.", func(ctx context.Context, in pageArgs) (Result, error) {
		c := scopeOf(ctx)
		return c.run.page(ctx, in, c.resultLimit-markerRoom)
	})
	t.ReadOnly = true
	return t
})

func (r *run) page(ctx context.Context, in pageArgs, size int) (Result, error) {
	var full Artifact
	r.log.view(func(s *state) { full = s.full[in.CallID] })
	switch {
	case full.SHA256 == "":
		return Result{Code: CodeArgumentError, Text: "No result with that call_id was cut short in this session."}, nil
	case in.Offset < 0 || in.Offset >= full.Size:
		return Result{Code: CodeArgumentError, Text: fmt.Sprintf("The offset must be from 0 to %d.", full.Size-1)}, nil
	}
	blob, err := r.session.Open(ctx, full.SHA256)
	if err != nil {
		return Result{}, err
	}
	defer blob.Close()
	_, seekErr := blob.Seek(in.Offset, io.SeekStart)
	data, err := io.ReadAll(io.LimitReader(blob, int64(size+2*utf8.UTFMax)))
	if err := errors.Join(seekErr, err); err != nil {
		return Result{}, err
	}
	start := in.Offset
	for len(data) > 0 && !utf8.RuneStart(data[0]) {
		data, start = data[1:], start+1
	}
	text := clip.Head(string(data), size)
	note := "That is the end."
	if end := start + int64(len(text)); end < full.Size {
		note = fmt.Sprintf("The next offset is %d, of %d bytes.", end, full.Size)
	}
	return Result{Code: CodeOK, Text: text, Notes: []string{note}}, nil
}
