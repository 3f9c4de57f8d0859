package monitor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store/memory"
)

// A host with no other part of turnkeep gets wakes in a sink of its own.
func Example() {
	ctx := context.Background()
	now := clock.NewManual(time.Date(2030, 3, 4, 9, 0, 0, 0, time.UTC))
	monitors, err := monitor.New(memory.New(memory.Options{Clock: now}), monitor.Config{
		Sink: func(_ context.Context, w monitor.Wake) error {
			fmt.Println(w.At.Format(time.Kitchen), w.Conversation, w.Note)
			return nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	_, err = monitors.Arm(ctx, monitor.Watch{
		Ref:   agent.Ref{Conversation: "chat-1"},
		Type:  monitor.TimeWatch,
		Delay: 2 * time.Hour,
		Note:  "Ask whether the parcel came.",
	})
	if err != nil {
		log.Fatal(err)
	}

	// A service calls monitors.Run instead.
	if err := now.Play(ctx, 3*time.Hour, monitors.RunDue); err != nil {
		log.Fatal(err)
	}
	// Output: 11:00AM chat-1 Ask whether the parcel came.
}

func ExampleService_DocumentChanged() {
	ctx := context.Background()
	var docs action.MemoryDocuments
	monitors, err := monitor.New(memory.New(), monitor.Config{
		Documents: &docs,
		Sink: func(_ context.Context, w monitor.Wake) error {
			fmt.Println(w.State, string(w.Snapshot))
			return nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	_, err = monitors.Arm(ctx, monitor.Watch{
		Ref:       agent.Ref{Conversation: "chat-1"},
		Type:      monitor.DocumentWatch,
		ItemType:  "ct:orders",
		ItemID:    "1042",
		Condition: `maps.get(doc, 'parcel.status', '') == 'shipped'`,
	})
	if err != nil {
		log.Fatal(err)
	}

	for _, order := range []string{`{"paid":true}`, `{"paid":true,"parcel":{"status":"shipped"}}`} {
		docs.Put("", "ct:orders", "1042", json.RawMessage(order))
		if err := monitors.DocumentChanged(ctx, "", "ct:orders", "1042"); err != nil {
			log.Fatal(err)
		}
		if _, err := monitors.RunDue(ctx); err != nil {
			log.Fatal(err)
		}
	}
	// Output: fired {"paid":true,"parcel":{"status":"shipped"}}
}

// A tool of a definition is polled until its answer meets the condition.
func ExampleProgramTools() {
	ctx := context.Background()
	var docs action.MemoryDocuments
	builder, err := definition.NewBuilder(definition.Config{
		Providers: map[string]agent.Provider{"scripted": scripted.Model{}.Provider()},
		Documents: &docs,
	})
	if err != nil {
		log.Fatal(err)
	}
	shop, err := builder.Load([]byte(`
model: {provider: scripted}
tools:
  - name: in_stock
    steps: [{action: actions/documents/count, input: {itemType: "ct:kettles"}}]
    output: {main: {expr: workflow.step(0).count}}
`))
	if err != nil {
		log.Fatal(err)
	}
	now := clock.NewManual(time.Date(2030, 3, 4, 9, 0, 0, 0, time.UTC))
	monitors, err := monitor.New(memory.New(memory.Options{Clock: now}), monitor.Config{
		Tools: monitor.ProgramTools(func(context.Context, string, string) (*definition.Program, error) { return shop, nil }),
		Sink: func(_ context.Context, w monitor.Wake) error {
			fmt.Println(w.State, string(w.Snapshot))
			return nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	_, err = monitors.Arm(ctx, monitor.Watch{
		Ref:       agent.Ref{Conversation: "chat-1"},
		Type:      monitor.ToolWatch,
		ToolName:  "in_stock",
		Condition: "output >= 2",
	})
	if err != nil {
		log.Fatal(err)
	}

	for _, id := range []string{"red", "blue"} {
		docs.Put("", "ct:kettles", id, json.RawMessage(`{}`))
		if err := now.Play(ctx, time.Hour, monitors.RunDue); err != nil {
			log.Fatal(err)
		}
	}
	// Output: fired {"output":2,"steps":[{"ok":true,"status":null,"error":null}]}
}
