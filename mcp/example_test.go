package mcp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/mcp"
	"github.com/belay/belay/provider/replay"
)

func ExampleConnect() {
	ctx := context.Background()
	server := weatherServer()
	defer server.Close()

	client, err := mcp.Connect(ctx, mcp.Config{
		Servers: []mcp.Server{{Name: "weather", URL: server.URL}},
		Allow:   []string{"weather__now"}, // any other would wait for approval
	})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	model := replay.New(replay.Call("weather__now", `{"City": "Oslo"}`), replay.Say("Take a coat."))
	agent, err := belay.New(belay.Config{Model: model})
	if err == nil {
		err = client.Attach(agent)
	}
	if err != nil {
		log.Panic(err)
	}
	for e, err := range agent.Scratch().Send(ctx, belay.Text("Do I need a coat in Oslo?")) {
		if err != nil {
			log.Panic(err)
		} else if e.Type == belay.EventToolResult {
			fmt.Println(e.Call.Name, e.Result.Code, e.Result.Text)
		}
	}
	// Output: weather__now ok 3 °C in Oslo
}

func weatherServer() *httptest.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "weather"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "now"}, func(_ context.Context, _ *sdk.CallToolRequest, in struct{ City string }) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "3 °C in " + in.City}}}, nil, nil
	})
	return httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
}
