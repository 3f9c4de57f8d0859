package admin

import (
	"context"
	"encoding/json"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
)

// toolRun is an [appaction.Run] under the names that requests use.
type toolRun struct {
	RunID          string                `json:"runId"`
	ToolID         string                `json:"toolId,omitempty" jsonschema:"Absent for a trial of settings that were not saved."`
	ConversationID string                `json:"conversationId,omitempty"`
	Action         string                `json:"action"`
	Kind           appaction.Kind        `json:"kind"`
	Channel        agent.ChannelKind     `json:"channel,omitempty"`
	Trial          bool                  `json:"trial"`
	Input          json.RawMessage       `json:"input,omitempty" jsonschema:"What the app was sent, without secrets and cut short if long."`
	Status         appaction.Status      `json:"status" jsonschema:"running, done, failed or unknown."`
	Error          string                `json:"error,omitempty"`
	StartedAt      time.Time             `json:"startedAt"`
	DurationMS     int64                 `json:"durationMs"`
	Resolution     *appaction.Resolution `json:"resolution,omitempty"`
}

func toolRunOf(r appaction.Run) toolRun {
	return toolRun{
		RunID: r.ID, ToolID: r.Tool, ConversationID: r.Conversation, Action: r.Action, Kind: r.Kind, Channel: r.Channel, Trial: r.Trial,
		Input: r.Input, Status: r.Status, Error: r.Error, StartedAt: r.StartedAt, DurationMS: r.DurationMS, Resolution: r.Resolution,
	}
}

type toolRunQuery struct {
	ToolID     string `json:"toolId,omitempty"`
	Unresolved bool   `json:"unresolved,omitzero" jsonschema:"Only the unknown outcomes that wait for a person. Not with toolId."`
	paging
}

type toolRunList struct {
	Runs []toolRun `json:"runs"`
	more
}

func (a apps) runs(ctx context.Context, tenant string, req toolRunQuery) (toolRunList, error) {
	runs, next, err := a.service.Runs(ctx, tenant, appaction.RunFilter{Tool: req.ToolID, Unresolved: req.Unresolved}, req.page())
	if err == nil && len(runs) == 0 && req.ToolID != "" && req.Cursor == "" {
		_, err = a.service.Tool(ctx, tenant, req.ToolID) // no runs and no such tool are different answers
	}
	return toolRunList{convert(runs, toolRunOf), more{next}}, err
}

type resolveRunRequest struct {
	RunID    string `json:"runId"`
	Happened bool   `json:"happened"`
}

func (a apps) resolve(ctx context.Context, tenant string, req resolveRunRequest) (toolRun, error) {
	run, err := a.service.ResolveUnknown(ctx, tenant, req.RunID, req.Happened)
	return toolRunOf(run), err
}
