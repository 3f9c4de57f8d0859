package fakeprovider

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
)

// OpenAI serves model as chat completions. Like Gemini's compatible endpoint it
// signs each call, wants the signature back, and ends with "stop" even when it calls.
func OpenAI(tb testing.TB, model agent.Model) *Server {
	tb.Helper()
	return serve(tb, "/v1", "/chat/completions", openAI{}, model)
}

type openAI struct{}

type chatRequest struct {
	Model     string
	MaxTokens int `json:"max_tokens"`
	Messages  []struct {
		Role    agent.Role
		Content *string
		CallID  string     `json:"tool_call_id"`
		Calls   []chatCall `json:"tool_calls"`
	}
	Tools []struct {
		Function struct {
			Name, Description string
			Parameters        json.RawMessage
		}
	}
}

type chatCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	Extra struct {
		Google struct {
			Signature string `json:"thought_signature"`
		} `json:"google"`
	} `json:"extra_content"`
}

const callSignature = "c2lnbmVkIGNhbGw+/w=="

func (openAI) authorized(h http.Header) bool { return h.Get("Authorization") == "Bearer "+Key }

func (openAI) parse(_ http.Header, body []byte) (req agent.ModelRequest, _ func(agent.ModelResponse) object, _ error) {
	var wire chatRequest
	if err := json.Unmarshal(body, &wire); err != nil {
		return req, nil, err
	}
	if wire.Model == "" || wire.Tools != nil && len(wire.Tools) == 0 {
		return req, nil, errors.New("model is missing, or tools is an empty list")
	}
	req.MaxTokens = wire.MaxTokens
	for _, t := range wire.Tools {
		req.Tools = append(req.Tools, agent.ToolSpec{Name: t.Function.Name, Description: t.Function.Description, Schema: t.Function.Parameters})
	}
	lastUser := 0
	for i, m := range wire.Messages {
		if m.Role == agent.RoleUser {
			lastUser = i
		}
	}
	for i, w := range wire.Messages {
		m := agent.ModelMessage{Role: w.Role, CallID: w.CallID}
		if w.Content != nil {
			m.Text = *w.Content
		} else if len(w.Calls) == 0 {
			return req, nil, fmt.Errorf("message %d has neither content nor calls", i)
		}
		for _, call := range w.Calls {
			switch signature := call.Extra.Google.Signature; {
			case call.Type != "function" || call.ID == "" || len(call.ID) > 40:
				return req, nil, fmt.Errorf("message %d: call %q has a bad id or type", i, call.ID)
			case signature != callSignature && (signature != "" || i > lastUser):
				return req, nil, fmt.Errorf("message %d: the thought signature is missing or changed", i)
			}
			m.Calls = append(m.Calls, agent.ToolCall{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
		}
		if w.Role == "system" && i == 0 {
			req.Instructions = m.Text
		} else {
			req.Messages = append(req.Messages, m)
		}
	}
	return req, completion, nil
}

func completion(resp agent.ModelResponse) object {
	message, reason := object{"role": "assistant", "content": nil}, "stop"
	if resp.Message.Text != "" {
		message["content"] = resp.Message.Text
	}
	var calls []chatCall
	for _, call := range resp.Message.Calls {
		c := chatCall{ID: call.ID, Type: "function"}
		c.Function.Name, c.Function.Arguments, c.Extra.Google.Signature = call.Name, call.Arguments, callSignature
		calls = append(calls, c)
		message["tool_calls"] = calls
	}
	if resp.Truncated {
		reason = "length"
	}
	u := resp.Usage
	return object{
		"id": "chatcmpl-fake", "object": "chat.completion", "model": "fake",
		"choices": []object{{"index": 0, "message": message, "finish_reason": reason}},
		"usage": object{
			"prompt_tokens": u.Input, "completion_tokens": u.Output, "total_tokens": u.Total(),
			"prompt_tokens_details":     object{"cached_tokens": u.Cached},
			"completion_tokens_details": object{"reasoning_tokens": u.Reasoning},
		},
	}
}
