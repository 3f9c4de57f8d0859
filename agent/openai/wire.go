package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/respjson"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/provider"
)

// opaque holds the fields outside OpenAI's API that a compatible server wants
// back, such as Gemini's thought signatures. Another server might refuse them.
type opaque struct {
	Host    string   `json:"host"`
	Message extras   `json:"message,omitempty"`
	Calls   []extras `json:"calls,omitempty"`
}

type extras map[string]json.RawMessage

func extrasOf(fields map[string]respjson.Field) (kept extras) {
	for _, key := range []string{"extra_content", "reasoning", "reasoning_content", "reasoning_details"} {
		if raw := fields[key].Raw(); raw != "" && raw != "null" {
			if kept == nil {
				kept = extras{}
			}
			kept[key] = json.RawMessage(raw)
		}
	}
	return kept
}

// fields converts raw fields to the SDK's type for them.
func fields(raw map[string]json.RawMessage) map[string]any {
	converted := make(map[string]any, len(raw))
	for key, value := range raw {
		converted[key] = value
	}
	return converted
}

func (m *model) answer(from sdk.ChatCompletionMessage) agent.ModelMessage {
	answer := agent.ModelMessage{Role: agent.RoleAssistant, Text: cmp.Or(spoken(from), from.Refusal)}
	o := opaque{Host: m.host, Message: extrasOf(from.JSON.ExtraFields)}
	keep := o.Message != nil
	for _, call := range from.ToolCalls {
		answer.Calls = append(answer.Calls, agent.ToolCall{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
		kept := extrasOf(call.AsFunction().JSON.ExtraFields)
		o.Calls, keep = append(o.Calls, kept), keep || kept != nil
	}
	if keep {
		raw, _ := json.Marshal(o) // its parts were parsed as JSON
		answer.Opaque = map[string]json.RawMessage{name: raw}
	}
	return answer
}

func (m *model) params(req agent.ModelRequest) (sdk.ChatCompletionNewParams, error) {
	p := sdk.ChatCompletionNewParams{Model: m.cfg.Name}
	switch {
	case req.MaxTokens == 0:
	case strings.HasSuffix(m.host, ".openai.com") || strings.HasSuffix(m.host, ".azure.com"):
		p.MaxCompletionTokens = sdk.Int(int64(req.MaxTokens))
	default: // compatible servers know the older name, which OpenAI's reasoning models refuse
		p.MaxTokens = sdk.Int(int64(req.MaxTokens))
	}
	for _, tool := range req.Tools {
		parameters, err := provider.Parameters(tool)
		if err != nil {
			return p, err
		}
		f := sdk.FunctionDefinitionParam{Name: tool.Name, Parameters: fields(parameters)}
		if tool.Description != "" {
			f.Description = sdk.String(tool.Description)
		}
		p.Tools = append(p.Tools, sdk.ChatCompletionFunctionTool(f))
	}
	if system := paragraphs(req.Instructions, req.Situation); system != "" {
		p.Messages = append(p.Messages, sdk.SystemMessage(system))
	}
	for _, message := range alternate(req.Messages) {
		switch message.Role {
		case agent.RoleAssistant:
			p.Messages = append(p.Messages, m.assistant(message))
		case agent.RoleTool:
			p.Messages = append(p.Messages, sdk.ToolMessage(message.Text, message.CallID))
		default:
			p.Messages = append(p.Messages, sdk.UserMessage(message.Text))
		}
	}
	return p, nil
}

func (m *model) assistant(message agent.ModelMessage) sdk.ChatCompletionMessageParamUnion {
	var o opaque
	if raw := message.Opaque[name]; raw != nil && (json.Unmarshal(raw, &o) != nil || o.Host != m.host) {
		o = opaque{}
	}
	var p sdk.ChatCompletionAssistantMessageParam
	if message.Text != "" || len(message.Calls) == 0 {
		p.Content.OfString = sdk.String(message.Text)
	}
	if o.Message != nil {
		p.SetExtraFields(fields(o.Message))
	}
	for i, call := range message.Calls {
		f := &sdk.ChatCompletionMessageFunctionToolCallParam{ID: call.ID}
		f.Function.Name, f.Function.Arguments = call.Name, cmp.Or(call.Arguments, "{}")
		if i < len(o.Calls) && o.Calls[i] != nil {
			f.SetExtraFields(fields(o.Calls[i]))
		}
		p.ToolCalls = append(p.ToolCalls, sdk.ChatCompletionMessageToolCallUnionParam{OfFunction: f})
	}
	return sdk.ChatCompletionMessageParamUnion{OfAssistant: &p}
}

// alternate joins neighbours of one role, which many open models' templates refuse.
func alternate(messages []agent.ModelMessage) []agent.ModelMessage {
	joined := make([]agent.ModelMessage, 0, len(messages))
	for _, m := range messages {
		if n := len(joined) - 1; n >= 0 && m.Role != agent.RoleTool && joined[n].Role == m.Role && len(joined[n].Calls) == 0 {
			m.Text = paragraphs(joined[n].Text, m.Text)
			joined = joined[:n]
		}
		joined = append(joined, m)
	}
	return joined
}

func paragraphs(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "\n\n" + b
}
