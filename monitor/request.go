package monitor

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
)

// A request is a [Watch] as actions and tools take it.
type request struct {
	Type            Type            `json:"watchType,omitzero"`
	Conversation    string          `json:"conversationId,omitzero"`
	Note            string          `json:"note,omitzero"`
	FireAt          string          `json:"fireAt,omitzero"`
	DelayMinutes    float64         `json:"delayMinutes,omitzero"`
	Condition       condition       `json:"condition,omitzero"`
	ItemType        string          `json:"itemType,omitzero"`
	ItemID          string          `json:"itemId,omitzero"`
	AgentID         string          `json:"agentId,omitzero"`
	ToolName        string          `json:"toolName,omitzero"`
	ToolArgs        json.RawMessage `json:"toolArgs,omitempty"`
	IntervalMinutes float64         `json:"intervalMinutes,omitzero"`
	TTLMinutes      float64         `json:"ttlMinutes,omitzero"`
	AlwaysWake      bool            `json:"alwaysWake,omitzero"`
}

type condition struct {
	Expr string `json:"expr"`
}

func requestFor(w Watch) request {
	r := request{
		Type: w.Type, Conversation: w.Conversation, Note: w.Note, DelayMinutes: w.Delay.Minutes(),
		Condition: condition{w.Condition}, ItemType: w.ItemType, ItemID: w.ItemID,
		AgentID: w.AgentID, ToolName: w.ToolName, ToolArgs: w.ToolArgs, IntervalMinutes: w.Interval.Minutes(),
		TTLMinutes: w.TTL.Minutes(), AlwaysWake: w.AlwaysWake,
	}
	if !w.At.IsZero() {
		r.FireAt = w.At.Format(time.RFC3339Nano)
	}
	return r
}

// watch returns what r asks for in a conversation, but for its time.
func (r request) watch(ref agent.Ref) Watch {
	return Watch{
		Ref: ref, Type: r.Type, Note: r.Note, Delay: minutes(r.DelayMinutes),
		Condition: r.Condition.Expr, ItemType: r.ItemType, ItemID: r.ItemID,
		AgentID: r.AgentID, ToolName: r.ToolName, ToolArgs: r.ToolArgs, Interval: minutes(r.IntervalMinutes),
		TTL: minutes(r.TTLMinutes), AlwaysWake: r.AlwaysWake,
	}
}

// minutes converts without overflow. What it caps is far past every limit.
func minutes(n float64) time.Duration {
	const most = 1e8
	return time.Duration(math.Round(min(max(n, -most), most) * float64(time.Minute)))
}

// location returns the time zone of a conversation, or nil.
func (s *Service) location(ctx context.Context, ref agent.Ref) (*time.Location, error) {
	if t := agent.TurnFrom(ctx); t != nil && t.Ref == ref && t.Location != nil {
		return t.Location, nil
	}
	if s.config.Location == nil {
		return nil, nil
	}
	zone, err := ask(ctx, func(ctx context.Context) (*time.Location, error) { return s.config.Location(ctx, ref) })
	if err != nil {
		return nil, outage("asking for the conversation's time zone", err)
	}
	return zone, nil
}

// parseFireAt reads an ISO date and time. zone is asked only if it has no offset.
func parseFireAt(text string, zone func() (*time.Location, error)) (time.Time, error) {
	iso := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		for _, offset := range []string{"Z07:00", "Z0700", "Z07"} {
			if t, err := time.Parse(layout+offset, iso); err == nil {
				return t, nil
			}
		}
		if wall, err := time.Parse(layout, iso); err == nil {
			loc, err := zone()
			if err != nil {
				return time.Time{}, err
			}
			return inZone(wall, loc)
		}
	}
	return time.Time{}, invalid("fireAt is %.40q, want an ISO date and time such as 2030-05-17T09:30:00+02:00", text)
}

// inZone returns the one instant at which the clocks in loc show wall.
func inZone(wall time.Time, loc *time.Location) (time.Time, error) {
	if loc == nil {
		return time.Time{}, invalid("fireAt has no offset and the conversation has no time zone; add one such as Z or +02:00, or use delayMinutes")
	}
	var found []time.Time
	for _, near := range []time.Time{wall.Add(-day), wall.Add(day)} {
		_, offset := near.In(loc).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(loc)
		if _, actual := t.Zone(); actual == offset && !slices.ContainsFunc(found, t.Equal) {
			found = append(found, t)
		}
	}
	if len(found) != 1 {
		return time.Time{}, invalid("fireAt is skipped or repeated in %s when the clocks change; add an offset", loc)
	}
	return found[0], nil
}
