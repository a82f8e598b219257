package mcp

import (
	"context"
	"fmt"
	"io"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

// maxServedText is wider than a model's cap, since the client has no way to read on.
const maxServedText = 128 << 10

func failed(format string, args ...any) *sdk.CallToolResult {
	return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprintf(format, args...)}}}
}

// facts are a result's, for programs. They go in _meta, since some clients show
// their model structured content in place of the text.
type facts struct {
	Status    belay.ResultStatus `json:"status"`
	Code      belay.Code         `json:"code"`
	Process   *belay.Process     `json:"process,omitempty"`
	Artifacts []belay.Artifact   `json:"artifacts,omitempty"`
}

// present puts the host's words and the tool's in blocks of their own.
func present(ctx context.Context, session *belay.Session, r *belay.Result) *sdk.CallToolResult {
	answer := &sdk.CallToolResult{
		IsError: r.Code.Status() != belay.StatusOK,
		Meta:    sdk.Meta{"belay/session": session.ID(), "belay/result": facts{r.Code.Status(), r.Code, r.Process, r.Artifacts}},
	}
	say := func(text string) { answer.Content = append(answer.Content, &sdk.TextContent{Text: text}) }
	if r.Code != belay.CodeOK {
		say(heading(r))
	}
	if r.Text != "" || r.Code == belay.CodeOK && len(r.Attachments) == 0 {
		say(clip.Middle(r.Text, maxServedText))
	}
	for _, a := range r.Attachments {
		switch data, err := readBlob(ctx, session, a.SHA256); {
		case err != nil:
			say(fmt.Sprintf("[note: an attachment could not be read: %v]", err))
		case strings.HasPrefix(a.MediaType, "image/"):
			answer.Content = append(answer.Content, &sdk.ImageContent{MIMEType: a.MediaType, Data: data})
		case a.MediaType == "text/plain":
			say(clip.Middle(string(data), maxServedText))
		default:
			answer.Content = append(answer.Content, &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: "sha256:" + a.SHA256, MIMEType: a.MediaType, Blob: data}})
		}
	}
	for _, note := range r.Notes {
		say("[note: " + note + "]")
	}
	return answer
}

func heading(r *belay.Result) string {
	text := fmt.Sprintf("%s: %s", r.Code.Status(), r.Code)
	switch p := r.Process; {
	case p == nil:
	case p.ResourceLimit != "":
		text += "; hit the " + p.ResourceLimit + " limit"
	case p.Signal != "":
		text += "; ended by " + p.Signal
	case p.ExitCode != nil:
		text += fmt.Sprint("; exit code ", *p.ExitCode)
	}
	return "[" + text + "]"
}

func readBlob(ctx context.Context, session *belay.Session, sha256 string) ([]byte, error) {
	blob, err := session.Open(ctx, sha256)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(blob)
}
