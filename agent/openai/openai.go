// Package openai provides models that speak OpenAI's chat completions API:
// OpenAI's own, Ollama, vLLM and Gemini's compatible endpoint.
package openai

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/provider"
)

const (
	name    = "openai"
	baseURL = "https://api.openai.com/v1"
)

// Provider returns the provider for definitions. Its models have opts, as in [New].
func Provider(opts ...option.RequestOption) agent.Provider {
	return agent.Provider{BaseURL: baseURL, New: func(cfg agent.ModelConfig) (agent.Model, error) { return New(cfg, opts...) }}
}

// New returns a model. Its base URL ends before "/chat/completions", as in
// "http://localhost:11434/v1". Nothing is read from the environment. The SDK's
// options apply to every request: option.WithJSONSet("temperature", 0), for one.
func New(cfg agent.ModelConfig, opts ...option.RequestOption) (agent.Model, error) {
	cfg, host, err := provider.Prepare(cfg, baseURL)
	if err != nil {
		return nil, err
	}
	all := []option.RequestOption{option.WithBaseURL(cfg.BaseURL), option.WithHTTPClient(cfg.Client)}
	if cfg.Key != "" {
		all = append(all, option.WithAPIKey(cfg.Key))
	}
	// Unlike a client, a service has no defaults from the environment.
	return &model{cfg, host, sdk.NewChatCompletionService(append(all, opts...)...)}, nil
}

type model struct {
	cfg  agent.ModelConfig
	host string
	chat sdk.ChatCompletionService
}

func (m *model) Name() agent.ModelName { return agent.ModelName{Provider: name, Model: m.cfg.Name} }

func (m *model) Generate(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
	params, err := m.params(req)
	if err != nil {
		return agent.ModelResponse{}, err
	}
	var raw *http.Response
	completion, err := m.chat.New(ctx, params, option.WithResponseInto(&raw))
	if err != nil {
		return agent.ModelResponse{}, provider.Failure(ctx, err, raw, m.cfg.Key)
	}
	if completion == nil || len(completion.Choices) == 0 {
		return agent.ModelResponse{}, &agent.ModelError{Kind: agent.ErrModelOutage, Err: errors.New("the answer has no choices")}
	}
	choice, u := completion.Choices[0], completion.Usage
	resp := agent.ModelResponse{
		Message:   m.answer(choice.Message),
		Truncated: choice.FinishReason == "length",
		Provider:  name,
		Model:     completion.Model,
		Usage: agent.Usage{
			Input:     u.PromptTokens,
			Output:    max(u.CompletionTokens, u.TotalTokens-u.PromptTokens), // Gemini counts reasoning only in the total
			Cached:    u.PromptTokensDetails.CachedTokens,
			Reasoning: max(u.CompletionTokensDetails.ReasoningTokens, u.TotalTokens-u.PromptTokens-u.CompletionTokens),
		},
	}
	empty := resp.Message.Text == "" && len(resp.Message.Calls) == 0
	switch reason := choice.FinishReason; {
	case reason == "content_filter":
		return resp, &agent.ModelError{Kind: agent.ErrModelRejected, Err: errors.New("a content filter stopped the answer")}
	case empty && reason != "stop" && reason != "length" && reason != "":
		// Such as a call that the server could not parse: it must not pass for silence.
		return resp, &agent.ModelError{Kind: agent.ErrModelOutage, Err: fmt.Errorf("the answer is empty and ended with %.80q", reason)}
	}
	return resp, nil
}
