package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/textfile"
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
		if turn != nil {
			turns = append(turns, *turn)
		}
	}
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
