package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/definition"
)

// ProgramTools offers the tools of definitions to tool watches. serving returns
// the program that serves an agent now, and fails as [Tools] does.
func ProgramTools(serving func(ctx context.Context, tenant, agentID string) (*definition.Program, error)) Tools {
	return func(ctx context.Context, tenant, agentID, name string) ([]Tool, error) {
		p, err := serving(ctx, tenant, agentID)
		if err != nil || p == nil {
			return nil, err
		}
		compiled, err := p.Tool(name) // a program's tools have unique names
		if err != nil {
			return nil, err
		}
		def := compiled.Definition()
		t := Tool{Parameters: def.Parameters, Hidden: def.Hidden, Run: runner(compiled)}
		t.HasOutput = len(def.Output.Main) > 0 && string(def.Output.Main) != "null"
		for _, s := range compiled.Steps() {
			t.Steps = append(t.Steps, s.Class)
		}
		t.Source, err = json.Marshal(definition.Tool{Steps: def.Steps, Output: def.Output})
		return []Tool{t}, err
	}
}

func runner(t *definition.CompiledTool) func(context.Context, Poll) (Result, error) {
	return func(ctx context.Context, p Poll) (Result, error) {
		ran, err := t.Run(agent.Intercept(ctx, markOutages), action.Scope{Ref: p.Ref, Contact: p.Contact, Now: p.Now}, p.Args)
		r := Result{Output: ran.Output, OutputErr: ran.OutputErr}
		for _, s := range ran.Steps {
			r.Steps = append(r.Steps, Step{Status: s.Status, Err: s.Err})
		}
		return r, err
	}
}

var documentReads = []string{action.GetDocument, action.SearchDocuments, action.CountDocuments}

// markOutages keeps a document source that is down from counting against a tool
// watch, as it does not count against a document watch.
func markOutages(ctx context.Context, c *agent.Call, next func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
	out, err := next(ctx)
	if err != nil && slices.Contains(documentReads, c.Action.Name) && sourceIsDown(err) && !errors.Is(err, agent.ErrTooLarge) {
		err = outage("reading documents", err)
	}
	return out, err
}
