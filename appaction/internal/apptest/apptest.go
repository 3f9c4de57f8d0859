// Package apptest sets up an app's tools for the tests of the packages that make apps.
package apptest

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/internal/schema"
	"github.com/turnkeep/turnkeep/store/memory"
)

// Phone is the caller's number.
const Phone = "+12025550123"

var owner = agent.WithPrincipal(context.Background(), agent.Principal{Kind: agent.Person, Scopes: []string{
	appaction.ScopeReadActions, appaction.ScopeWriteActions, appaction.ScopeReadTools, appaction.ScopeWriteTools,
}})

// A Host has one app, connected.
type Host struct {
	Actions []appaction.ActionInfo
	LeftOut map[string]string // the reasons, by action

	t   testing.TB
	svc *appaction.Service
}

// New returns a host with the app.
func New(t testing.TB, app appaction.App, err error) *Host {
	t.Helper()
	h := &Host{t: t, LeftOut: map[string]string{}}
	h.ok(err)
	h.svc, err = appaction.New(memory.New(), appaction.Config{Apps: []appaction.App{app}, Logger: slog.New(slog.DiscardHandler)})
	h.ok(err)
	_, err = h.svc.CreateConnection(owner, "", appaction.Connection{ID: "main", App: app.ID})
	h.ok(err)
	h.Actions, _, err = h.svc.Actions(owner, "", appaction.ActionFilter{}, agent.Page{Limit: 500})
	h.ok(err)
	apps, err := h.svc.Apps(owner, "")
	h.ok(err)
	for _, left := range apps[0].LeftOut {
		h.LeftOut[left.Action] = left.Reason
	}
	return h
}

func (h *Host) ok(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// A Tool does not ask first.
type Tool struct {
	appaction.Preview
	host *Host
	id   string
}

// Tool creates a tool, with field settings in JSON, and checks that every provider would take it.
func (h *Host) Tool(action, fields string) Tool {
	h.t.Helper()
	spec := appaction.Spec{Connection: "main", Action: action, Confirmation: appaction.ConfirmNone}
	h.ok(json.Unmarshal([]byte(fields), &spec.Fields))
	tool, err := h.svc.CreateTool(owner, "", spec)
	h.ok(err)
	p, err := h.svc.Preview(owner, "", tool.ID, appaction.Spec{})
	h.ok(err)
	h.ok(schema.CheckToolName(p.Name))
	_, err = schema.CompileParameters(p.Parameters)
	h.ok(err)
	return Tool{p, h, tool.ID}
}

// Call calls the tool and checks the result's status.
func (t Tool) Call(args string, want appaction.Status) appaction.Result {
	t.host.t.Helper()
	caller := appaction.Caller{Ref: agent.Ref{Conversation: "call"}, Channel: agent.ChannelCall, Contact: agent.Contact{Phone: Phone}}
	r, err := t.host.svc.Call(context.Background(), caller, t.id, json.RawMessage(args))
	t.host.ok(err)
	if r.Status != want {
		t.host.t.Fatalf("%s with %s gave %s, want the status %s", t.Name, args, r.Text(), want)
	}
	return r
}

// Sample returns arguments with a value for each of the tool's parameters.
func (t Tool) Sample() string {
	var parameters map[string]any
	t.host.ok(json.Unmarshal(t.Parameters, &parameters))
	args, err := json.Marshal(sample(parameters))
	t.host.ok(err)
	return string(args)
}

func sample(v any) any {
	s, _ := v.(map[string]any)
	if values, ok := s["enum"].([]any); ok {
		return values[0]
	}
	if choices, ok := s["anyOf"].([]any); ok {
		return sample(choices[0])
	}
	kind := s["type"]
	if kinds, ok := kind.([]any); ok {
		kind = kinds[0]
	}
	switch kind {
	case "object":
		properties, _ := s["properties"].(map[string]any)
		object := map[string]any{}
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			object[name] = sample(properties[name])
		}
		return object
	case "array":
		return []any{sample(s["items"])}
	case "integer", "number":
		return 1
	case "boolean":
		return true
	}
	if s["format"] == "date-time" {
		return "2030-01-01T00:00:00Z"
	}
	return "é /"
}

// Equal fails the test if got and want differ.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

// AllOn returns the settings that give the model each field and column that is
// off, as far as the limit on its fields allows.
func AllOn(fields []appaction.Field) string {
	raw, _ := json.Marshal(allOn(fields)) // they hold no raw JSON
	return string(raw)
}

func allOn(fields []appaction.Field) (settings []appaction.FieldSetting) {
	for _, f := range fields[:min(len(fields), 12)] {
		if f.Mode != appaction.ModeVariable {
			settings = append(settings, appaction.FieldSetting{Path: f.Path, Mode: appaction.ModeAI, Columns: allOn(f.Columns)})
		}
	}
	return settings
}
