package corpus

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
)

// Airline is tau-bench's airline domain with its recorded GPT-4o conversations.
type Airline struct {
	Policy        string
	Tools         []agent.Action // with a class, but no Run
	Conversations []Conversation
}

// A Conversation is one recording.
type Conversation struct {
	Name   string // unique
	Reward float64
	Turns  []Turn
}

// A Turn is what the user said and what the model did about it. The last one
// of a recording may have no steps, or end on a call.
type Turn struct {
	User  string
	Steps []Step
}

// A Step is one answer of the model, with the result of each of its calls.
type Step struct {
	Text    string
	Calls   []agent.ToolCall
	Results []string // text: often JSON, sometimes empty
}

type function struct {
	Name, Description, Arguments string
	Parameters                   json.RawMessage
}

type recording struct {
	Task   int `json:"task_id"`
	Trial  int
	Reward float64
	Traj   []struct {
		Role    agent.Role
		Content string
		Calls   []struct {
			ID       string
			Function function
		} `json:"tool_calls"`
	}
}

// TauBench loads the airline domain.
func TauBench(tb testing.TB) Airline {
	tb.Helper()
	a := Airline{Policy: string(Read(tb, "tau-bench/airline-policy.md"))}
	var tools []struct{ Function function }
	if err := json.Unmarshal(Read(tb, "tau-bench/airline-tools.json"), &tools); err != nil {
		tb.Fatal(err)
	}
	for _, tool := range tools {
		f, class := tool.Function, agent.Write
		switch verb, _, _ := strings.Cut(f.Name, "_"); verb {
		case "get", "list", "search", "calculate", "think":
			class = agent.Read
		}
		a.Tools = append(a.Tools, agent.Action{Name: f.Name, Description: f.Description, Schema: f.Parameters, Class: class})
	}
	for _, r := range Lines[recording](tb, "tau-bench/gpt-4o-airline.jsonl") {
		a.Conversations = append(a.Conversations, r.conversation())
	}
	return a
}

func (r recording) conversation() Conversation {
	c := Conversation{Name: fmt.Sprintf("task-%d-trial-%d", r.Task, r.Trial), Reward: r.Reward}
	for _, m := range r.Traj {
		if m.Role == agent.RoleUser {
			c.Turns = append(c.Turns, Turn{User: m.Content})
			continue
		}
		turn := &c.Turns[len(c.Turns)-1]
		if m.Role == agent.RoleTool {
			step := &turn.Steps[len(turn.Steps)-1]
			step.Results = append(step.Results, m.Content)
			continue
		}
		step := Step{Text: m.Content}
		for _, call := range m.Calls {
			step.Calls = append(step.Calls, agent.ToolCall{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
		}
		turn.Steps = append(turn.Steps, step)
	}
	return c
}
