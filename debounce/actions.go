package debounce

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/turnkeep/turnkeep/agent"
)

// The names of the actions with which an agent manages its own conversation.
const (
	ActionSetReplyDelay = "actions/agent/lifecycle/session/set_reply_delay"
	ActionPause         = "actions/agent/lifecycle/session/pause"
)

// ReplyDelayAction returns the action with which an agent sets its
// conversation's window. Its input is {"delayMs": 0 to 60000}, or null there to
// return to the channel's.
func (d *Debouncer) ReplyDelayAction() agent.Action {
	type input struct {
		DelayMs json.RawMessage `json:"delayMs"`
	}
	return sessionAction(ActionSetReplyDelay, "Set how long to wait for further messages before answering.",
		`{"type":"object","additionalProperties":false,"required":["delayMs"],"properties":{
			"delayMs":{"type":["integer","null"],"minimum":0,"maximum":60000,"description":"Milliseconds; null restores the channel's setting."}}}`,
		func(ctx context.Context, ref agent.Ref, in input) error {
			var ms *float64
			if err := json.Unmarshal(in.DelayMs, &ms); err != nil {
				return fmt.Errorf("%w: delayMs must be a number or null", agent.ErrInvalid)
			}
			if ms == nil {
				return d.SetReplyDelay(ctx, ref, nil)
			}
			window, err := whole("delayMs", *ms, time.Millisecond, 0, maxWindow)
			if err != nil {
				return err
			}
			return d.SetReplyDelay(ctx, ref, &window)
		})
}

// PauseAction returns the action with which an agent hands its conversation to
// the team. Its input is {"minutes": 1 to 10080, "reason": text}; without
// minutes the pause lasts until it is resumed. The rest of the turn goes on.
func (d *Debouncer) PauseAction() agent.Action {
	type input struct {
		Minutes *float64 `json:"minutes"`
		Reason  string   `json:"reason"`
	}
	return sessionAction(ActionPause, "Stop answering this conversation, so that a person can.",
		`{"type":"object","additionalProperties":false,"properties":{
			"minutes":{"type":"integer","minimum":1,"maximum":10080,"description":"Leave out to pause until a person resumes."},
			"reason":{"type":"string","maxLength":250}}}`,
		func(ctx context.Context, ref agent.Ref, in input) (err error) {
			length := UntilResumed
			if in.Minutes != nil {
				if length, err = whole("minutes", *in.Minutes, time.Minute, time.Minute, maxPause); err != nil {
					return err
				}
			}
			return d.Pause(ctx, ref, length, in.Reason)
		})
}

func sessionAction[In any](name, description, schema string, run func(context.Context, agent.Ref, In) error) agent.Action {
	return agent.Action{
		Name: name, Description: description, Schema: json.RawMessage(schema), Class: agent.Write, Idempotent: true,
		Run: func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
			t := agent.TurnFrom(ctx)
			if t == nil {
				return nil, fmt.Errorf("%w: %s runs only in a turn", agent.ErrInvalid, name)
			}
			var in In
			dec := json.NewDecoder(bytes.NewReader(input))
			dec.DisallowUnknownFields()
			if err := dec.Decode(&in); err != nil && len(input) > 0 {
				return nil, fmt.Errorf("%w: the input of %s: %w", agent.ErrInvalid, name, err)
			}
			if err := run(ctx, t.Ref, in); err != nil {
				return nil, err
			}
			return json.RawMessage(`{"ok":true}`), nil
		},
	}
}

// whole converts a whole number of units within bounds.
func whole(field string, n float64, unit, least, most time.Duration) (time.Duration, error) {
	if n != math.Trunc(n) || n < float64(least/unit) || n > float64(most/unit) {
		return 0, fmt.Errorf("%w: %s is %v, want a whole number from %d to %d", agent.ErrInvalid, field, n, least/unit, most/unit)
	}
	return time.Duration(n) * unit, nil
}
