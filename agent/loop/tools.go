package loop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/schema"
)

const maxParallel = 8

type tool struct {
	action agent.Action
	schema *schema.Schema
}

// A toolbox is the tools of a turn.
type toolbox struct {
	byName map[string]tool
	specs  []agent.ToolSpec
	output *schema.Schema
}

func newToolbox(actions []agent.Action, output *Output) (b toolbox, err error) {
	b.byName = make(map[string]tool, len(actions))
	if output != nil {
		if b.output, err = schema.CompileParameters(output.Schema); err != nil {
			return b, fmt.Errorf("output: %w", err)
		}
		description := strings.TrimSpace("Ends your turn. Call it once, by itself, when you are done. " + output.Description)
		b.specs = append(b.specs, agent.ToolSpec{Name: OutputTool, Description: description, Schema: output.Schema})
	}
	err = b.add(actions, schema.CompileParameters)
	return b, err
}

func (b *toolbox) add(actions []agent.Action, compile func(json.RawMessage) (*schema.Schema, error)) error {
	for _, a := range actions {
		if err := schema.CheckToolName(a.Name); err != nil {
			return err
		}
		if _, taken := b.byName[a.Name]; taken || b.isOutput(a.Name) {
			return fmt.Errorf("%w: two tools are named %q", agent.ErrInvalid, a.Name)
		}
		if a.Run == nil {
			return fmt.Errorf("%w: tool %q has no Run", agent.ErrInvalid, a.Name)
		}
		s, err := compile(a.Schema)
		if err != nil {
			return fmt.Errorf("tool %q: %w", a.Name, err)
		}
		b.byName[a.Name] = tool{a, s}
		b.specs = append(b.specs, agent.ToolSpec{Name: a.Name, Description: a.Description, Schema: a.Schema})
	}
	return nil
}

// with returns a copy of b that has the sources' tools too.
func (b toolbox) with(ctx context.Context, sources []Source) (toolbox, error) {
	if len(sources) > 0 {
		b.byName, b.specs = maps.Clone(b.byName), slices.Clone(b.specs)
	}
	for _, source := range sources {
		actions, err := source(ctx)
		if err == nil {
			err = b.add(actions, schema.CompileObject) // their parameters are not the host's to rename
		}
		if err != nil {
			return b, fmt.Errorf("listing tools: %w", err)
		}
	}
	return b, nil
}

func (b toolbox) isOutput(name string) bool { return b.output != nil && name == OutputTool }

// finalOutput returns the valid output that s hands in, as a call or as bare JSON.
func (b toolbox) finalOutput(s step) (json.RawMessage, bool) {
	text, calls := s.Message.Text, s.Message.Calls
	switch {
	case b.output == nil || s.Truncated:
		return nil, false
	case len(calls) == 1 && b.isOutput(calls[0].Name):
		text = calls[0].Arguments
	case len(calls) > 0 || strings.TrimSpace(text) == "":
		return nil, false
	}
	value, err := arguments(b.output, text)
	return value, err == nil
}

// check returns the action and the input of a call, or what the model must mend.
func (b toolbox) check(call agent.ToolCall) (agent.Action, json.RawMessage, error) {
	if b.isOutput(call.Name) {
		if _, err := arguments(b.output, call.Arguments); err != nil {
			return agent.Action{}, nil, err
		}
		return agent.Action{}, nil, errors.New("call it by itself, once you have read the results of the other calls")
	}
	t, ok := b.byName[call.Name]
	if !ok {
		return agent.Action{}, nil, fmt.Errorf("there is no such tool; the tools are %q", slices.Sorted(maps.Keys(b.byName)))
	}
	input, err := arguments(t.schema, call.Arguments)
	return t.action, input, err
}

func arguments(s *schema.Schema, text string) (json.RawMessage, error) {
	input, err := s.Coerce(json.RawMessage(strings.TrimSpace(text)))
	if err == nil && input[0] != '{' {
		err = errors.New("want a JSON object")
	}
	if err != nil {
		return nil, fmt.Errorf("mend the arguments and call again: %w", err)
	}
	return input, nil
}

