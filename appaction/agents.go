package appaction

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// ModelTools returns the tools with these ids for an agent, without those that
// are switched off. Each answers with a [Result]. A call uses the tool's settings
// as they are then, so get the tools anew in each turn to show the model the same.
func (s *Service) ModelTools(ctx context.Context, tenant string, ids ...string) ([]agent.Action, error) {
	copies := make([]engine.ToolCopy, len(ids))
	for i, id := range ids {
		copies[i].ID = id
	}
	return s.offerAll(ctx, tenant, copies)
}

// DefinitionTools is [Service.ModelTools] as the AppTools of a definition.Config.
// It takes the ids that a definition lists, or the copies that a release holds
// in their place. Of a copy, only the connection and the off switch are current.
func (s *Service) DefinitionTools(ctx context.Context, tenant string, appTools json.RawMessage) ([]agent.Action, error) {
	var copies []engine.ToolCopy
	if json.Unmarshal(appTools, &copies) == nil {
		return s.offerAll(ctx, tenant, copies)
	}
	var ids []string
	if json.Unmarshal(appTools, &ids) != nil {
		return nil, invalid("appTools: want a list of the ids of app tools")
	}
	return s.ModelTools(ctx, tenant, ids...)
}

func (s *Service) offerAll(ctx context.Context, tenant string, copies []engine.ToolCopy) ([]agent.Action, error) {
	// An agent test has a release's settings, but none of its records.
	sandboxed := engine.Sandbox(ctx) != nil
	on := engine.On{Tenant: tenant}
	for _, c := range copies {
		if err := engine.CheckID("the tool's id", c.ID); err != nil {
			return nil, err
		}
		on.Also = append(on.Also, toolKey(tenant, c.ID))
	}
	if len(copies) == 0 {
		return nil, nil
	}
	settings, err := engine.Update(ctx, s.db, on, func(tx *engine.Tx) ([]json.RawMessage, error) {
		settings := make([]json.RawMessage, len(copies))
		for i, c := range copies {
			switch t, err := getTool(tx, tx.Peek, c.ID); {
			case c.Settings != nil && (sandboxed || err == nil && !t.Off):
				settings[i] = c.Settings
			case c.Settings == nil && err != nil:
				return nil, err
			case c.Settings == nil && !t.Off:
				settings[i] = t.Settings
			}
		}
		return settings, nil
	})
	if err != nil {
		return nil, err
	}
	var actions []agent.Action
	for i, raw := range settings {
		if raw != nil {
			actions = append(actions, s.offer(tenant, copies[i], raw))
		}
	}
	return actions, nil
}

func (s *Service) offer(tenant string, tool engine.ToolCopy, settings json.RawMessage) agent.Action {
	a := agent.Action{Composite: true, Run: func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
		if c := agent.CallFrom(ctx); c != nil && c.Parent != nil {
			return nil, invalid("an app tool cannot be a step; give it to the model, in appTools")
		}
		if callerFrom(ctx).Tenant != tenant && engine.Sandbox(ctx) == nil {
			return nil, fmt.Errorf("%w: the tool belongs to another tenant than the conversation", agent.ErrForbidden)
		}
		return answer(s.callTool(ctx, tenant, tool, input))
	}}
	if f, err := s.formOf(settings); err == nil {
		a.Name, a.Description, a.Schema, a.Class = f.Name, f.description, f.parameters, classOf(f.Kind)
	} else {
		a.Name, a.Description, a.Schema = settingsOf(settings).Name, "Out of order. "+closingSentences, json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return a
}

func classOf(k Kind) agent.Class {
	if k == Read {
		return agent.Read
	}
	return agent.Write
}

func answer(r Result, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	return json.RawMessage(r.Text()), nil
}

// ActionName returns the name under which a tool's action is invoked, which is
// what an interceptor sees and a test mocks: apps/<app>/<action>.
func (s Settings) ActionName() string { return "apps/" + s.App + "/" + s.Action }

// Call runs a tool for a host that has no turns. Give the model the result's
// Text. An error is the host's to handle: the store is away, or the id or the
// caller is wrong.
func (s *Service) Call(ctx context.Context, c Caller, toolID string, args json.RawMessage) (Result, error) {
	if agent.TurnFrom(ctx) != nil {
		return Result{}, invalid("inside a turn, get the tool from ModelTools and run it with Turn.Call")
	}
	return s.callTool(WithCaller(ctx, c), c.Tenant, engine.ToolCopy{ID: toolID}, args)
}

// A liveTool is a tool and its connection at one instant.
type liveTool struct {
	toolRecord
	connection Connection
	now        time.Time
}

func getLive(tx *engine.Tx, read func(store.Key, any) bool, id string) (t liveTool, err error) {
	t.now = tx.Now
	if t.toolRecord, err = getTool(tx, read, id); err == nil {
		t.connection, err = getConnection(tx, tx.Peek, t.Connection)
	}
	return t, err
}

func load(ctx context.Context, db *engine.DB, tenant, id string) (liveTool, error) {
	if err := engine.CheckID("the tool's id", id); err != nil {
		return liveTool{}, err
	}
	on := engine.On{Tenant: tenant, Also: []store.Key{toolKey(tenant, id)}}
	return engine.Update(ctx, db, on, func(tx *engine.Tx) (liveTool, error) { return getLive(tx, tx.Peek, id) })
}

// usable refuses a tool that may not run.
func (t liveTool) usable() error {
	switch {
	case t.Off:
		return refused(StatusUnavailable)
	case t.connection.Expired:
		return refused(StatusReconnect)
	}
	return nil
}
