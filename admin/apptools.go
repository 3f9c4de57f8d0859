package admin

import (
	"context"
	"encoding/json"
	"time"

	"github.com/turnkeep/turnkeep/appaction"
)

type resultConfig struct {
	MaxChars int      `json:"max_chars,omitzero" jsonschema:"200 to 3,500; 2,000 by default."`
	Paths    []string `json:"paths,omitempty" jsonschema:"At most 20 parts of the result to keep, such as items[].title; all by default."`
}

// toolSettings is what can be set on a tool at any time.
type toolSettings struct {
	Version      string                   `json:"version,omitempty" jsonschema:"The action's version. It is refused if there is a newer one."`
	Name         string                   `json:"name,omitempty"`
	UseWhen      string                   `json:"use_when,omitempty" jsonschema:"When the model should call the tool, in 10 to 1,000 characters."`
	Description  *string                  `json:"description,omitempty" jsonschema:"Empty for the generated one."`
	Confirmation appaction.Confirmation   `json:"confirmation,omitempty" jsonschema:"Writes ask first by default."`
	Fields       []appaction.FieldSetting `json:"fields,omitempty" jsonschema:"The fields to change, each by its path or key."`
	ResultConfig *resultConfig            `json:"result_config,omitempty"`
	Enabled      *bool                    `json:"enabled,omitempty"`
}

func (s toolSettings) spec(connectionID, action string) appaction.Spec {
	return appaction.Spec{
		Connection: connectionID, Action: action, Version: s.Version, Name: s.Name, UseWhen: s.UseWhen, Description: s.Description,
		Confirmation: s.Confirmation, Fields: s.Fields, Result: (*appaction.ResultConfig)(s.ResultConfig), Enabled: s.Enabled,
	}
}

type toolRef struct {
	ToolID string `json:"toolId"`
}

type tool struct {
	toolRef
	connectionRef
	actionRef
	toolSettings
	Kind      appaction.Kind  `json:"kind"`
	State     appaction.State `json:"state"`
	Problem   string          `json:"problem,omitempty" jsonschema:"What no longer fits an action that has changed."`
	Warnings  []string        `json:"warnings,omitempty"`
	CreatedAt time.Time       `json:"createdAt"`
	UpdatedAt time.Time       `json:"updatedAt"`
}

func toolOf(t appaction.Tool) tool {
	return tool{
		toolRef: toolRef{t.ID}, connectionRef: connectionRef{t.Connection}, actionRef: actionRef{t.App, t.Action},
		toolSettings: toolSettings{
			Version: t.Version, Name: t.Name, UseWhen: t.UseWhen, Description: &t.Description,
			Confirmation: t.Confirmation, Fields: t.Fields, ResultConfig: (*resultConfig)(&t.Result), Enabled: &t.Enabled,
		},
		Kind: t.Kind, State: t.State, Problem: t.Problem, Warnings: t.Warnings, CreatedAt: t.CreatedAt, UpdatedAt: t.UpdatedAt,
	}
}

type createToolRequest struct {
	connectionRef
	Action  string `json:"action"`
	AgentID string `json:"agentId,omitempty" jsonschema:"An agent whose draft gets the tool."`
	toolSettings
}

func (a apps) createTool(ctx context.Context, tenant string, req createToolRequest) (tool, error) {
	spec := req.spec(req.ConnectionID, req.Action)
	spec.Agent = req.AgentID
	t, err := a.service.CreateTool(ctx, tenant, spec)
	return toolOf(t), err
}

func (a apps) tool(ctx context.Context, tenant string, req toolRef) (tool, error) {
	t, err := a.service.Tool(ctx, tenant, req.ToolID)
	return toolOf(t), err
}

type toolList struct {
	Tools []tool `json:"tools"`
	more
}

func (a apps) tools(ctx context.Context, tenant string, req paging) (toolList, error) {
	list, next, err := a.service.Tools(ctx, tenant, req.page())
	return toolList{convert(list, toolOf), more{next}}, err
}

type updateToolRequest struct {
	toolRef
	ConnectionID string `json:"connectionId,omitempty" jsonschema:"Another connection of the same app."`
	toolSettings
}

func (a apps) updateTool(ctx context.Context, tenant string, req updateToolRequest) (tool, error) {
	t, err := a.service.UpdateTool(ctx, tenant, req.ToolID, req.spec(req.ConnectionID, ""))
	return toolOf(t), err
}

func (a apps) deleteTool(ctx context.Context, tenant string, req toolRef) (none, error) {
	return none{}, a.service.DeleteTool(ctx, tenant, req.ToolID)
}

// unsavedTool is a tool with changes that are not saved, or one that does not exist yet.
type unsavedTool struct {
	ToolID       string `json:"toolId,omitempty" jsonschema:"A saved tool. Without it, give connectionId and action."`
	ConnectionID string `json:"connectionId,omitempty"`
	Action       string `json:"action,omitempty"`
	toolSettings
}

type previewRequest struct {
	unsavedTool
	App string `json:"app,omitempty" jsonschema:"In place of connectionId, if there is no connection yet."`
}

func (a apps) preview(ctx context.Context, tenant string, req previewRequest) (appaction.Preview, error) {
	spec := req.spec(req.ConnectionID, req.Action)
	spec.App = req.App
	return a.service.Preview(ctx, tenant, req.ToolID, spec)
}

type trialRequest struct {
	unsavedTool
	Values       json.RawMessage     `json:"values,omitempty" jsonschema:"An object with the values of parameters and variables, by name."`
	Mode         appaction.TrialMode `json:"mode,omitempty"`
	ConfirmWrite bool                `json:"confirm_write,omitzero" jsonschema:"A write runs only with this and the mode live."`
}

type trialResult struct {
	Success    bool             `json:"success"`
	Status     appaction.Status `json:"status"`
	DurationMS int64            `json:"durationMs"`
	ModelText  string           `json:"model_text" jsonschema:"What the model would get."`
	ReadBack   string           `json:"read_back,omitempty" jsonschema:"The summary of a write."`
	Input      json.RawMessage  `json:"input,omitempty" jsonschema:"What the app was, or would be, sent."`
}

func (a apps) try(ctx context.Context, tenant string, req trialRequest) (trialResult, error) {
	trial := appaction.Trial{Values: req.Values, Mode: req.Mode, ConfirmWrite: req.ConfirmWrite}
	result, err := a.service.Try(ctx, tenant, req.ToolID, req.spec(req.ConnectionID, req.Action), trial)
	return trialResult(result), err
}
