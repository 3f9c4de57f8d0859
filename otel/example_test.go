package otel_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/otel"
	"github.com/turnkeep/turnkeep/store/memory"
)

// A scripted model looks an order up and replies. With the global providers,
// the configuration is otel.Config{}.
func Example() {
	spans := tracetest.NewSpanRecorder()
	tel, err := otel.New(otel.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
	check(err)

	desk, err := loop.New(loop.Config{
		Model: scripted.Model{scripted.On("", scripted.Call("find_order", `{}`), scripted.Say("It has shipped."))},
		Tools: []agent.Action{{Name: "find_order", Class: agent.Read, Run: func(context.Context, json.RawMessage) (json.RawMessage, error) {
			return json.RawMessage(`"shipped"`), nil
		}}},
	})
	check(err)
	d, err := debounce.New(memory.New(), debounce.Config{ // or turnkeep.New
		Agent: desk, AgentID: "desk", Sender: new(agenttest.Sender),
		Channel:    debounce.Channel{Window: new(time.Duration(0))},
		Middleware: tel.Middleware,
		OnFate:     tel.OnFate,
	})
	check(err)
	_, err = tel.ObserveBacklog(d)
	check(err)

	ctx := context.Background()
	check(d.Receive(ctx, agent.Message{Conversation: "chat", Text: "Where is my order?"}))
	_, err = d.RunDue(ctx)
	check(err)
	for _, span := range spans.Started() {
		fmt.Println(span.Name())
	}
	// Output:
	// invoke_agent desk
	// chat
	// execute_tool find_order
	// chat
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
