package definition_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
)

func Example() {
	var orders action.MemoryDocuments
	orders.Put("", "orders", "A17", json.RawMessage(`{"state": "shipped"}`))
	model := scripted.Model{scripted.On("order", scripted.Call("order_state", `{"id": "A17"}`), scripted.Say("It has {result}."))}

	builder, err := definition.NewBuilder(definition.Config{
		Providers: map[string]agent.Provider{"scripted": model.Provider()},
		Documents: &orders,
	})
	if err != nil {
		log.Fatal(err)
	}
	program, err := builder.Load([]byte(`
model: {provider: scripted}
instructions: You answer questions about orders.
tools:
  - name: order_state
    parameters: {type: object, properties: {id: {type: string}}, required: [id]}
    steps:
      - action: actions/documents/get
        input: {itemType: orders, itemId: {expr: args.id}}
    output:
      main: {expr: "maps.get(workflow.step(0), 'data.state', 'not been found')"}
`))
	if err != nil {
		log.Fatal(err)
	}

	var chat agenttest.Conversation
	err = chat.Say(context.Background(), program, "Where is my order?")
	fmt.Println(chat.Sender.Texts(), err)

	// The same tool, with no model and no conversation.
	tool, _ := program.Tool("order_state")
	result, err := tool.Run(context.Background(), action.Scope{}, json.RawMessage(`{"id": "B2"}`))
	fmt.Println(string(result.Output), err)
	// Output:
	// [It has shipped.] <nil>
	// "not been found" <nil>
}

func ExampleBuilder_Load_problems() {
	builder, err := definition.NewBuilder(definition.Config{Providers: map[string]agent.Provider{"scripted": scripted.Model{}.Provider()}})
	if err != nil {
		log.Fatal(err)
	}
	_, err = builder.Load([]byte(`model: {provider: scripted}
tools:
  - name: greet
    output:
      main: {expr: "'Hello, ' + contakt.name"}
`))
	problems, _ := errors.AsType[definition.Problems](err)
	for _, p := range problems {
		fmt.Println(p.Line, p.Path, p.Message)
	}
	// Output: 5 tools[0].output.main.expr 1:13: undeclared reference to 'contakt'
}
