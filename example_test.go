package turnkeep_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/release"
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

// A saved agent is published only once its tests have passed. The model is a
// scripted one.
func Example_testAndPublish() {
	model := scripted.Model{scripted.On("", scripted.Say("We open at nine."))}
	rt, err := turnkeep.New(memory.New(), turnkeep.Config{
		AgentID:     "desk",
		Sender:      printer,
		Definitions: &definition.Config{Providers: map[string]agent.Provider{"scripted": model.Provider()}},
	})
	if err != nil {
		log.Fatal(err)
	}
	def, err := definition.Parse([]byte(`
model: {provider: scripted}
tests:
  - name: knows the hours
    turns: [{user: "When do you open?", expect: {reply_match: [nine]}}]
`))
	if err != nil {
		log.Fatal(err)
	}
	ctx := agent.WithPrincipal(context.Background(), agent.Principal{Kind: agent.Person, ID: "owner", Scopes: []string{agent.ScopeAdmin}})
	draft, err := rt.Releases.Save(ctx, "", release.SaveRequest{AgentID: "desk", Definition: def})
	if err != nil {
		log.Fatal(err)
	}
	reviewed := release.PublishRequest{AgentID: "desk", ExpectedContentHash: draft.ContentHash}
	_, err = rt.Releases.Publish(ctx, "", reviewed)
	fmt.Println("refused before the tests:", errors.Is(err, release.ErrNotPassed))

	if _, err := rt.Tests.Start(ctx, "", "desk"); err != nil {
		log.Fatal(err)
	}
	if _, err := rt.RunDue(context.Background()); err != nil {
		log.Fatal(err)
	}
	rel, err := rt.Releases.Publish(ctx, "", reviewed)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("release", rel.Number, "is", rel.Basis)
	// Output:
	// refused before the tests: true
	// release 1 is tested
}
