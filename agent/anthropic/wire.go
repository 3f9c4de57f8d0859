package anthropic

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/provider"
)

// A slot is one block of an answer that has thinking, which must return
// unchanged and in its place among the text and the calls.
type slot struct {
	Thinking json.RawMessage `json:"thinking,omitempty"` // the whole block
	Text     int             `json:"text,omitzero"`      // so many bytes of the message's text
	Call     bool            `json:"call,omitzero"`      // the message's next call
}

func answer(content []sdk.ContentBlockUnion) agent.ModelMessage {
	m := agent.ModelMessage{Role: agent.RoleAssistant}
	var slots []slot
	var thought bool
	for _, block := range content {
		switch block.Type {
		case "text":
			m.Text += block.Text
			slots = append(slots, slot{Text: len(block.Text)})
		case "tool_use":
			m.Calls = append(m.Calls, agent.ToolCall{ID: block.ID, Name: block.Name, Arguments: string(block.Input)})
			slots = append(slots, slot{Call: true})
		case "thinking", "redacted_thinking":
			slots, thought = append(slots, slot{Thinking: json.RawMessage(block.RawJSON())}), true
		}
	}
	if thought {
		raw, _ := json.Marshal(slots) // its parts were parsed as JSON
		m.Opaque = map[string]json.RawMessage{name: raw}
	}
	return m
}

func (m *model) params(req agent.ModelRequest) (sdk.MessageNewParams, error) {
	p := sdk.MessageNewParams{Model: m.cfg.Name, MaxTokens: int64(cmp.Or(req.MaxTokens, defaultMaxTokens))}
	if !blank(req.Instructions) {
		// The tools and the instructions are the same in every conversation.
		p.System = append(p.System, sdk.TextBlockParam{Text: req.Instructions, CacheControl: sdk.NewCacheControlEphemeralParam()})
	}
	if !blank(req.Situation) {
		p.System = append(p.System, sdk.TextBlockParam{Text: req.Situation})
	}
	for _, tool := range req.Tools {
		parameters, err := provider.Parameters(tool)
		if err != nil {
			return p, err
		}
		t := &sdk.ToolParam{Name: tool.Name, InputSchema: param.Override[sdk.ToolInputSchemaParam](parameters)}
		if tool.Description != "" {
			t.Description = sdk.String(tool.Description)
		}
		p.Tools = append(p.Tools, sdk.ToolUnionParam{OfTool: t})
	}
	if len(p.Tools) == 0 {
		retire(&p, req.Messages)
	}
	// Neighbours of one side share a message, as the results of parallel calls must.
	var content []sdk.ContentBlockParamUnion
	for i, message := range req.Messages {
		content = append(content, blocks(message)...)
		own := message.Role == agent.RoleAssistant
		switch {
		case len(content) == 0 || i+1 < len(req.Messages) && own == (req.Messages[i+1].Role == agent.RoleAssistant):
		case own:
			p.Messages, content = append(p.Messages, sdk.NewAssistantMessage(content...)), nil
		default:
			p.Messages, content = append(p.Messages, sdk.NewUserMessage(content...)), nil
		}
	}
	return p, nil
}

// retire declares a tool that may not be called if the history has calls, as it
// does after an agent has lost its last tool. The API wants tools with those.
func retire(p *sdk.MessageNewParams, messages []agent.ModelMessage) {
	if i := slices.IndexFunc(messages, func(m agent.ModelMessage) bool { return len(m.Calls) > 0 }); i >= 0 {
		p.Tools = []sdk.ToolUnionParam{{OfTool: &sdk.ToolParam{Name: messages[i].Calls[0].Name, InputSchema: sdk.ToolInputSchemaParam{Properties: struct{}{}}}}}
		p.ToolChoice.OfNone = &sdk.ToolChoiceNoneParam{}
	}
}

func blocks(m agent.ModelMessage) (content []sdk.ContentBlockParamUnion) {
	if m.Role == agent.RoleTool {
		result := &sdk.ToolResultBlockParam{ToolUseID: m.CallID, IsError: sdk.Bool(m.Failed)}
		if !blank(m.Text) {
			result.Content = []sdk.ToolResultBlockParamContentUnion{{OfText: &sdk.TextBlockParam{Text: m.Text}}}
		}
		return []sdk.ContentBlockParamUnion{{OfToolResult: result}}
	}
	text, calls := m.Text, m.Calls
	for _, s := range layout(m) {
		switch {
		case s.Thinking != nil:
			content = append(content, param.Override[sdk.ContentBlockParamUnion](s.Thinking))
		case s.Call:
			input := json.RawMessage(cmp.Or(calls[0].Arguments, "{}"))
			content, calls = append(content, sdk.NewToolUseBlock(calls[0].ID, input, calls[0].Name)), calls[1:]
		default:
			if !blank(text[:s.Text]) {
				content = append(content, sdk.NewTextBlock(text[:s.Text]))
			}
			text = text[s.Text:]
		}
	}
	return content
}

// layout returns the slots that m came with, if its text and calls still fill
// them. Otherwise its thinking comes first, then its text, then its calls.
func layout(m agent.ModelMessage) []slot {
	var slots, plain []slot
	if raw := m.Opaque[name]; raw != nil && json.Unmarshal(raw, &slots) != nil {
		slots = nil
	}
	text, calls := len(m.Text), len(m.Calls)
	fits := true
	for _, s := range slots {
		switch {
		case s.Thinking != nil:
			plain = append(plain, s)
		case s.Call:
			calls--
		default:
			fits = fits && 0 <= s.Text && s.Text <= text
			text -= s.Text
		}
	}
	if fits && text == 0 && calls == 0 {
		return slots
	}
	plain = append(plain, slot{Text: len(m.Text)})
	for range m.Calls {
		plain = append(plain, slot{Call: true})
	}
	return plain
}

// blank reports whether the API would refuse text as a block.
func blank(text string) bool { return strings.TrimSpace(text) == "" }
