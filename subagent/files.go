package subagent

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/inside"
	"github.com/belay/belay/internal/text/clip"
)

// access declares the files that a call would hand over.
func (t *team) access(_ context.Context, raw json.RawMessage) (access belay.Access) {
	var args arguments
	if json.Unmarshal(raw, &args) != nil || len(args.Files) > maxFiles {
		return access // the handler refuses them too
	}
	for _, name := range args.Files {
		if path, err := t.workspace.Resolve(name); err == nil {
			access.Reads = append(access.Reads, path)
		}
	}
	return access
}

// handOver returns the attachments of a child's task. Workspace files are put in
// an envelope first, so that all files pass the same checks and leave the same records.
func (t *team) handOver(ctx context.Context, args arguments) ([]belay.Attachment, error) {
	hasEnvelope := args.Envelope != nil && string(args.Envelope) != "null"
	switch {
	case hasEnvelope && len(args.Files) > 0:
		return nil, belay.CodeArgumentError.Errorf("Give files or an envelope, not both.")
	case hasEnvelope:
		return Receive(ctx, args.Envelope)
	case len(args.Files) == 0:
		return nil, nil
	}
	files, err := t.readFiles(ctx, args.Files)
	if err != nil {
		return nil, err
	}
	envelope, err := Share(ctx, LifetimeTurn, files...)
	if err != nil {
		return nil, err
	}
	return Receive(ctx, envelope)
}

func (t *team) readFiles(ctx context.Context, names []string) (files []File, err error) {
	if err := checkTotals(len(names), 0); err != nil {
		return nil, err
	}
	var total int64
	for _, name := range names {
		var data []byte
		path, err := t.workspace.Resolve(name)
		if err == nil && !slices.Contains(belay.CallFrom(ctx).Access.Reads, path) {
			err = errors.New("it leads elsewhere than when the call was checked")
		}
		if err == nil {
			data, err = t.workspace.Read(path, maxFileSize+1) // Share refuses one that is over
		}
		if err != nil {
			code := belay.CodeToolError
			if errors.Is(err, inside.ErrOutside) {
				code = belay.CodePathBlocked
			}
			return nil, code.Errorf("Cannot hand over %s: %v.", clip.Line(name, 200), err)
		}
		total += int64(len(data))
		if err := checkTotals(len(names), total); err != nil {
			return nil, err
		}
		rel, _ := filepath.Rel(t.workspace.Dir, path)
		files = append(files, File{Path: filepath.ToSlash(rel), Data: data})
	}
	return files, nil
}
