package mcp

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/media"
	"github.com/belay/belay/internal/text/clip"
)

// result leaves the code of a success empty, for the gate to classify, and leaves
// the cutting of a long text to the gate too.
func (p *peer) result(ctx context.Context, answer *sdk.CallToolResult) belay.Result {
	var result belay.Result
	var texts, resources []string
	files := 0
	addFile := func(name string, data []byte) {
		if files++; files <= media.MaxCount {
			attach(ctx, &result, cmp.Or(clip.Line(name, 200), fmt.Sprint("content-", files)), data)
		}
	}
	for _, content := range answer.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			texts = append(texts, c.Text)
		case *sdk.ImageContent:
			addFile("", c.Data)
		case *sdk.AudioContent:
			addFile("", c.Data)
		case *sdk.ResourceLink:
			resources = append(resources, strings.TrimSpace(fmt.Sprintf("Resource %s: %s. %s", c.URI, cmp.Or(c.Title, c.Name), c.Description)))
		case *sdk.EmbeddedResource:
			if r := c.Resource; r != nil && r.Blob != nil {
				addFile(r.URI, r.Blob)
			} else if r != nil {
				resources = append(resources, fmt.Sprintf("Resource %s:\n%s", r.URI, r.Text))
			}
		}
	}
	if files > media.MaxCount {
		result.Notes = append(result.Notes, fmt.Sprintf("Only the first %d of %d files were kept.", media.MaxCount, files))
	}
	// Servers repeat structured content as text, and as files that are already attached.
	if answer.StructuredContent != nil && strings.Join(texts, "") == "" && files == 0 {
		data, _ := jsonx.Marshal(answer.StructuredContent) // what was decoded encodes
		texts = []string{string(data)}
	}
	result.Text = strings.Join(append(texts, resources...), "\n")
	if answer.IsError {
		result.Code, result.Text = belay.CodeToolError, p.hidden.Replace(result.Text)
	}
	return result
}

// attach shows a file to the model, or else keeps it with the session. Each is
// checked here, since the gate refuses all of a result's attachments for one.
func attach(ctx context.Context, result *belay.Result, name string, data []byte) {
	_, prepared, unfit := media.Prepare(data)
	if unfit == nil {
		result.Attachments = append(result.Attachments, belay.Attachment{Name: name, Data: prepared})
		return
	}
	// The name is the server's text, which has no place among the host's facts.
	name = fmt.Sprint("file-", len(result.Artifacts)+1)
	artifact, err := belay.CallFrom(ctx).SaveArtifact(ctx, name, bytes.NewReader(data))
	if err != nil {
		result.Notes = append(result.Notes, fmt.Sprintf("A file of %d bytes could be neither shown nor kept: %v.", len(data), err))
		return
	}
	result.Artifacts = append(result.Artifacts, artifact)
	result.Notes = append(result.Notes, fmt.Sprintf("%s is kept but not shown: %v.", name, unfit))
}
