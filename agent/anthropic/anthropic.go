// Package anthropic provides models that speak Anthropic's Messages API.
package anthropic

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/provider"
)

const (
	name    = "anthropic"
	baseURL = "https://api.anthropic.com"

	defaultMaxTokens = 8192 // the API has no default
)

// Provider returns the provider for definitions. Its models have opts, as in [New].
func Provider(opts ...option.RequestOption) agent.Provider {
	binding := &sync.Map{} // shared, because a definition makes its model anew for each request
	return agent.Provider{BaseURL: baseURL, New: func(cfg agent.ModelConfig) (agent.Model, error) { return newModel(cfg, opts, binding) }}
}

// New returns a model. Its base URL ends before "/v1/messages", or before
// "/messages". Nothing is read from the environment. The SDK's options apply to
// every request: option.WithJSONSet("thinking.type", "adaptive"), for one.
func New(cfg agent.ModelConfig, opts ...option.RequestOption) (agent.Model, error) {
	return Provider(opts...).New(cfg)
}

func newModel(cfg agent.ModelConfig, opts []option.RequestOption, binding *sync.Map) (agent.Model, error) {
	cfg, _, err := provider.Prepare(cfg, baseURL)
	if err != nil {
		return nil, err
	}
	all := []option.RequestOption{
		option.WithBaseURL(strings.TrimSuffix(strings.TrimSuffix(cfg.BaseURL, "/"), "/v1")),
		option.WithHTTPClient(cfg.Client),
		option.WithRequestTimeout(10 * time.Minute), // without one the SDK refuses a large token limit
	}
	if cfg.Key != "" {
		all = append(all, option.WithAPIKey(cfg.Key))
	}
	// Unlike a client, a service has no defaults from the environment.
	return &model{cfg, sdk.NewMessageService(append(all, opts...)...), binding}, nil
}

type model struct {
	cfg      agent.ModelConfig
	messages sdk.MessageService

	// binding holds the models that have refused thinking whose context changed.
	binding *sync.Map
}

// dropStale has the API leave out thinking that it has bound to what came
// before it, once that has changed: as it does when history is trimmed or the
// time moves on. Models that do not bind their thinking may not know these fields.
var dropStale = []option.RequestOption{
	option.WithHeaderAdd("anthropic-beta", sdk.AnthropicBetaThinkingBindingControls2026_08_01),
	option.WithJSONSet("thinking.type", "adaptive"),
	option.WithJSONSet("thinking.block_binding.prefix_mismatch_behavior", "drop_block"),
}

func (m *model) Name() agent.ModelName { return agent.ModelName{Provider: name, Model: m.cfg.Name} }

func (m *model) Generate(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
	params, err := m.params(req)
	if err != nil {
		return agent.ModelResponse{}, err
	}
	id := [2]string{m.cfg.BaseURL, m.cfg.Name}
	_, binds := m.binding.Load(id)
	message, err := m.send(ctx, params, binds)
	if !binds && errors.Is(err, agent.ErrModelRejected) && strings.Contains(err.Error(), "bound to a different conversation") {
		m.binding.Store(id, true)
		message, err = m.send(ctx, params, true)
	}
	if err != nil {
		return agent.ModelResponse{}, err
	}
	u, stop := message.Usage, message.StopReason
	resp := agent.ModelResponse{
		Message:   answer(message.Content),
		Truncated: stop == sdk.StopReasonMaxTokens || stop == sdk.StopReasonModelContextWindowExceeded,
		Provider:  name,
		Model:     message.Model,
		Usage: agent.Usage{
			Input:     u.InputTokens + u.CacheCreationInputTokens + u.CacheReadInputTokens,
			Output:    u.OutputTokens,
			Cached:    u.CacheReadInputTokens,
			Reasoning: u.OutputTokensDetails.ThinkingTokens,
		},
	}
	if stop == sdk.StopReasonRefusal {
		return resp, &agent.ModelError{Kind: agent.ErrModelRejected, Err: errors.New("the model refused to answer")}
	}
	return resp, nil
}

func (m *model) send(ctx context.Context, params sdk.MessageNewParams, binds bool) (*sdk.Message, error) {
	var raw *http.Response
	opts := []option.RequestOption{option.WithResponseInto(&raw)}
	if binds {
		opts = append(opts, dropStale...)
	}
	message, err := m.messages.New(ctx, params, opts...)
	if err == nil && (message == nil || !message.JSON.Content.Valid()) {
		err = errors.New("the answer is not a message")
	}
	if err != nil {
		return nil, provider.Failure(ctx, err, raw, m.cfg.Key)
	}
	return message, nil
}
