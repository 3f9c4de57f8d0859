package agent

import (
	"context"
	"encoding/json"

	"github.com/turnkeep/turnkeep/internal/contain"
)

// A Model is a language model. It keeps nothing between requests, and is safe
// for concurrent use. Call it with [Generate], so that interceptors see it.
type Model interface {
	// Generate returns the next message. It does not change req. A failure
	// that the provider caused is a [*ModelError].
	Generate(ctx context.Context, req ModelRequest) (ModelResponse, error)
}

// ModelFunc adapts a function to [Model].
type ModelFunc func(ctx context.Context, req ModelRequest) (ModelResponse, error)

// Generate calls f.
func (f ModelFunc) Generate(ctx context.Context, req ModelRequest) (ModelResponse, error) {
	return f(ctx, req)
}

// A ModelRequest is everything that a model gets to see.
type ModelRequest struct {
	Instructions string `json:"instructions,omitempty"`

	// Situation is what differs from turn to turn, such as the time. It
	// follows the instructions, so that a provider can cache those.
	Situation string `json:"situation,omitempty"`

	Messages []ModelMessage `json:"messages"`
	Tools    []ToolSpec     `json:"tools,omitempty"`

	// MaxTokens bounds the answer. Zero leaves that to the provider.
	MaxTokens int `json:"maxTokens,omitzero"`

	// To is for interceptors: [Generate] sets it if the model is a [NamedModel].
	To ModelName `json:"-"`
}

// A ToolSpec describes a tool to a model.
type ToolSpec struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"schema,omitempty"` // of an object
}

// A Role says whose a [ModelMessage] is.
type Role string

const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// A ModelMessage is one message of a model's transcript. One with calls is
// followed at once by a [RoleTool] message for each.
type ModelMessage struct {
	Role  Role       `json:"role"`
	Text  string     `json:"text,omitempty"` // never the model's reasoning
	Calls []ToolCall `json:"calls,omitempty"`

	// CallID is the call that a tool message answers, and Failed says that its
	// text is an error.
	CallID string `json:"callId,omitempty"`
	Failed bool   `json:"failed,omitzero"`

	// Opaque is what a provider wants back unchanged, such as signed
	// reasoning, under that provider's name. Other providers ignore it.
	Opaque map[string]json.RawMessage `json:"opaque,omitempty"`
}

// A ToolCall is a model's request to run a tool.
type ToolCall struct {
	ID        string `json:"id,omitempty"` // models reuse ids: it is no idempotency key
	Name      string `json:"name"`
	Arguments string `json:"arguments,omitempty"` // as the model wrote them, so perhaps not JSON
}

// A ModelResponse is a model's answer. The model wants tools run exactly if
// its message has calls.
type ModelResponse struct {
	Message ModelMessage `json:"message"`
	Usage   Usage        `json:"usage,omitzero"`

	// Truncated says that a token limit cut the message short.
	Truncated bool `json:"truncated,omitzero"`

	Provider string `json:"provider,omitempty"`
	Model    string `json:"model,omitempty"` // as the provider names the one that answered
}

// Usage counts tokens.
type Usage struct {
	Input     int64 `json:"input"`
	Output    int64 `json:"output"`
	Cached    int64 `json:"cached,omitzero"`    // the part of Input read from a cache
	Reasoning int64 `json:"reasoning,omitzero"` // the part of Output spent on reasoning, if known
}

// Total returns input plus output.
func (u Usage) Total() int64 { return u.Input + u.Output }

// Add returns the sum of u and v.
func (u Usage) Add(v Usage) Usage {
	return Usage{u.Input + v.Input, u.Output + v.Output, u.Cached + v.Cached, u.Reasoning + v.Reasoning}
}

// A NamedModel is a [Model] that tells interceptors whose it is, so that even a
// request which fails can be attributed.
type NamedModel interface {
	Model
	Name() ModelName
}

// A ModelName names a provider and one of its models.
type ModelName struct{ Provider, Model string }

// A ModelInterceptor stands between a request and its model, to observe or
// replace it. Answers that a retry finds in the journal are not intercepted.
type ModelInterceptor func(ctx context.Context, req ModelRequest, next Model) (ModelResponse, error)

type modelInterceptorKey struct{}

// InterceptModel returns a context in which [Generate] passes through i, inside
// any interceptors that it has already.
func InterceptModel(ctx context.Context, i ModelInterceptor) context.Context {
	if outer, ok := ctx.Value(modelInterceptorKey{}).(ModelInterceptor); ok {
		inner := i
		i = func(ctx context.Context, req ModelRequest, next Model) (ModelResponse, error) {
			return outer(ctx, req, ModelFunc(func(ctx context.Context, req ModelRequest) (ModelResponse, error) {
				return inner(ctx, req, next)
			}))
		}
	}
	return context.WithValue(ctx, modelInterceptorKey{}, i)
}

// Generate asks m through the interceptors of ctx. A panic is returned as an error.
func Generate(ctx context.Context, m Model, req ModelRequest) (_ ModelResponse, err error) {
	defer contain.Panic(&err)
	if i, ok := ctx.Value(modelInterceptorKey{}).(ModelInterceptor); ok {
		if named, ok := m.(NamedModel); ok {
			req.To = named.Name()
		}
		return i(ctx, req, m)
	}
	return m.Generate(ctx, req)
}
