// Package scripted is a stand-in for a language model, for tests and demos. It
// understands nothing: it follows a script.
package scripted

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
)

// Name is the provider and the model that scripted responses report.
const Name = "scripted"

// A Model answers by the first rule that matches. It finds its place in the
// script from each request alone, so any number of conversations can share it.
type Model []Rule

// A Rule scripts a turn.
type Rule struct {
	// When is looked for, in any case, in the user messages that the model has
	// not answered yet. Empty matches all.
	When string `json:"when,omitempty"`

	// Steps are the model's successive answers. After the last it says nothing.
	Steps []Step `json:"steps"`
}

// A Step is one answer. In its text, {input} stands for what the rule matched
// against and {result} for the latest tool result. In a call's arguments they
// do too, escaped for use inside a JSON string.
type Step struct {
	Text  string           `json:"text,omitempty"`
	Calls []agent.ToolCall `json:"calls,omitempty"` // ids may be left out
	Err   error            `json:"-"`               // returned instead
}

// On returns the rule that answers with steps when the input contains text.
func On(text string, steps ...Step) Rule { return Rule{text, steps} }

// Say returns a step that replies.
func Say(text string) Step { return Step{Text: text} }

// Call returns a step that calls a tool with JSON arguments.
func Call(tool, arguments string) Step { return Step{}.And(tool, arguments) }

// And returns s with one more call, to run in parallel.
func (s Step) And(tool, arguments string) Step {
	s.Calls = append(slices.Clip(s.Calls), agent.ToolCall{Name: tool, Arguments: arguments})
	return s
}

// Provider returns a provider that gives definitions m, whatever model they name.
func (m Model) Provider() agent.Provider {
	return agent.Provider{New: func(agent.ModelConfig) (agent.Model, error) { return m, nil }}
}

// Generate implements [agent.Model]. It fails if no rule matches. Its usage is
// made up: a token for every four bytes.
func (m Model) Generate(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
	if ctx.Err() != nil {
		return agent.ModelResponse{}, context.Cause(ctx)
	}
	input, result, n := place(req.Messages)
	lower := strings.ToLower(input)
	i := slices.IndexFunc(m, func(r Rule) bool { return strings.Contains(lower, strings.ToLower(r.When)) })
	if i < 0 {
		return agent.ModelResponse{}, fmt.Errorf("%w: no rule of the scripted model matches the input", agent.ErrModelRejected)
	}
	var step Step
	if n < len(m[i].Steps) {
		step = m[i].Steps[n]
	}
	if step.Err != nil {
		return agent.ModelResponse{}, step.Err
	}
	answer := agent.ModelMessage{Role: agent.RoleAssistant, Text: fill(step.Text, input, result)}
	for k, call := range step.Calls {
		call.ID = cmp.Or(call.ID, fmt.Sprintf("call_%d_%d", n, k))
		call.Arguments = fill(call.Arguments, escape(input), escape(result))
		answer.Calls = append(answer.Calls, call)
	}
	usage := agent.Usage{Input: int64(len(req.Instructions)/4) + tokens(req.Messages...), Output: tokens(answer)}
	return agent.ModelResponse{Message: answer, Usage: usage, Provider: Name, Model: Name}, nil
}

// place returns the last run of user messages, the latest tool result after
// it, and how many answers followed it.
func place(messages []agent.ModelMessage) (input, result string, answers int) {
	var texts []string
	for _, m := range slices.Backward(messages) {
		switch {
		case m.Role == agent.RoleUser:
			texts = append(texts, m.Text)
			continue
		case m.Role == agent.RoleAssistant && texts == nil:
			answers++
		case answers == 0 && result == "" && texts == nil:
			result = m.Text
		}
		if texts != nil {
			break
		}
	}
	slices.Reverse(texts)
	return strings.Join(texts, "\n"), result, answers
}

func fill(template, input, result string) string {
	if !strings.Contains(template, "{input}") && !strings.Contains(template, "{result}") {
		return template
	}
	return strings.NewReplacer("{input}", input, "{result}", result).Replace(template)
}

func escape(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted[1 : len(quoted)-1])
}

func tokens(messages ...agent.ModelMessage) (n int64) {
	for _, m := range messages {
		size := len(m.Text)
		for _, call := range m.Calls {
			size += len(call.Name) + len(call.Arguments)
		}
		n += int64(size/4 + 1)
	}
	return n
}
