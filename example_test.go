package belay_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func Example() {
	weather := belay.NewTool("weather", "Current weather in a city.",
		func(_ context.Context, in struct{ City string }) (string, error) {
			return "4 °C and raining in " + in.City, nil
		})
	// A real model comes from provider.Open("anthropic/claude-sonnet-5").
	model := replay.New(replay.Call("weather", `{"City": "Oslo"}`), replay.Say("Yes, it is cold and wet."))

	agent, err := belay.New(belay.Config{Model: model, Tools: []*belay.Tool{weather}})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := agent.Run(context.Background(), "Do I need a coat in Oslo?")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer)
	// Output: Yes, it is cold and wet.
}

func ExampleSession_Send() {
	agent, _ := belay.New(belay.Config{Model: replay.New(replay.Call("missing", "{}"), replay.Say("That did not work."))})

	for event, err := range agent.Session("ticket-42").Send(context.Background(), belay.Text("Try it.")) {
		if err != nil {
			log.Fatal(err)
		}
		switch event.Type {
		case belay.EventTextDelta:
			fmt.Print(event.Text)
		case belay.EventToolResult:
			fmt.Println(event.Call.Name, event.Result.Code)
		}
	}
	// Output:
	// missing unknown_tool
	// That did not work.
}

func ExampleSession_Settle() {
	ctx := context.Background()
	refund := belay.NewTool("refund", "Refund an order.", func(_ context.Context, in struct{ Euros int }) (string, error) {
		fmt.Println("refunding", in.Euros)
		return "refunded", nil
	})
	agent, _ := belay.New(belay.Config{
		Model:  replay.New(replay.Call("refund", `{"Euros": 250}`), replay.Say("Your refund is on its way.")),
		Tools:  []*belay.Tool{refund},
		Policy: func(context.Context, belay.Call) belay.Verdict { return belay.Ask("refunds need a second look") },
	})

	outcome, err := agent.Session("ticket-42").Run(ctx, belay.Text("I want my money back."))
	if !errors.Is(err, belay.ErrWaiting) {
		log.Fatal(err)
	}
	asked := outcome.Waiting[0]
	fmt.Printf("%s %s: %s\n", asked.Tool, asked.Args, asked.Reason)

	// With a store on disk, this can happen days later, in another process.
	session := agent.Session("ticket-42")
	if err := session.Settle(ctx, belay.Decision{CallID: asked.CallID, Digest: asked.Digest, Approved: true, By: "finance"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(belay.Finish(session.Resume(ctx)))
	// Output:
	// refund {"Euros":250}: refunds need a second look
	// refunding 250
	// Your refund is on its way. <nil>
}

func ExampleRunAs() {
	type Triage struct {
		Team   string `json:"team" jsonschema:"billing or support"`
		Urgent bool   `json:"urgent"`
	}
	agent, _ := belay.New(belay.Config{Model: replay.New(replay.Say(`{"team": "billing", "urgent": true}`))})

	triage, err := belay.RunAs[Triage](context.Background(), agent.Scratch(), belay.Text("I was charged twice!"))
	fmt.Printf("%+v %v\n", triage, err)
	// Output: {Team:billing Urgent:true} <nil>
}
