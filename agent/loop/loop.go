// Package loop is the built-in agent: it asks a model, runs the tools that the
// model calls, and repeats until the model replies.
//
// Each answer of the model is journalled before anything is done about it, so
// a retried turn continues where it stopped, and repeats no request or write.
package loop

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep/agent"
)

// Config describes an agent. Only Model is required.
type Config struct {
	Model        agent.Model
	Instructions string

	// Situation, if set, tells the model what is particular to the turn, such
	// as the contact's plan. The model is always told the time.
	Situation func(ctx context.Context, t *agent.Turn) (string, error)

	// Tools are what the model may call. Their arguments are validated first,
	// and the model reads their results and their errors. A composite tool
	// that was interrupted runs again, so its effects need an [agent.Key]
	// unless it words them the same way each time.
	Tools []agent.Action

	// Sources add tools that may differ from turn to turn.
	Sources []Source

	// Output, if set, makes the turn end in a value instead of a reply.
	Output *Output

	// Narrate sends the contact the text that accompanies tool calls too, such
	// as "Let me check". By default only the last answer is sent.
	Narrate bool

	// Name keeps apart the journals of loops that run in the same turn. A loop
	// continues the work of an earlier one of the same name.
	Name string

	// The limits of a turn, over all its attempts. One that reaches a limit
	// before it has its last answer fails with [agent.ErrLimit].
	MaxSteps  int   // answers of the model; default 30
	MaxCalls  int   // tool calls; default 100
	MaxTokens int64 // input and output; default 1,000,000

	Timeout         time.Duration // of one attempt; default 5 minutes
	MaxAnswerTokens int           // of one answer; default the provider's
	MaxResultBytes  int           // of a tool's result that the model reads; default 64 KiB

	// The model sees the most recent history that fits both budgets.
	HistoryEntries int // messages, calls and answers of the model; default 200
	HistoryTokens  int // estimated at four bytes each; default 32,000
}

// A Source lists tools, at the start of each attempt. The turn is in ctx.
type Source func(ctx context.Context) ([]agent.Action, error)

// An Output is the structured end of a turn. The model hands it in by calling
// the tool named [OutputTool], which works with every provider.
type Output struct {
	Description string
	Schema      json.RawMessage // of an object

	// Handle gets the valid value, and sends whatever the contact is to see.
	// If it fails, a retry calls it again with the same value.
	Handle func(ctx context.Context, t *agent.Turn, value json.RawMessage) error
}

// OutputTool is the name under which the model knows an [Output].
const OutputTool = "final_output"

// An Agent runs the loop. It is safe for concurrent use.
type Agent struct {
	cfg   Config
	tools toolbox
}

// New checks cfg and returns its agent. Errors wrap [agent.ErrInvalid].
func New(cfg Config) (*Agent, error) {
	cfg.MaxSteps = cmp.Or(cfg.MaxSteps, 30)
	cfg.MaxCalls = cmp.Or(cfg.MaxCalls, 100)
	cfg.MaxTokens = cmp.Or(cfg.MaxTokens, 1_000_000)
	cfg.Timeout = cmp.Or(cfg.Timeout, 5*time.Minute)
	cfg.MaxResultBytes = cmp.Or(cfg.MaxResultBytes, 64<<10)
	cfg.HistoryEntries = cmp.Or(cfg.HistoryEntries, 200)
	cfg.HistoryTokens = cmp.Or(cfg.HistoryTokens, 32_000)
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	tools, err := newToolbox(cfg.Tools, cfg.Output)
	if err != nil {
		return nil, err
	}
	return &Agent{cfg, tools}, nil
}

func (c *Config) validate() error {
	const maxName = 64
	switch {
	case c.Model == nil:
		return fmt.Errorf("%w: Model is nil", agent.ErrInvalid)
	case c.Output != nil && c.Output.Handle == nil:
		return fmt.Errorf("%w: Output.Handle is nil", agent.ErrInvalid)
	case len(c.Name) > maxName:
		return fmt.Errorf("%w: Name has %d bytes, want at most %d", agent.ErrInvalid, len(c.Name), maxName)
	}
	for _, limit := range []struct {
		field    string
		negative bool
	}{
		{"MaxSteps", c.MaxSteps < 0},
		{"MaxCalls", c.MaxCalls < 0},
		{"MaxTokens", c.MaxTokens < 0},
		{"Timeout", c.Timeout < 0},
		{"MaxAnswerTokens", c.MaxAnswerTokens < 0},
		{"MaxResultBytes", c.MaxResultBytes < 0},
		{"HistoryEntries", c.HistoryEntries < 0},
		{"HistoryTokens", c.HistoryTokens < 0},
	} {
		if limit.negative {
			return fmt.Errorf("%w: %s is negative, want a positive limit or 0 for the default", agent.ErrInvalid, limit.field)
		}
	}
	return nil
}

// Respond implements [agent.Agent].
func (a *Agent) Respond(ctx context.Context, t *agent.Turn) error {
	ctx, cancel := context.WithTimeout(ctx, a.cfg.Timeout)
	defer cancel()
	r, err := a.begin(ctx, t)
	if err != nil {
		return err
	}
	err = r.loop(ctx)
	if e, ok := errors.AsType[*agent.ModelError](err); ok && e.RetryAfter > 0 && agent.CallFrom(ctx) == nil {
		return &agent.NotSentError{RetryAfter: e.RetryAfter, Err: err} // so that the next attempt waits
	}
	return err
}