// callAll runs the calls of step n. Adjacent reads run at once. Any other call
// runs alone, so that writes and messages keep the order that the model chose.
func (r *run) callAll(ctx context.Context, n int, s step) ([]agent.ModelMessage, error) {
	results := make([]agent.ModelMessage, len(s.Message.Calls))
	var reads errgroup.Group
	reads.SetLimit(maxParallel)
	for i, call := range s.Message.Calls {
		key := r.keys.call(n, i)
		action, input, err := r.admit(call, s)
		if e := r.journal.effect(r.turn.ID, key); e != nil && (err != nil || e.Status != agent.StatusBegun) {
			results[i] = r.outcome(e) // whatever has become of the tool since
			r.noteDoubt(call, results[i])
			continue
		}
		if err != nil {
			results[i] = failure("Not run: " + contain.Text(err))
			continue
		}
		do := func() (err error) {
			results[i], err = r.call(ctx, action, input, key)
			return err
		}
		if action.Class.ReadOnly() && len(results) > 1 {
			reads.Go(do)
			continue
		}
		if err := reads.Wait(); err != nil {
			return nil, err
		}
		if err := do(); err != nil {
			return nil, err
		}
		r.noteDoubt(call, results[i])
	}
	return results, reads.Wait()
}

func (r *run) admit(call agent.ToolCall, s step) (agent.Action, json.RawMessage, error) {
	switch {
	case s.Truncated:
		return agent.Action{}, nil, errors.New("your answer was cut off at the length limit; make fewer or shorter calls")
	case len(r.doubtful) > 0 && r.doubtful[r.identity(call)]:
		return agent.Action{}, nil, errors.New("the same call may already have taken effect")
	}
	return r.tools.check(call)
}

func (r *run) call(ctx context.Context, a agent.Action, input json.RawMessage, key string) (agent.ModelMessage, error) {
	if ctx.Err() != nil {
		return agent.ModelMessage{}, context.Cause(ctx)
	}
	out, err := r.turn.Call(ctx, a, input, agent.Key(key))
	switch {
	case err == nil:
		return r.success(out), nil
	case ctx.Err() != nil:
		return agent.ModelMessage{}, context.Cause(ctx)
	case agent.Fatal(ctx, err) || r.cutShort(ctx, a, key, err):
		return agent.ModelMessage{}, err
	case errors.Is(err, agent.ErrUnknown):
		return failure(resultUnknown), nil
	}
	return failure(resultFailed + contain.Text(err)), nil
}

// cutShort reports whether an idempotent write lost its outcome, which leaves
// it begun. A retry runs it under the same id; the model would use a new one.
func (r *run) cutShort(ctx context.Context, a agent.Action, key string, err error) bool {
	const recent = 50
	if _, notSent := errors.AsType[*agent.NotSentError](err); notSent || !a.Idempotent || a.Composite || a.Class.ReadOnly() {
		return false
	}
	history, err := r.turn.History(ctx, recent)
	if err != nil {
		return true
	}
	e := index(ctx, r.turn, history).effect(r.turn.ID, key)
	return e == nil || e.Status == agent.StatusBegun
}

// noteDoubt bars a call whose outcome is unknown for the rest of the turn.
func (r *run) noteDoubt(call agent.ToolCall, result agent.ModelMessage) {
	if !result.Failed || result.Text != resultUnknown {
		return
	}
	if r.doubtful == nil {
		r.doubtful = map[string]bool{}
	}
	r.doubtful[r.identity(call)] = true
}

// identity is the same for calls that differ only in how they are written.
func (r *run) identity(call agent.ToolCall) string {
	_, input, _ := r.tools.check(call) // a call that is refused needs no identity
	input, _ = canon.JSON(input)
	return call.Name + string(input)
}
