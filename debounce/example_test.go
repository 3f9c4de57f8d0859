package debounce_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/store/memory"
)

// demo returns a debouncer that prints its replies, and a way to let time pass.
// A service would use a durable store on the real clock, and call Run.
func demo(cfg debounce.Config) (*debounce.Debouncer, func(time.Duration)) {
	clk := clock.NewManual(time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC))
	if cfg.Agent == nil {
		cfg.Agent = agent.Func(func(ctx context.Context, t *agent.Turn) error {
			return t.Reply(ctx, fmt.Sprintf("answering %q", t.Text()))
		})
	}
	cfg.Sender = agent.SenderFunc(func(_ context.Context, m agent.Outgoing) ([]string, error) {
		fmt.Println(clk.Now().Format(time.TimeOnly), m.Text)
		return nil, nil
	})
	d, err := debounce.New(memory.New(memory.Options{Clock: clk}), cfg)
	check(err)
	return d, func(length time.Duration) { check(clk.Play(context.Background(), length, d.RunDue)) }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Fragments that are less than a window apart get one answer.
func Example() {
	ctx := context.Background()
	d, wait := demo(debounce.Config{})
	for _, text := range []string{"hi", "can I move", "my appointment?"} {
		check(d.Receive(ctx, agent.Message{Conversation: "chat", Text: text}))
		wait(2 * time.Second)
	}
	wait(time.Minute)
	// Output: 09:00:07 answering "hi\ncan I move\nmy appointment?"
}

// A human takes over, and later hands the open question back.
func ExampleDebouncer_Resume() {
	ctx, chat := context.Background(), agent.Ref{Conversation: "chat"}
	d, wait := demo(debounce.Config{})
	check(d.Receive(ctx, agent.Message{Conversation: "chat", Author: agent.FromHuman, Text: "Your refund is on its way."}))
	check(d.Receive(ctx, agent.Message{Conversation: "chat", ID: "m2", Text: "When do you open?"}))
	wait(10 * time.Minute)

	fate, err := d.Fate(ctx, chat, "m2")
	check(err)
	fmt.Println(fate.State, fate.Reason)

	check(d.Resume(ctx, chat, debounce.ResumeOptions{Requeue: true}))
	wait(0)
	// Output:
	// ignored paused
	// 09:10:00 answering "When do you open?"
}

// The host has the agent speak first. The id makes that happen once.
func ExampleDebouncer_Wake() {
	d, wait := demo(debounce.Config{})
	for range 2 {
		check(d.Wake(context.Background(), agent.Message{Conversation: "chat", ID: "order-7", Text: "Order 7 has shipped."}))
		wait(time.Minute)
	}
	// Output: 09:00:00 answering "Order 7 has shipped."
}

// The host's own tables decide how each conversation is treated.
func Example_resolve() {
	ctx := context.Background()
	routes := map[string]debounce.Route{
		"mail":    {Channel: debounce.Channel{Kind: agent.ChannelEmail}},
		"patient": {Channel: debounce.Channel{Window: new(20 * time.Second)}},
		"blocked": {Off: "spam"},
	}
	d, wait := demo(debounce.Config{Resolve: func(_ context.Context, ref agent.Ref) (debounce.Route, error) {
		return routes[ref.Conversation], nil
	}})
	for name := range routes {
		check(d.Receive(ctx, agent.Message{Conversation: name, ID: "m1", Text: name}))
	}
	wait(time.Minute)

	fate, err := d.Fate(ctx, agent.Ref{Conversation: "blocked"}, "m1")
	check(err)
	fmt.Println(fate.State, fate.Reason)
	// Output:
	// 09:00:00 answering "mail"
	// 09:00:20 answering "patient"
	// ignored spam
}

// The host hears of a turn that has failed, and has it run again once the cause is mended.
func ExampleDebouncer_Requeue() {
	ctx, notices, modelIsDown := context.Background(), make(chan agent.Notice, 1), true
	d, wait := demo(debounce.Config{
		Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			if modelIsDown {
				return errors.New("the model is down")
			}
			return t.Reply(ctx, "Sorry for the wait.")
		}),
		Notify: func(_ context.Context, n agent.Notice) error { notices <- n; return nil },
		Logger: slog.New(slog.DiscardHandler),
	})
	check(d.Receive(ctx, agent.Message{Conversation: "chat", Text: "Hello?"}))
	wait(5 * time.Minute)
	n := <-notices
	fmt.Printf("%s: %s\n", n.Kind, n.Reason)

	modelIsDown = false
	check(d.Requeue(ctx, n.Ref, n.Subject))
	wait(0)
	// Output:
	// failed: the model is down
	// 09:05:00 Sorry for the wait.
}
