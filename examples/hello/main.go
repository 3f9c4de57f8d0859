// Hello gives one answer to a question that arrives in three fragments.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/store/sqlite"
)

func main() {
	ctx, stop := context.WithCancel(context.Background())
	db, err := sqlite.Open(ctx, "hello.db")
	check(err)
	defer db.Close()

	rt, err := turnkeep.New(db, turnkeep.Config{
		// Your agent, on any model or framework.
		Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			return t.Reply(ctx, fmt.Sprintf("You said %q", t.Text()))
		}),
		// Your channel: WhatsApp, email, a web chat.
		Sender: agent.SenderFunc(func(_ context.Context, m agent.Outgoing) ([]string, error) {
			fmt.Println(m.Text)
			stop() // a service would go on
			return nil, nil
		}),
	})
	check(err)

	// Your webhook. Pass the provider's ID too, and redeliveries are dropped.
	for _, text := range []string{"hi", "can I come", "on Tuesday?"} {
		check(rt.Receive(ctx, turnkeep.Message{Conversation: "chat-1", Text: text}))
	}
	check(rt.Run(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
