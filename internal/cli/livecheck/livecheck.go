// Package livecheck tries a real model on each thing that an agent needs of it, in about
// eight small requests. It asks the model directly, so that no repair by an agent hides a fault.
package livecheck

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"regexp"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

// A State is how a point came out.
type State string

// The states.
const (
	OK      State = "ok"
	Failed  State = "failed"
	Skipped State = "skipped"
)

// A Point is one thing that was tried.
type Point struct {
	Name   string `json:"name"`
	State  State  `json:"state"`
	Detail string `json:"detail,omitempty"`
}

// A Report holds no secret, since a model's errors hold none.
type Report struct {
	Model  string  `json:"model"`
	Points []Point `json:"points"`
	// Warnings say what the model changed for its server to take a request.
	Warnings []string    `json:"warnings,omitempty"`
	Usage    belay.Usage `json:"usage"`
}

type trial struct {
	ctx    context.Context
	model  belay.Model
	report Report
	// fatal is a failure that every later request would have too, such as a bad key.
	fatal error
	// called is the conversation up to a tool's result, and answered the reply to that.
	called   []*belay.Message
	answered *belay.Reply
	// uncounted is those of the replies whose usage is missing.
	replies, uncounted int
}

// Run tries every point.
func Run(ctx context.Context, model belay.Model) Report {
	t := &trial{ctx: ctx, model: model, report: Report{Model: model.Info().Name}}
	for _, point := range []struct {
		name string
		try  func() (string, error)
	}{
		{"tool call", t.toolCall}, {"tool result", t.toolResult}, {"reasoning sent back", t.reasoning}, {"two calls at once", t.twoCalls},
		{"image", t.image}, {"schema", t.schema}, {"cache hit", t.cache}, {"usage", t.usage},
	} {
		detail, err := "", error(skip("an earlier failure would be repeated"))
		if t.fatal == nil {
			detail, err = point.try()
		}
		state := OK
		if _, skipped := errors.AsType[skip](err); skipped {
			state, detail = Skipped, err.Error()
		} else if err != nil {
			state, detail = Failed, err.Error()
		}
		t.report.Points = append(t.report.Points, Point{point.name, state, clip.Line(detail, 300)})
	}
	return t.report
}

// A skip says why a point could not be tried.
type skip string

func (s skip) Error() string { return string(s) }

// ask makes a request, and once more after a failure that may pass.
func (t *trial) ask(req belay.Request) (*belay.Reply, error) {
	req.Session = "doctor"
	reply, err := t.model.Generate(t.ctx, &req, func(belay.Delta) {})
	failure, _ := errors.AsType[*belay.Error](err)
	if errors.Is(err, belay.ProviderRateLimited) || errors.Is(err, belay.ProviderUnavailable) {
		select {
		case <-time.After(min(max(failure.RetryAfter, time.Second), time.Minute)):
			reply, err = t.model.Generate(t.ctx, &req, func(belay.Delta) {})
		case <-t.ctx.Done():
		}
	}
	for _, code := range []belay.ErrorCode{belay.AuthInvalid, belay.ProviderQuotaExhausted, belay.ProviderUnavailable, belay.ProviderTimeout, belay.ControlInterrupted} {
		if errors.Is(err, code) {
			t.fatal = err
		}
	}
	if err != nil {
		return nil, err
	}
	t.replies++
	if reply.Usage.InputTokens == 0 || reply.Usage.OutputTokens == 0 {
		t.uncounted++
	}
	t.report.Usage.Add(t.model.Info().Prices.Apply(reply.Usage))
	t.report.Warnings = append(t.report.Warnings, reply.Warnings...)
	reply.Message.Role, reply.Message.Model = belay.RoleAssistant, t.report.Model
	if reply.Cut {
		return nil, errors.New("the reply was cut off at the output limit")
	}
	return reply, nil
}

func user(text string, files ...belay.Attachment) []*belay.Message {
	return []*belay.Message{{Role: belay.RoleUser, Text: text, Attachments: files}}
}

func said(reply *belay.Reply) error {
	return fmt.Errorf("the model said %q", clip.Line(reply.Message.Text, 200))
}

// The tool that the model is asked to call, and what it gives.
const (
	toolName = "door_code"
	code     = "7391"
)

var tools = []*belay.Tool{{
	Name: toolName, Description: "Look up the code of one door.",
	Schema: json.RawMessage(`{"type":"object","properties":{"door":{"type":"string"}},"required":["door"],"additionalProperties":false}`),
}}

// doors returns the door that each call asks for.
func doors(reply *belay.Reply) (names []string, _ error) {
	for _, call := range reply.Message.ToolCalls {
		var args struct{ Door string }
		if call.Name != toolName || json.Unmarshal(call.Args, &args) != nil || args.Door == "" {
			return nil, fmt.Errorf("the model called %s with %s", call.Name, call.Args)
		}
		names = append(names, args.Door)
	}
	if names == nil {
		return nil, fmt.Errorf("no call came: %w", said(reply))
	}
	return names, nil
}

func (t *trial) toolCall() (string, error) {
	prompt := user("Look up the code of the north door with the tool, and then tell me that code.")
	reply, err := t.ask(belay.Request{Tools: tools, Messages: prompt})
	if err != nil {
		return "", err
	}
	if _, err := doors(reply); err != nil {
		return "", err
	}
	results := &belay.Message{Role: belay.RoleTool}
	for i := range reply.Message.ToolCalls {
		call := &reply.Message.ToolCalls[i]
		if call.ID == "" { // an agent gives such a call one too
			call.ID = fmt.Sprint("call_", i+1)
		}
		results.ToolOutputs = append(results.ToolOutputs, belay.ToolOutput{CallID: call.ID, Tool: call.Name, Text: code})
	}
	t.called = []*belay.Message{prompt[0], &reply.Message, results}
	return "", nil
}

