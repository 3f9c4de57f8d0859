// Package definition builds agents from configuration: a model, instructions
// and tools whose steps call actions.
//
// [Parse] reads a [Definition] from JSON or YAML. A [Builder] holds what the
// host offers to definitions, and compiles one into a [Program], which is an
// agent and also runs single tools without a model or a conversation.
package definition

import (
	"encoding/json"
	"time"
)

// A Definition is the configuration of an agent.
type Definition struct {
	Name string `json:"name,omitempty"`

	// Kind is the host's own label for the sort of agent. It is kept, not read.
	Kind string `json:"kind,omitempty"`

	// LogLevel is the least level that the agent logs: "debug", "info", "warn"
	// or "error", or else "off". The default is "info".
	LogLevel string `json:"logLevel,omitempty"`

	Model        Model  `json:"model,omitzero"`
	Instructions string `json:"instructions,omitempty"`

	// TimeLimitSeconds bounds one attempt at a turn; see [Definition.TimeLimit].
	TimeLimitSeconds int `json:"timeLimitSeconds,omitzero"`

	// PreActions run before the model, which is shown their results.
	PreActions []Step `json:"preActions,omitempty"`

	Tools            []Tool            `json:"tools,omitempty"`
	StructuredOutput *StructuredOutput `json:"structuredOutput,omitempty"`
	MCPServers       []MCPServer       `json:"mcpServers,omitempty"`

	// AppTools and Tests belong to the packages appaction and testkit.
	AppTools json.RawMessage `json:"appTools,omitempty"`
	Tests    json.RawMessage `json:"tests,omitempty"`
}

const (
	defaultTimeLimit = 2 * time.Minute
	maxTimeLimit     = 30 * time.Minute
)

// TimeLimit returns how long the agent may run: two minutes by default.
func (d *Definition) TimeLimit() time.Duration {
	if d.TimeLimitSeconds == 0 {
		return defaultTimeLimit
	}
	return time.Duration(d.TimeLimitSeconds) * time.Second
}

// A Model selects a language model.
type Model struct {
	Provider   string `json:"provider,omitempty"` // one that the host offers
	Name       string `json:"name,omitempty"`
	BaseURL    string `json:"baseUrl,omitempty"`
	Credential string `json:"credential,omitempty"` // a name in the host's vault
	MaxTokens  int    `json:"maxTokens,omitzero"`   // of one answer
}

// A Tool is something that the model can ask for.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"` // JSON Schema of an object
	Steps       []Step          `json:"steps,omitempty"`
	Output      Output          `json:"output,omitzero"`

	// Hidden keeps the tool from the model. Monitors and the host can run it.
	Hidden bool `json:"hidden,omitzero"`
}

// Output is what a tool answers.
type Output struct {
	// Main is JSON with expressions, like a step's input. Without it the tool
	// answers only whether each step went well.
	Main json.RawMessage `json:"main,omitempty"`
}

// A Step is one call of an action.
type Step struct {
	Action string `json:"action"`

	// Input is JSON in which each {"expr": "..."} stands for the value of a CEL
	// expression over args, contact, conversation, now and workflow.step(N).
	Input json.RawMessage `json:"input,omitempty"`

	// ReadOnly declares that an HTTP request changes nothing, whatever its method.
	ReadOnly bool `json:"readOnly,omitzero"`

	// Credential names the credential that the action is to use.
	Credential string `json:"credential,omitempty"`
}

// A StructuredOutput makes the model end its turn with a JSON object instead of
// a reply. Steps then run with that object as args.
type StructuredOutput struct {
	Schema json.RawMessage `json:"schema"`
	Steps  []Step          `json:"steps,omitempty"`
}

// An MCPServer is a source of further tools, reached over HTTP.
type MCPServer struct {
	Name       string            `json:"name"`
	URL        string            `json:"url"`
	Credential string            `json:"credential,omitempty"`
	Headers    map[string]string `json:"headers,omitempty"`
	Tools      []string          `json:"tools,omitempty"` // the ones to offer; all if empty
}
