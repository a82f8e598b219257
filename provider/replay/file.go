package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/textfile"
	"github.com/belay/belay/internal/timeline"
)

const maxFileSize = 64 << 20

// Load reads a script of at most 64 MiB: JSON objects in the form of [Turn], one
// after another or in an array. The events of an exported session will do too.
func Load(path string) (*Model, error) {
	data, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("replay script: %w", err)
	}
	turns, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf(`replay script %s: %w; a turn looks like {"text": "Hello."} or {"tool_calls": [{"name": "read", "args": {"path": "go.mod"}}]}`, path, err)
	}
	return &Model{Turns: turns, ModelInfo: belay.ModelInfo{Name: "replay/" + filepath.Base(path)}}, nil
}

func parse(data []byte) ([]Turn, error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	inArray := bytes.HasPrefix(bytes.TrimSpace(data), []byte("["))
	if inArray {
		_, _ = dec.Token()
	}
	var turns []Turn
	var log exported
	for dec.More() {
		start := len(data) - len(bytes.TrimLeft(data[dec.InputOffset():], ", \t\r\n"))
		var raw json.RawMessage
		err := dec.Decode(&raw)
		switch {
		case err != nil && inArray:
			return nil, jsonx.Explain(data, err)
		case err != nil:
			return nil, jsonx.ExplainPart(data, start, len(data), err)
		}
		turn, err := parseTurn(raw)
		if err != nil {
			return nil, jsonx.ExplainPart(data, start, start+len(raw), err)
		}
		if log.note(raw, turn != nil); turn != nil {
			turns = append(turns, *turn)
		}
	}
	turns = log.standing(turns)
	if inArray {
		if _, err := dec.Token(); err != nil {
			return nil, errors.New("the array is not closed")
		}
	}
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is something after the last turn")
	}
	if len(turns) == 0 {
		return nil, errors.New("it has no turns")
	}
	return turns, nil
}

// exported is what a session's events say of its rewinds.
type exported struct {
	// seqs has the event of each turn, or 0.
	seqs    []int64
	rewinds []timeline.Rewind
}

func (x *exported) note(raw []byte, isTurn bool) {
	var e struct {
		Type    belay.EventType
		Seq, To int64
	}
	_ = json.Unmarshal(raw, &e) // what is no event has none of these
	if isTurn {
		x.seqs = append(x.seqs, e.Seq)
	} else if e.Type == belay.EventRewound {
		x.rewinds = append(x.rewinds, timeline.Rewind{At: e.Seq, To: e.To})
	}
}

// standing drops the turns that were taken back.
func (x *exported) standing(turns []Turn) (kept []Turn) {
	line := timeline.Until(math.MaxInt64, x.rewinds)
	for i, turn := range turns {
		if line.Has(x.seqs[i]) {
			kept = append(kept, turn)
		}
	}
	return kept
}

// parseTurn returns nil for an event or a message that is not a model's.
func parseTurn(raw []byte) (*Turn, error) {
	var event struct {
		Type belay.EventType
		Role belay.MessageRole
	}
	if err := json.Unmarshal(raw, &event); err != nil {
		return nil, errors.New("a turn must be a JSON object")
	}
	if event.Role != belay.RoleAssistant && (event.Type != "" || event.Role != "") {
		return nil, nil
	}
	if event.Type == "" {
		if err := checkSpelling(raw); err != nil {
			return nil, err
		}
	}
	var turn Turn
	if err := json.Unmarshal(raw, &turn); err != nil {
		return nil, err
	}
	for _, call := range turn.ToolCalls {
		if call.Name == "" {
			return nil, errors.New("a tool call has no name")
		}
	}
	return &turn, nil
}

// checkSpelling refuses the unknown fields of a turn that was written by hand,
// which would otherwise be played as an empty reply or a call with no arguments.
func checkSpelling(raw []byte) error {
	var turn struct {
		Turn
		Role      string
		ToolCalls []struct {
			ID, Name, Args json.RawMessage
			RawArgs        json.RawMessage `json:"raw_args"`
		} `json:"tool_calls"`
	}
	dec := json.NewDecoder(bytes.NewReader(raw))
	dec.DisallowUnknownFields()
	return dec.Decode(&turn)
}
