package scripted_test

import (
	"context"
	"fmt"
	"log"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
)

// A script drives the built-in loop, with real tools and no key.
func Example() {
	type order struct {
		Number int `json:"number"`
	}
	track := action.Func("track_order", "Say where an order is.", agent.Read, func(_ context.Context, o order) (string, error) {
		return fmt.Sprintf("order %d has shipped", o.Number), nil
	})
	bot, err := loop.New(loop.Config{Tools: []agent.Action{track}, Model: scripted.Model{
		scripted.On("order", scripted.Call("track_order", `{"number": 1042}`), scripted.Say("I looked: {result}.")),
		scripted.On("", scripted.Say("How can I help?")),
	}})
	if err != nil {
		log.Fatal(err)
	}
	var chat agenttest.Conversation
	for _, text := range []string{"Hello", "Where is my order?"} {
		if err := chat.Say(context.Background(), bot, text); err != nil {
			log.Fatal(err)
		}
	}
	for _, reply := range chat.Sender.Texts() {
		fmt.Println(reply)
	}
	// Output:
	// How can I help?
	// I looked: order 1042 has shipped.
}
