package appaction_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/memory"
)

// workshop is an app written in Go. Packages openapi, mcp and sheets make others.
var workshop = appaction.App{ID: "workshop", Actions: []appaction.Action{{
	Name:  "book_repair",
	Input: json.RawMessage(`{"required": ["branch", "plate"], "properties": {"branch": {"type": "string"}, "plate": {"type": "string"}, "phone": {"type": "string"}}}`),
	Run: func(_ context.Context, _ appaction.Connection, input json.RawMessage) (json.RawMessage, error) {
		fmt.Println("the app gets", string(input))
		return json.RawMessage(`{"id": 981, "slot": "Tuesday 9:30", "access_token": "abc"}`), nil
	},
}}}

// openGarage makes a tool whose branch is fixed, and returns it with its owner's context.
func openGarage(s store.Store) (context.Context, *appaction.Service, appaction.Tool) {
	ctx := agent.WithPrincipal(context.Background(), agent.Principal{Kind: agent.Person, Scopes: []string{
		appaction.ScopeReadTools, appaction.ScopeWriteTools, appaction.ScopeWriteActions,
	}})
	svc, err := appaction.New(s, appaction.Config{Apps: []appaction.App{workshop}})
	if err != nil {
		log.Fatal(err)
	}
	connection, err := svc.CreateConnection(ctx, "", appaction.Connection{App: "workshop"})
	if err != nil {
		log.Fatal(err)
	}
	tool, err := svc.CreateTool(ctx, "", appaction.Spec{
		Connection: connection.ID,
		Action:     "book_repair",
		UseWhen:    "The contact wants to book a repair.",
		Fields:     []appaction.FieldSetting{appaction.Fixed("branch", "north")},
	})
	if err != nil {
		log.Fatal(err)
	}
	return ctx, svc, tool
}

// A voice host passes the model's calls on. The first only prepares the change.
func Example() {
	now := clock.NewManual(time.Date(2030, 3, 14, 9, 0, 0, 0, time.UTC))
	ctx, svc, tool := openGarage(memory.New(memory.Options{Clock: now}))
	caller := appaction.Caller{Ref: agent.Ref{Conversation: "call-1"}, Channel: agent.ChannelCall, Contact: agent.Contact{Phone: "+12025550123"}}
	for range 3 {
		result, err := svc.Call(ctx, caller, tool.ID, json.RawMessage(`{"plate": "1234 ABC"}`))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %s%s\n", result.Status, result.ReadBack, result.Data)
		now.Advance(3 * time.Second)
	}
	// Output:
	// needs_confirmation: Book repair. Plate: 1234 ABC
	// wait: Book repair. Plate: 1234 ABC
	// the app gets {"branch":"north","phone":"+12025550123","plate":"1234 ABC"}
	// done: {"slot":"Tuesday 9:30"}
}

// In a turn, the contact's next message confirms. This agent calls the tool
// itself, where a real one would give the tools to its model.
func ExampleService_ModelTools() {
	ctx, svc, tool := openGarage(memory.New())
	bot := agent.Func(func(ctx context.Context, turn *agent.Turn) error {
		tools, err := svc.ModelTools(ctx, turn.Tenant, tool.ID)
		if err != nil {
			return err
		}
		out, err := turn.Call(ctx, tools[0], json.RawMessage(`{"plate": "1234 ABC"}`))
		if err != nil {
			return err
		}
		var result appaction.Result
		if err := json.Unmarshal(out, &result); err != nil {
			return err
		}
		fmt.Println(result.Status)
		if result.Status == appaction.StatusConfirm {
			return turn.Reply(ctx, result.ReadBack+". Is that right?")
		}
		return turn.Reply(ctx, "Booked.")
	})
	chat := &agenttest.Conversation{Ref: agent.Ref{Conversation: "chat-1"}}
	for _, text := range []string{"Please book in 1234 ABC", "Yes"} {
		if err := chat.Say(ctx, bot, text); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// needs_confirmation
	// the app gets {"branch":"north","plate":"1234 ABC"}
	// done
}

func ExampleService_Preview() {
	ctx, svc, tool := openGarage(memory.New())
	unsaved := appaction.Spec{Fields: []appaction.FieldSetting{appaction.AI("plate", "The car's number plate")}}
	preview, err := svc.Preview(ctx, "", tool.ID, unsaved)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(preview.Name, string(preview.Parameters))
	for _, field := range preview.Hidden {
		fmt.Printf("%s is %s: %s%s\n", field.Path, field.Mode, field.Value, field.Variable)
	}
	// Output:
	// workshop_book_repair {"additionalProperties":false,"properties":{"plate":{"description":"The car's number plate","type":"string"}},"required":["plate"],"type":"object"}
	// branch is fixed: "north"
	// phone is variable: caller_number
}

// The trial of a write is a dry run, unless it asks to be live.
func ExampleService_Try() {
	ctx, svc, tool := openGarage(memory.New())
	result, err := svc.Try(ctx, "", tool.ID, appaction.Spec{}, appaction.Trial{
		Values: json.RawMessage(`{"plate": "1234 ABC", "caller_number": "+12025550123"}`),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status, string(result.Input))
	// Output: dry_run {"branch":"north","phone":"+12025550123","plate":"1234 ABC"}
}

// An action of the host's own needs no app or connection to ask first.
func ExampleService_AskFirst() {
	svc, err := appaction.New(memory.New(), appaction.Config{})
	if err != nil {
		log.Fatal(err)
	}
	cancelOrder, err := svc.AskFirst(agent.Action{
		Name:   "cancel_order",
		Class:  agent.Write,
		Schema: json.RawMessage(`{"type": "object", "properties": {"order": {"type": "integer"}}}`),
		Run: func(context.Context, json.RawMessage) (json.RawMessage, error) {
			return json.RawMessage(`"cancelled"`), nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, message := range []string{"request", "yes"} {
		ctx := appaction.WithCaller(context.Background(), appaction.Caller{Ref: agent.Ref{Conversation: "chat-1"}, Message: message})
		out, err := agent.Invoke(ctx, cancelOrder, json.RawMessage(`{"order": 17}`))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(out))
	}
	// Output:
	// {"status":"needs_confirmation","message":"Nothing has changed yet. Read the summary to the contact and ask if it is right. After a yes, call again with the same values.","read_back":"Cancel order. Order: 17"}
	// {"status":"done","data":"cancelled"}
}
