package scripted_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/scripted"
)

func TestEachRequestFindsItsOwnPlaceInTheScript(t *testing.T) {
	model := scripted.Model{scripted.On("FIND", scripted.Call("find", `{"q":"{input}"}`), scripted.Say("Got {result}"))}
	call := agent.ModelMessage{Role: agent.RoleAssistant, Calls: []agent.ToolCall{{ID: "call_0_0", Name: "find", Arguments: `{"q":"Find\n\"it\""}`}}}
	reply := agent.ModelMessage{Role: agent.RoleAssistant, Text: "Got {input}"}
	transcript := []agent.ModelMessage{
		{Role: agent.RoleUser, Text: "hello"},
		{Role: agent.RoleAssistant, Text: "Hello."},
		{Role: agent.RoleUser, Text: "Find"},
		{Role: agent.RoleUser, Text: `"it"`},
		call,
		{Role: agent.RoleTool, Text: "{input}"},
		reply,
	}
	for n, want := range map[int]agent.ModelMessage{4: call, 6: reply, 7: {Role: agent.RoleAssistant}} {
		got, err := model.Generate(t.Context(), agent.ModelRequest{Messages: transcript[:n]})
		if diff := cmp.Diff(want, got.Message); diff != "" || err != nil || got.Model != scripted.Name || got.Usage.Total() == 0 {
			t.Errorf("after %d messages: %+v, %v\n%s", n, got, err, diff)
		}
	}
	if _, err := model.Generate(t.Context(), agent.ModelRequest{Messages: transcript[:1]}); !errors.Is(err, agent.ErrModelRejected) {
		t.Errorf("without a matching rule: %v", err)
	}
}
