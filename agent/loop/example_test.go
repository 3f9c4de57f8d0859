package loop_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
)

func Example() {
	track := agent.Action{
		Name:        "track_order",
		Description: "Find out where an order is.",
		Schema:      json.RawMessage(`{"type":"object","properties":{"order":{"type":"integer"}},"required":["order"]}`),
		Class:       agent.Read,
		Run: func(_ context.Context, input json.RawMessage) (json.RawMessage, error) {
			fmt.Printf("track_order(%s)\n", input)
			return json.RawMessage(`"out for delivery"`), nil
		},
	}
	// A scripted model stands in for a real one.
	model := scripted.Model{
		scripted.On("order", scripted.Call("track_order", `{"order":"1042"}`), scripted.Say("It is {result}.")),
	}
	bot, err := loop.New(loop.Config{Model: model, Instructions: "You track orders.", Tools: []agent.Action{track}})
	if err != nil {
		log.Fatal(err)
	}

	var chat agenttest.Conversation
	if err := chat.Say(context.Background(), bot, "hi", "where is order 1042?"); err != nil {
		log.Fatal(err)
	}
	entries := chat.Entries()
	fmt.Println(entries[len(entries)-1].Text)
	// Output:
	// track_order({"order":1042})
	// It is out for delivery.
}
