package skill_test

import (
	"context"
	"fmt"
	"log"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/skill"
	"github.com/belay/belay/workspace"
)

func Example() {
	skills := skill.Join(
		skill.Path("../examples/skills"),
		skill.Of(skill.Skill{Name: "house-style", Description: "How we write.", Body: "Use short words."}),
	)
	for _, problem := range skills.Problems() {
		log.Print(problem)
	}
	tools, err := workspace.Tools(workspace.Config{Opened: skills.Folders})
	if err != nil {
		log.Fatal(err)
	}
	offer := skills.Offer(skill.Config{})
	model := replay.New(replay.Call("load_skill", `{"name": "house-style"}`), replay.Say("Done."))
	agent, err := belay.New(belay.Config{Model: model, Instructions: offer.Instructions, Tools: append(tools, offer.Tools...)})
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range agent.Scratch().Send(context.Background(), belay.Text("Edit my letter.")) {
		if err != nil {
			log.Fatal(err)
		}
		if event.Result != nil {
			fmt.Println(event.Result.Text)
		}
	}
	// Output:
	// <skill name="house-style">
	// Use short words.
	// </skill>
}
