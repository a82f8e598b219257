package belay

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/clip"
)

const (
	maxNotes     = 32
	maxNoteChars = 4000
)

// classify gives a result its code, from the whole of it.
func (e ending) classify() Result {
	result := e.result
	result.Full, result.Process, result.Notes = nil, result.Process.clone(), slices.Clone(result.Notes)
	result, e.err = withCode(result, e.err)
	switch {
	case e.err != nil:
		if result.Code.Status() == StatusOK {
			result.Code = CodeToolError
		}
		result.Text = strings.TrimLeft(result.Text+"\n"+e.err.Error(), "\n")
	case result.Code == "" && reportsFailure(result.Text):
		result.Code = CodeToolReportedFailure
	case result.Code == "":
		result.Code = CodeOK
	case !isName(string(result.Code)):
		result.Notes = append(result.Notes, "The tool set a code that is not a short name: "+clip.Line(string(result.Code), 100))
		result.Code = CodeToolError
	}
	return result
}

// withCode moves an error that has a code into the result.
func withCode(result Result, err error) (Result, error) {
	code, ok := errors.AsType[Code](err)
	if !ok {
		return result, err
	}
	result.Code, result.Text = code, strings.TrimLeft(result.Text+"\n"+err.Error(), "\n")
	return result, nil
}

// reportsFailure reports whether text is a JSON object whose "ok" is false.
func reportsFailure(text string) bool {
	if !strings.HasPrefix(strings.TrimLeft(text, " \t\r\n"), "{") || !strings.Contains(text, "false") {
		return false
	}
	var members map[string]json.RawMessage // a struct would take "OK" too
	return json.Unmarshal([]byte(text), &members) == nil && string(members["ok"]) == "false"
}

// keepResult takes a classified result through the hooks, caps it and stores it,
// also after the run has been stopped.
func (r *run) keepResult(ctx context.Context, t *ticket, result Result) error {
	ctx = t.context(context.WithoutCancel(ctx))
	result = r.screenResult(ctx, t.ToolCall, result)
	result.Text = validText(result.Text)
	if t.changed {
		result.Notes = append(result.Notes, changedNote)
	}

	result.Keep = result.Keep && result.Code.Status() == StatusOK
	offered := result.Attachments
	result.Attachments = nil
	if result.Code.Status() == StatusOK && len(offered) > 0 {
		var err error
		if result.Attachments, err = r.keepAll(ctx, offered); err != nil {
			result.Notes = append(result.Notes, "Nothing was attached: "+classify(err).Reason)
		}
	}
	r.capText(ctx, t, &result)
	result.Notes = slices.Clone(result.Notes[max(0, len(result.Notes)-maxNotes):])
	for i, note := range result.Notes {
		result.Notes[i] = clip.Chars(validText(note), maxNoteChars)
	}
	return r.record(resultEvent(t.ToolCall, result))
}
