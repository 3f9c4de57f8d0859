package definition

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/internal/schema"
)

// A CompiledTool is a tool that is ready to run. It is safe for concurrent use.
type CompiledTool struct {
	def        Tool
	parameters json.RawMessage
	schema     *schema.Schema
	steps      sequence
	output     *template // nil without output.main
}

// A Result is what became of a run of a tool.
type Result struct {
	Steps []StepResult // one for each step

	Output    json.RawMessage // the rendered output.main
	OutputErr error           // why there is none
}

// Definition returns the tool as it was written.
func (t *CompiledTool) Definition() Tool { return t.def }

// Steps describes the tool's steps, in order.
func (t *CompiledTool) Steps() []StepInfo { return t.steps.infos() }

// Action returns the tool as a model gets it: an action that stops at the first
// step that fails, and otherwise answers with the output.
func (t *CompiledTool) Action() agent.Action {
	return t.action(func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		args, err := t.schema.Coerce(args)
		if err != nil {
			return nil, err
		}
		x := t.steps.run(ctx, args, policy{keyed: true})
		if err := x.failure(t.steps); err != nil {
			return nil, err
		}
		return t.render(ctx, x)
	})
}

// Run runs the tool with no model, and with no conversation unless the scope
// has one. It fails only if the tool could not start. After a step has failed,
// the rest run if all are reads, and see it as {"error": "..."}.
func (t *CompiledTool) Run(ctx context.Context, scope action.Scope, args json.RawMessage) (Result, error) {
	args, err := t.schema.Coerce(args)
	if err != nil {
		return Result{}, err
	}
	var r Result
	run := func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		x := t.steps.run(ctx, args, policy{persist: t.steps.readOnly()})
		r.Steps = x.results
		r.Output, r.OutputErr = t.render(ctx, x)
		return r.Output, nil
	}
	ctx = action.WithScope(ctx, scope)
	if agent.TurnFrom(ctx) != nil {
		// A retry would get the tool's answer from the journal, without its steps.
		_, err = run(ctx, args)
	} else {
		r.Output, err = agent.Invoke(ctx, t.action(run), args)
	}
	return r, err
}

func (t *CompiledTool) action(run func(context.Context, json.RawMessage) (json.RawMessage, error)) agent.Action {
	a := agent.Action{Name: t.def.Name, Description: t.def.Description, Schema: t.parameters, Class: agent.Write, Composite: true, Run: run}
	if t.steps.readOnly() {
		a.Class = agent.Read
	}
	return a
}

func (t *CompiledTool) render(ctx context.Context, x *execution) (json.RawMessage, error) {
	if t.output != nil {
		out, err := t.output.render(ctx, x.vars)
		if err != nil {
			return nil, fmt.Errorf("the output could not be made%s: %w", x.changes(t.steps), err)
		}
		return out, nil
	}
	type verdict struct {
		OK     bool `json:"ok"`
		Status int  `json:"status,omitzero"`
	}
	steps := make([]verdict, len(x.results))
	for i, r := range x.results {
		steps[i] = verdict{r.OK(), r.Status}
	}
	return json.Marshal(map[string][]verdict{"steps": steps})
}

// httpStatus returns the status field of a result, if it is an HTTP status. It
// reads no further than it must, since the data may be large.
func httpStatus(result json.RawMessage) int {
	dec := jsontext.NewDecoder(bytes.NewBuffer(result))
	if open, _ := dec.ReadToken(); open.Kind() != '{' {
		return 0
	}
	for dec.PeekKind() == '"' {
		name, _ := dec.ReadValue() // after a failure the next read fails too
		found := string(name) == `"status"`
		value, err := dec.ReadValue()
		if err != nil {
			break
		}
		if !found {
			continue
		}
		if status, _ := strconv.Atoi(string(value)); status >= 100 && status < 600 {
			return status
		}
	}
	return 0
}
