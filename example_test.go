package turnkeep_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store/memory"
)

var printer = agent.SenderFunc(func(_ context.Context, m agent.Outgoing) ([]string, error) {
	fmt.Printf("to %s: %s\n", m.Conversation, m.Text)
	return nil, nil
})

// Three fragments get one answer. A service calls Run; here a manual clock
// plays the time.
func Example() {
	ctx, now := context.Background(), clock.NewManual(time.Now())
	rt, err := turnkeep.New(memory.New(memory.Options{Clock: now}), turnkeep.Config{
		Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			return t.Reply(ctx, fmt.Sprintf("You said %q", t.Text()))
		}),
		Sender: printer,
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, text := range []string{"hi", "can I come", "on Tuesday?"} {
		if err := rt.Receive(ctx, turnkeep.Message{Conversation: "chat-1", Text: text}); err != nil {
			log.Fatal(err)
		}
	}
	if err := now.Play(ctx, 5*time.Second, rt.RunDue); err != nil {
		log.Fatal(err)
	}
	// Output: to chat-1: You said "hi\ncan I come\non Tuesday?"
}

// An agent promises to come back, and a monitor keeps the promise.
func Example_wakeLater() {
	ctx, now := context.Background(), clock.NewManual(time.Date(2027, 3, 7, 9, 0, 0, 0, time.UTC))
	var rt *turnkeep.Runtime
	remind := func(ctx context.Context, t *agent.Turn) error {
		if t.Input[0].Kind == agent.KindEvent {
			return t.Reply(ctx, "It is "+t.Now.Format("15:04")+": time to leave.")
		}
		if _, err := rt.Monitors.Arm(ctx, monitor.Watch{Type: monitor.TimeWatch, Delay: time.Hour}); err != nil {
			return err
		}
		return t.Reply(ctx, "I will.")
	}
	rt, err := turnkeep.New(memory.New(memory.Options{Clock: now}), turnkeep.Config{Agent: agent.Func(remind), Sender: printer})
	if err != nil {
		log.Fatal(err)
	}
	if err := rt.Receive(ctx, turnkeep.Message{Conversation: "chat-1", Text: "Remind me in an hour"}); err != nil {
		log.Fatal(err)
	}
	if err := now.Play(ctx, 2*time.Hour, rt.RunDue); err != nil {
		log.Fatal(err)
	}
	// Output:
	// to chat-1: I will.
	// to chat-1: It is 10:00: time to leave.
}
