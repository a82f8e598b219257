// A loop written by hand on openai-go, with its stream accumulator.
package main

import (
	"context"
	"encoding/json"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/belay/belay/bench/work"
)

func main() {
	work.Main(func() (work.Session, error) {
		client := openai.NewClient(option.WithBaseURL(*work.URL), option.WithAPIKey("none"))
		var schema openai.FunctionParameters
		err := json.Unmarshal([]byte(work.Schema), &schema)
		var tools []openai.ChatCompletionToolUnionParam
		for _, name := range work.Tools {
			tools = append(tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
				Name: name, Description: openai.String(work.Description), Parameters: schema,
			}))
		}
		return func(ctx context.Context, _ int, seen func(string)) (string, error) {
			return converse(ctx, client, tools, seen)
		}, err
	})
}

func converse(ctx context.Context, client openai.Client, tools []openai.ChatCompletionToolUnionParam, seen func(string)) (string, error) {
	params := openai.ChatCompletionNewParams{Model: work.Model, Tools: tools, Messages: []openai.ChatCompletionMessageParamUnion{
		openai.SystemMessage(work.Instructions), openai.UserMessage(work.Prompt),
	}}
	for {
		stream := client.Chat.Completions.NewStreaming(ctx, params)
		var whole openai.ChatCompletionAccumulator
		for stream.Next() {
			chunk := stream.Current()
			whole.AddChunk(chunk)
			if len(chunk.Choices) > 0 {
				seen(chunk.Choices[0].Delta.Content)
			}
		}
		stream.Close()
		if stream.Err() != nil {
			return "", stream.Err()
		}
		message := whole.Choices[0].Message
		if len(message.ToolCalls) == 0 {
			return message.Content, nil
		}
		params.Messages = append(params.Messages, message.ToParam())
		for _, call := range message.ToolCalls {
			var in work.Args
			if err := json.Unmarshal([]byte(call.Function.Arguments), &in); err != nil {
				return "", err
			}
			params.Messages = append(params.Messages, openai.ToolMessage(work.Read(in.Path), call.ID))
		}
	}
}
