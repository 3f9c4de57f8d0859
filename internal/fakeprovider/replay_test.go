package fakeprovider_test

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/corpus"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/store/memory"
)

// Each recording goes through debounce, the loop, a provider and a socket. At
// every request the server must have been sent the whole recording so far.
func TestRecordedConversationsReplay(t *testing.T) {
	airline := corpus.TauBench(t)
	if len(airline.Conversations) != 100 {
		t.Fatalf("the corpus has %d conversations", len(airline.Conversations))
	}
	if racing() {
		airline.Conversations = airline.Conversations[:4]
	}
	eachDialect(t, func(t *testing.T, d dialect) {
		for _, c := range airline.Conversations {
			t.Run(c.Name, func(t *testing.T) { replay(t, d, airline, c) })
		}
	})
}

// A tape plays the model's and the tools' part of a recording.
type tape struct {
	t       *testing.T
	steps   []corpus.Step // that the model has yet to give in this turn
	given   corpus.Step
	context []string // what the model must see, but for the text beside calls
	calls   []string
}

func describe(call agent.ToolCall) string {
	return call.Name + string(expect.Must(canon.JSON([]byte(call.Arguments))))
}

func lines(messages ...agent.ModelMessage) (lines []string) {
	for _, m := range messages {
		for _, call := range m.Calls {
			lines = append(lines, describe(call))
		}
		if len(m.Calls) == 0 {
			lines = append(lines, string(m.Role)+": "+m.Text)
		}
	}
	return lines
}

func (p *tape) Generate(_ context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
	if got := lines(req.Messages...); !slices.Equal(p.context, got) {
		p.t.Errorf("the request differs from the recording:\n%s", cmp.Diff(p.context, got))
	}
	if len(p.steps) == 0 {
		return agent.ModelResponse{}, nil // the recording ends here
	}
	p.given, p.steps = p.steps[0], p.steps[1:]
	answer := agent.ModelMessage{Role: agent.RoleAssistant, Text: p.given.Text, Calls: p.given.Calls}
	p.context = append(p.context, lines(answer)...)
	for _, result := range p.given.Results {
		p.context = append(p.context, "tool: "+result)
	}
	return agent.ModelResponse{Message: answer}, nil
}

func (p *tape) run(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
	p.calls = append(p.calls, describe(agent.ToolCall{Name: agent.CallFrom(ctx).Action.Name, Arguments: string(input)}))
	return json.Marshal(p.given.Results[0]) // no recorded answer has two calls
}

func replay(t *testing.T, d dialect, airline corpus.Airline, c corpus.Conversation) {
	t.Helper()
	p, tools := &tape{t: t}, slices.Clone(airline.Tools)
	for i := range tools {
		tools[i].Run = p.run
	}
	server := d.serve(t, p)
	bot := expect.Must(loop.New(loop.Config{Model: expect.Must(d.New(server.Config)), Instructions: airline.Policy, Tools: tools}))
	now, sender := clock.NewManual(time.Date(2024, 5, 15, 15, 0, 0, 0, time.UTC)), &agenttest.Sender{}
	chats := expect.Must(debounce.New(memory.New(memory.Options{Clock: now}), debounce.Config{Agent: bot, Sender: sender}))

	var calls, replies []string
	for i, turn := range c.Turns {
		for _, step := range turn.Steps {
			if len(step.Calls) == 0 {
				replies = append(replies, step.Text)
			}
			calls = append(calls, lines(agent.ModelMessage{Calls: step.Calls})[:len(step.Calls)]...)
		}
		p.steps, p.context = turn.Steps, append(p.context, "user: "+turn.User)
		m := agent.Message{Conversation: c.Name, ID: fmt.Sprint(i), Text: turn.User}
		check(t, chats.Receive(t.Context(), m))
		check(t, now.Play(t.Context(), time.Minute, chats.RunDue))
		if fate := expect.Must(chats.Fate(t.Context(), m.Ref(), m.ID)); fate.State != debounce.Answered {
			t.Fatalf("turn %d: %+v", i, fate)
		}
	}
	if diff := cmp.Diff(calls, p.calls) + cmp.Diff(replies, sender.Texts()) + cmp.Diff([]string(nil), server.Refusals()); diff != "" {
		t.Error(diff)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// racing reports whether the race detector is on. It makes the long tests ten
// times slower and learns as much from a sample.
func racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
