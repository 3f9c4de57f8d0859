package monitor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/schema"
)

// Tools returns the tools with a name in the version of an agent that is
// serving now. An agent that does not exist has none, or fails with
// [agent.ErrNotFound] or [agent.ErrInvalid]. Any other error is an outage,
// which is waited out.
type Tools func(ctx context.Context, tenant, agentID, name string) ([]Tool, error)

// A Tool is what a tool watch needs to know of one.
type Tool struct {
	Parameters json.RawMessage // JSON Schema of its arguments
	Steps      []agent.Class   // the effect of each
	HasOutput  bool
	Hidden     bool // from the model, which then cannot watch it by itself

	// Source is JSON that changes when the steps or the output do. With the
	// parameters it is the fingerprint that a monitor holds the tool to.
	Source json.RawMessage

	// Run polls. An error is a failure of the monitor, unless it wraps
	// [agent.ErrUnavailable].
	Run func(context.Context, Poll) (Result, error)
}

// A Poll is one run of a tool for a monitor.
type Poll struct {
	agent.Ref
	Contact agent.Contact // as it was when the monitor was armed
	Now     time.Time
	Args    json.RawMessage
}

// A Result is a tool's answer to a [Poll].
type Result struct {
	Steps     []Step
	Output    json.RawMessage
	OutputErr error // why the output could not be rendered
}

// A Step is how one step of a tool went.
type Step struct {
	Status int   // of HTTP, or 0
	Err    error // why it did not complete; an HTTP answer of any status is no error
}

const (
	maxSteps    = 5
	maxArgs     = 16 << 10
	minInterval = 5 * time.Minute
)

func (s *Service) prepareTool(ctx context.Context, w Watch, from origin) (*polled, error) {
	if s.config.Tools == nil {
		return nil, invalid("this host has no tools to poll; choose another watchType")
	}
	if err := cmp.Or(engine.CheckID("toolName", w.ToolName), checkAgentID(w.AgentID), checkCondition(s.toolEnv, w.Condition)); err != nil {
		return nil, err
	}
	tool, fingerprint, err := s.lookUp(ctx, w.Tenant, w.AgentID, w.ToolName)
	if tool.Hidden && from.model {
		err = missing(w.ToolName)
	}
	if err != nil {
		return nil, err
	}
	args, err := fitArgs(w.ToolArgs, tool.Parameters)
	if err != nil {
		return nil, err
	}
	return &polled{
		Agent: w.AgentID, Name: w.ToolName, Args: args, Fingerprint: fingerprint, Contact: from.contact,
		Seconds: int64(min(max(w.Interval, minInterval), day) / time.Second),
	}, nil
}

// checkAgentID allows the empty id, which a host with one agent need not fill in.
func checkAgentID(id string) error {
	if id == "" {
		return nil
	}
	return engine.CheckID("agentId", id)
}

func missing(name string) error {
	return invalid("the agent has no tool named %q; check toolName and agentId", name)
}

// lookUp returns a tool that is fit to be polled, and its fingerprint.
func (s *Service) lookUp(ctx context.Context, tenant, agentID, name string) (_ Tool, fingerprint string, _ error) {
	found, err := ask(ctx, func(ctx context.Context) ([]Tool, error) { return s.config.Tools(ctx, tenant, agentID, name) })
	switch {
	case errors.Is(err, agent.ErrInvalid) && !isOutage(err):
		return Tool{}, "", err
	case err != nil && !errors.Is(err, agent.ErrNotFound):
		return Tool{}, "", outage("looking up the tool", err)
	case len(found) == 0:
		return Tool{}, "", missing(name)
	case len(found) > 1:
		return Tool{}, "", invalid("the agent has %d tools named %q; a watched tool needs a name of its own", len(found), name)
	}
	t := found[0]
	if !t.HasOutput {
		return t, "", invalid("the tool %q has no output.main for the condition to read; add one or watch another tool", name)
	}
	if len(t.Steps) > maxSteps {
		return t, "", invalid("the tool %q has %d steps; watch one with at most %d", name, len(t.Steps), maxSteps)
	}
	if i := slices.IndexFunc(t.Steps, func(c agent.Class) bool { return !c.ReadOnly() }); i >= 0 {
		return t, "", invalid("step %d of the tool %q has the effect %q; watch a tool that only reads (HTTP: GET, HEAD or a step marked readOnly)",
			i, name, cmp.Or(t.Steps[i], agent.Write))
	}
	sum := sha256.New()
	for _, part := range []json.RawMessage{t.Parameters, t.Source} {
		text, err := canon.JSON(part)
		if err != nil {
			return t, "", invalid("the tool %q is not described in JSON: %w", name, err)
		}
		sum.Write(append(text, '\n'))
	}
	return t, hex.EncodeToString(sum.Sum(nil)), nil
}

// current returns the tool of a monitor, if it is still the one that was armed.
func (s *Service) current(ctx context.Context, r *record) (Tool, error) {
	t, fingerprint, err := s.lookUp(ctx, r.Tenant, r.Tool.Agent, r.Tool.Name)
	if err == nil && fingerprint != r.Tool.Fingerprint {
		err = fmt.Errorf("the tool %q has changed since the monitor was armed", r.Tool.Name)
	}
	return t, err
}

// fitArgs returns args as the tool's parameters want them.
func fitArgs(args, parameters json.RawMessage) (json.RawMessage, error) {
	if len(args) > maxArgs {
		return nil, fmt.Errorf("%w: toolArgs has %d bytes, want at most %d", agent.ErrTooLarge, len(args), maxArgs)
	}
	s, err := schema.Compile(parameters)
	if err != nil {
		return nil, fmt.Errorf("the tool's parameters: %w", err)
	}
	if string(args) == "null" {
		args = nil
	}
	if args, err = s.Coerce(args); err != nil {
		return nil, invalid("toolArgs does not fit the tool's parameters: %w", err)
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(args, &fields) != nil {
		return nil, invalid("toolArgs is not an object")
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if isCollection(fields[name]) {
			return nil, invalid("toolArgs.%s is not a scalar; give a string, a number or a boolean", name)
		}
	}
	return slices.Clone(args), nil
}

func addPoller(tx *engine.Tx, r *record) {
	first := *r.Tool
	first.Next = r.ArmedAt
	r.Tool = &first
	tx.Put(r.pollerKey(), r.ID)
}
