package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

// ask settles the calls that wait, and returns nil, or returns what to tell the
// client while they go on waiting.
func (h *host) ask(ctx context.Context, session *belay.Session, request *sdk.CallToolRequest, waiting []belay.Approval) (*sdk.CallToolResult, error) {
	if h.Decide != nil {
		for _, a := range waiting {
			if err := settle(ctx, session, a, h.Decide(ctx, a)); err != nil {
				return nil, err
			}
		}
		return nil, nil
	}
	can := request.ClientCapabilities()
	if can == nil || can.Elicitation == nil || can.Elicitation.Form == nil && can.Elicitation.URL != nil {
		return stillWaiting(session, waiting), nil
	}
	// In the new era a server sends no requests. It answers with its questions,
	// and the client sends the call again.
	if request.ProtocolVersion() >= firstNewProtocol {
		questions := sdk.InputRequestMap{}
		for _, a := range waiting {
			questions[questionKey(a)] = question(a)
		}
		return &sdk.CallToolResult{InputRequests: questions}, nil
	}
	for i, a := range waiting {
		answer, err := request.Session.Elicit(ctx, question(a))
		if err != nil {
			return stillWaiting(session, waiting[i:]), nil
		}
		if err := settle(ctx, session, a, decision(answer)); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// takeAnswers settles what a call that is sent again has the answers to.
func (h *host) takeAnswers(ctx context.Context, session *belay.Session, request *sdk.CallToolRequest) error {
	waiting, err := session.Waiting(ctx)
	for _, a := range waiting {
		if answer, ok := request.Params.InputResponses[questionKey(a)].(*sdk.ElicitResult); ok && h.Decide == nil {
			err = errors.Join(err, settle(ctx, session, a, decision(answer)))
		}
	}
	return err
}

// questionKey binds an answer to the call and the arguments that were shown.
func questionKey(a belay.Approval) string { return a.CallID + " " + a.Digest }

func question(a belay.Approval) *sdk.ElicitParams {
	const maxShown = 8 << 10
	message := fmt.Sprintf("Run %s? It needs approval: %s.\n\n%s", a.Tool, a.Reason, clip.Middle(string(a.Args), maxShown))
	if a.Preview != "" {
		message += "\n\n" + clip.Middle(a.Preview, maxShown)
	}
	// A field, and not just the form's button, since some clients accept empty forms unseen.
	return &sdk.ElicitParams{Mode: "form", Message: message, RequestedSchema: json.RawMessage(
		`{"type":"object","properties":{"approve":{"type":"boolean","title":"Run this call"}},"required":["approve"]}`)}
}

func decision(answer *sdk.ElicitResult) belay.Decision {
	return belay.Decision{Approved: answer.Action == "accept" && answer.Content["approve"] == true, By: "the MCP client's user"}
}

// settle lets a decision that was made elsewhere in the meantime stand.
func settle(ctx context.Context, session *belay.Session, a belay.Approval, d belay.Decision) error {
	d.CallID, d.Digest = a.CallID, a.Digest
	if err := session.Settle(ctx, d); !errors.Is(err, belay.ErrSettled) {
		return err
	}
	return nil
}

func stillWaiting(session *belay.Session, waiting []belay.Approval) *sdk.CallToolResult {
	var commands strings.Builder
	for _, a := range waiting {
		fmt.Fprintf(&commands, "\n  belay approve %s %s    # %s: %s", session.ID(), a.CallID, a.Tool, clip.Line(a.Reason, 200))
	}
	answer := failed("This call is waiting for approval. Ask the user to run this, or the same with deny:%s\n"+
		"Then send the call again, with the same arguments.", &commands)
	answer.Meta = sdk.Meta{"belay/session": session.ID(), "belay/waiting": waiting}
	return answer
}
