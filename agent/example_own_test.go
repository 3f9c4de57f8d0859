package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
)

// An agent with its own model and tools gets history, the journal and the
// takeover hold by going through its turn.
func Example_ownLoop() {
	// These two stand in for another framework's model and one of its tools.
	plan := func(history []agent.Entry, input string) string {
		fmt.Printf("model: %q after %d entries\n", input, len(history))
		return input[len("refund "):]
	}
	refund := agent.Action{Name: "refund", Run: func(_ context.Context, order json.RawMessage) (json.RawMessage, error) {
		fmt.Printf("tool: refunded %s\n", order)
		return nil, nil
	}}

	var mishap func(*agent.Turn) error
	bot := agent.Func(func(ctx context.Context, t *agent.Turn) error {
		order, err := t.Remember(ctx, "plan", func(ctx context.Context) (json.RawMessage, error) {
			history, err := t.History(ctx, 50)
			if err != nil {
				return nil, err
			}
			return json.Marshal(plan(history, t.Text()))
		})
		if err != nil {
			return err
		}
		if _, err := t.Call(ctx, refund, order); err != nil {
			return err
		}
		if err := mishap(t); err != nil {
			return err
		}
		return t.Reply(ctx, "Refunded "+string(order))
	})

	ctx := context.Background()
	var chat agenttest.Conversation

	// The first attempt fails after the refund. The second repeats nothing.
	mishap = func(t *agent.Turn) error {
		if t.Attempt == 1 {
			return errors.New("crashed")
		}
		return nil
	}
	fmt.Println("turn:", chat.Say(ctx, bot, "refund A1"))
	if err := chat.Retry(ctx, bot); err != nil {
		log.Fatal(err)
	}

	// A person writes during the next turn, so its reply is held.
	mishap = func(*agent.Turn) error { chat.TakeOver("Let me look at this."); return nil }
	fmt.Println("held:", errors.Is(chat.Say(ctx, bot, "refund B2"), agent.ErrHeld))
	fmt.Println("sent:", chat.Sender.Texts())
	// Output:
	// model: "refund A1" after 0 entries
	// tool: refunded "A1"
	// turn: crashed
	// model: "refund B2" after 4 entries
	// tool: refunded "B2"
	// held: true
	// sent: [Refunded "A1"]
}