func (t *trial) toolResult() (_ string, err error) {
	if t.called == nil {
		return "", skip("there was no call")
	}
	if t.answered, err = t.ask(belay.Request{Tools: tools, Messages: t.called}); err != nil {
		return "", err
	}
	if !strings.Contains(t.answered.Message.Text, code) {
		return "", fmt.Errorf("the result was %s, and %w", code, said(t.answered))
	}
	return "", nil
}

func (t *trial) reasoning() (string, error) {
	switch {
	case t.called == nil:
		return "", skip("there was no call")
	case t.called[1].Opaque == nil && t.called[1].Reasoning == "":
		return "", skip("the model did not reason: try --effort high")
	case t.called[1].Opaque == nil:
		return "", skip("this wire has no place for the model's reasoning")
	case t.answered == nil:
		return "", errors.New("the request that had it failed")
	case len(t.answered.Warnings) > 0:
		return "", errors.New(t.answered.Warnings[0])
	}
	return "", nil
}

func (t *trial) twoCalls() (string, error) {
	reply, err := t.ask(belay.Request{Tools: tools, Messages: user("Look up the codes of the east door and the west door. Make both calls at once, in this one reply.")})
	if err != nil {
		return "", err
	}
	names, err := doors(reply)
	if err == nil && (len(names) != 2 || names[0] == names[1]) {
		err = fmt.Errorf("the reply asked for the doors %q", names)
	}
	return "", err
}

var colours = regexp.MustCompile(`(?is)yellow.*blue`)

func (t *trial) image() (string, error) {
	picture := image.NewRGBA(image.Rect(0, 0, 128, 128))
	draw.Draw(picture, picture.Bounds(), image.NewUniform(color.RGBA{B: 255, A: 255}), image.Point{}, draw.Src)
	draw.Draw(picture, image.Rect(0, 0, 128, 64), image.NewUniform(color.RGBA{R: 255, G: 255, A: 255}), image.Point{}, draw.Src)
	var data bytes.Buffer
	if err := png.Encode(&data, picture); err != nil {
		return "", err
	}
	file := belay.Attachment{Name: "flag.png", MediaType: "image/png", Data: data.Bytes(), Size: int64(data.Len())}
	reply, err := t.ask(belay.Request{Messages: user("Name the colour of this image's top half, and then that of its bottom half.", file)})
	if err == nil && !colours.MatchString(reply.Message.Text) {
		err = fmt.Errorf("the image is yellow above blue, and %w", said(reply))
	}
	return "", err
}

func (t *trial) schema() (string, error) {
	const schema = `{"type":"object","properties":{"sum":{"type":"integer"}},"required":["sum"],"additionalProperties":false}`
	prompt := user("What is 19 + 23? Answer as JSON alone that fits this JSON Schema: " + schema)
	reply, err := t.ask(belay.Request{Messages: prompt, Schema: json.RawMessage(schema)})
	if err != nil {
		return "", err
	}
	text := strings.TrimPrefix(strings.Trim(reply.Message.Text, "` \r\n"), "json") // an agent takes a code block too
	var answer struct{ Sum *int }
	if json.Unmarshal([]byte(text), &answer) != nil || answer.Sum == nil {
		return "", said(reply)
	}
	return "", nil
}

const (
	// cacheLines makes about 5,000 tokens, since some vendors cache nothing under 4,096.
	cacheLines = 550
	// smallWindow is a local server's usual default.
	smallWindow = 4096
)

func (t *trial) cache() (string, error) {
	detail, err := t.cacheWithin(t.model.Info().ContextWindow)
	if failure, ok := errors.AsType[*belay.Error](err); ok && failure.Code == belay.ContextOverflow {
		return t.cacheWithin(cmp.Or(failure.ContextWindow, smallWindow))
	}
	return detail, err
}

func (t *trial) cacheWithin(window int) (string, error) {
	lines := cacheLines
	if window > 0 {
		lines = min(lines, window/50) // which fits even at a byte a token
	}
	var list strings.Builder
	for i := range lines {
		fmt.Fprintf(&list, "Door %d is locked at night.\n", i+100)
	}
	req := belay.Request{Instructions: list.String(), Messages: user("Reply with the word OK.")}
	// Most caches are best effort, so a second miss is needed to fail.
	for try := range 3 {
		reply, err := t.ask(req)
		if err != nil {
			return "", err
		}
		if u := reply.Usage; try > 0 && u.CachedTokens > 0 {
			return fmt.Sprintf("%d of %d tokens", u.CachedTokens, u.InputTokens), nil
		}
		req.Messages = append(req.Messages, &belay.Message{Role: belay.RoleAssistant, Text: "OK"}, user("Once more.")[0])
	}
	if strings.HasPrefix(t.report.Model, "ollama/") {
		return "", skip("no cached tokens were reported, and only newer versions of Ollama report them")
	}
	return "", errors.New("two requests that extended an earlier one reported no cached tokens")
}

func (t *trial) usage() (string, error) {
	switch {
	case t.replies == 0:
		return "", skip("there was no reply")
	case t.uncounted > 0:
		return "", fmt.Errorf("%d of %d replies lacked a count of input or output tokens, so budgets and costs are estimates", t.uncounted, t.replies)
	}
	return "", nil
}
