package fakeprovider

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
)

// Thought is the reasoning in front of every answer of an [Anthropic] server.
const Thought = "Private <reasoning> & \"quotes\", é\n"

// Anthropic serves model as the Messages API. Every answer begins with signed
// thinking, which is bound to the system prompt as with the newest models.
func Anthropic(tb testing.TB, model agent.Model) *Server {
	tb.Helper()
	return serve(tb, "", "/v1/messages", anthropic{}, model)
}

type anthropic struct{}

type messagesRequest struct {
	Model     string
	MaxTokens int `json:"max_tokens"`
	System    []block
	Messages  []struct {
		Role    agent.Role
		Content []block
	}
	Tools []struct {
		Name, Description string
		Schema            json.RawMessage `json:"input_schema"`
	}
	ToolChoice struct{ Type string } `json:"tool_choice"`
	Thinking   struct {
		Binding struct {
			OnMismatch string `json:"prefix_mismatch_behavior"`
		} `json:"block_binding"`
	}
}

type block struct {
	Type, Text, ID, Name, Thinking, Signature string

	Input   json.RawMessage
	CallID  string `json:"tool_use_id"`
	Failed  bool   `json:"is_error"`
	Content []block
}

var (
	useID    = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)
	errStale = errors.New("the block is bound to a different conversation")
)

func (anthropic) authorized(h http.Header) bool {
	return h.Get("X-Api-Key") == Key || h.Get("Authorization") == "Bearer "+Key
}

func (anthropic) parse(h http.Header, body []byte) (req agent.ModelRequest, _ func(agent.ModelResponse) object, err error) {
	var wire messagesRequest
	if err := json.Unmarshal(body, &wire); err != nil {
		return req, nil, err
	}
	if wire.Model == "" || wire.MaxTokens < 1 || h.Get("Anthropic-Version") == "" {
		return req, nil, errors.New("model, max_tokens and the version header are required")
	}
	req.MaxTokens = wire.MaxTokens
	for _, t := range wire.Tools {
		req.Tools = append(req.Tools, agent.ToolSpec{Name: t.Name, Description: t.Description, Schema: t.Schema})
	}
	if req.Instructions, err = text(wire.System); err != nil {
		return req, nil, err
	}
	r := reader{
		prefix:  sign(req.Instructions),
		lenient: wire.Thinking.Binding.OnMismatch == "drop_block" && strings.Contains(h.Get("Anthropic-Beta"), "thinking-binding-controls"),
		ids:     map[string]bool{},
	}
	for i, m := range wire.Messages {
		switch {
		case len(m.Content) == 0:
			err = errors.New("the content is empty")
		case i > 0 && wire.Messages[i-1].Role == m.Role:
			err = errors.New("the roles do not alternate")
		case m.Role == agent.RoleAssistant:
			continued := i == len(wire.Messages)-2 && len(wire.Messages[i+1].Content) > 0 &&
				wire.Messages[i+1].Content[len(wire.Messages[i+1].Content)-1].Type == "tool_result"
			err = r.assistant(m.Content, continued)
		default:
			err = r.user(m.Content)
		}
		if err != nil {
			return req, nil, fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	if len(r.ids) > 0 && len(req.Tools) == 0 {
		return req, nil, errors.New("a request with tool_use blocks must define tools")
	}
	if wire.ToolChoice.Type == "none" {
		req.Tools = nil
	}
	req.Messages = r.messages
	return req, r.message, nil
}

// A reader checks and collects the messages of one request.
type reader struct {
	prefix   string
	lenient  bool
	ids      map[string]bool
	messages []agent.ModelMessage
}

func (r *reader) assistant(content []block, continued bool) error {
	if continued && content[0].Type != "thinking" {
		return errors.New("an answer whose calls are being continued must begin with its thinking")
	}
	m := agent.ModelMessage{Role: agent.RoleAssistant}
	for _, b := range content {
		switch b.Type {
		case "thinking":
			signature, prefix, _ := strings.Cut(b.Signature, ".")
			if signature != sign(b.Thinking) {
				return errors.New("thinking blocks cannot be modified")
			}
			if prefix != r.prefix && !r.lenient {
				return errStale
			}
		case "tool_use":
			if !useID.MatchString(b.ID) || r.ids[b.ID] {
				return fmt.Errorf("tool_use id %q is invalid or repeated", b.ID)
			}
			r.ids[b.ID] = true
			m.Calls = append(m.Calls, agent.ToolCall{ID: b.ID, Name: b.Name, Arguments: string(b.Input)})
		default:
			said, err := text([]block{b})
			if err != nil {
				return err
			}
			m.Text += said
		}
	}
	r.messages = append(r.messages, m)
	return nil
}

func (r *reader) user(content []block) (err error) {
	for _, b := range content {
		m, inner := agent.ModelMessage{Role: agent.RoleUser}, []block{b}
		if b.Type == "tool_result" {
			m, inner = agent.ModelMessage{Role: agent.RoleTool, CallID: b.CallID, Failed: b.Failed}, b.Content
		}
		if m.Text, err = text(inner); err != nil {
			return err
		}
		r.messages = append(r.messages, m)
	}
	return nil
}

func text(blocks []block) (string, error) {
	var texts []string
	for _, b := range blocks {
		if b.Type != "text" || strings.TrimSpace(b.Text) == "" {
			return "", fmt.Errorf("a %q block where text that is not blank is wanted", b.Type)
		}
		texts = append(texts, b.Text)
	}
	return strings.Join(texts, "\n\n"), nil
}

func (r *reader) message(resp agent.ModelResponse) object {
	content, reason := []object{{"type": "thinking", "thinking": Thought, "signature": sign(Thought) + "." + r.prefix}}, "end_turn"
	if resp.Message.Text != "" {
		content = append(content, object{"type": "text", "text": resp.Message.Text})
	}
	for _, call := range resp.Message.Calls {
		input := json.RawMessage(cmp.Or(call.Arguments, "{}"))
		content, reason = append(content, object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": input}), "tool_use"
	}
	if resp.Truncated {
		reason = "max_tokens"
	}
	u := resp.Usage
	return object{
		"id": "msg_fake", "type": "message", "role": "assistant", "model": "fake", "content": content, "stop_reason": reason,
		"usage": object{
			"input_tokens": u.Input - u.Cached, "cache_read_input_tokens": u.Cached, "output_tokens": u.Output,
			"output_tokens_details": object{"thinking_tokens": u.Reasoning},
		},
	}
}
