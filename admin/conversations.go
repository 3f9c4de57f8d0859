package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/monitor"
)

type conversations struct {
	rt         *turnkeep.Runtime
	eraseHosts func(context.Context, agent.Ref) error // or nil
}

type conversationRef struct {
	ConversationID string `json:"conversationId"`
}

func (c conversationRef) in(tenant string) agent.Ref {
	return agent.Ref{Tenant: tenant, Conversation: c.ConversationID}
}

// find fails with [agent.ErrNotFound] unless a conversation has a state or a
// monitor. In Go any id names a conversation; here a mistyped one is refused.
func (c conversations) find(ctx context.Context, ref agent.Ref) error {
	_, missing := c.rt.State(ctx, ref)
	if !errors.Is(missing, agent.ErrNotFound) {
		return missing
	}
	armed, _, err := c.rt.Monitors.List(ctx, ref.Tenant, monitor.Filter{Conversation: ref.Conversation}, agent.Page{Limit: 1})
	if err != nil || len(armed) > 0 {
		return err
	}
	return missing
}

type conversationQuery struct {
	Filter debounce.Filter `json:"filter,omitempty"`
	paging
}

type conversationList struct {
	Conversations []conversationRef `json:"conversations"`
	more
}

func (c conversations) list(ctx context.Context, tenant string, req conversationQuery) (conversationList, error) {
	refs, next, err := c.rt.Conversations(ctx, tenant, req.Filter, req.page())
	return conversationList{convert(refs, func(r agent.Ref) conversationRef { return conversationRef{r.Conversation} }), more{next}}, err
}

// conversation is a [debounce.State] under the names that requests use.
type conversation struct {
	conversationRef
	Pending      int           `json:"pending" jsonschema:"Messages and events that wait for a turn or are in one."`
	Due          time.Time     `json:"due,omitzero" jsonschema:"When their next attempt may start."`
	TurnID       string        `json:"turnId,omitempty" jsonschema:"The turn that is running or waiting for its retry."`
	LastError    string        `json:"lastError,omitempty" jsonschema:"How that turn's last attempt failed."`
	Paused       bool          `json:"paused"`
	PausedUntil  time.Time     `json:"pausedUntil,omitzero" jsonschema:"Absent if the pause lasts until it is resumed."`
	PauseReason  string        `json:"pauseReason,omitempty"`
	ReplyDelayMS *int64        `json:"replyDelayMs,omitempty" jsonschema:"Absent if the channel's applies."`
	FailedTurns  []string      `json:"failedTurnIds" jsonschema:"For requeueTurn."`
	Unknown      []agent.Entry `json:"unknown" jsonschema:"Sends and writes that may or may not have happened, for resolveUnknown."`
}

func (c conversations) state(ctx context.Context, tenant string, req conversationRef) (conversation, error) {
	s, err := c.rt.State(ctx, req.in(tenant))
	state := conversation{
		conversationRef: req, Pending: s.Pending, Due: s.Due, TurnID: s.Turn, LastError: s.LastError,
		Paused: s.Paused, PausedUntil: s.PausedUntil, PauseReason: s.PauseReason,
		FailedTurns: s.Failed, Unknown: convert(s.Unknown, withoutPayload),
	}
	if s.ReplyDelay != nil {
		state.ReplyDelayMS = new(s.ReplyDelay.Milliseconds())
	}
	return state, err
}

// withoutPayload leaves out what went into a call or a note and what came of
// it, where header values, minted tokens and a model's reasoning can be.
func withoutPayload(e agent.Entry) agent.Entry {
	if e.Effect != nil && e.Kind != agent.KindMessage {
		effect := *e.Effect
		effect.Input, effect.Output = nil, nil
		e.Effect = &effect
	}
	return e
}

type historyRequest struct {
	conversationRef
	paging
}

type history struct {
	Entries []debounce.Item `json:"entries"`
	more
}

func (c conversations) history(ctx context.Context, tenant string, req historyRequest) (h history, err error) {
	h.Entries, h.NextCursor, err = c.rt.History(ctx, req.in(tenant), req.page())
	if err == nil && len(h.Entries) == 0 {
		err = c.find(ctx, req.in(tenant))
	}
	for i, item := range h.Entries {
		h.Entries[i].Entry = withoutPayload(item.Entry)
	}
	return h, err
}

type messageRef struct {
	conversationRef
	MessageID string `json:"messageId" jsonschema:"The provider's id for the message."`
}

func (c conversations) fate(ctx context.Context, tenant string, req messageRef) (debounce.Fate, error) {
	return c.rt.Fate(ctx, req.in(tenant), req.MessageID)
}

// change applies f to a conversation that exists. It answers with no state,
// because its caller may not be allowed to read any.
func (c conversations) change(ctx context.Context, ref agent.Ref, f func(agent.Ref) error) (none, error) {
	if err := c.find(ctx, ref); err != nil {
		return none{}, err
	}
	return none{}, f(ref)
}

type pauseRequest struct {
	conversationRef
	Minutes *int   `json:"minutes,omitempty" jsonschema:"1 to 525,600. Without it the pause lasts until it is resumed."`
	Reason  string `json:"reason,omitempty"`
}

func (c conversations) pause(ctx context.Context, tenant string, req pauseRequest) (none, error) {
	const year = 365 * 24 * 60
	length := debounce.UntilResumed
	if m := req.Minutes; m != nil {
		if *m < 1 || *m > year {
			return none{}, fmt.Errorf("%w: minutes is %d, want 1 to %d, or none to pause until resumed", agent.ErrInvalid, *m, year)
		}
		length = time.Duration(*m) * time.Minute
	}
	return c.change(ctx, req.in(tenant), func(ref agent.Ref) error { return c.rt.Pause(ctx, ref, length, req.Reason) })
}

type resumeRequest struct {
	conversationRef
	Requeue bool `json:"requeue,omitzero" jsonschema:"Have the agent answer what the contact wrote after the last human message."`
}

func (c conversations) resume(ctx context.Context, tenant string, req resumeRequest) (none, error) {
	return c.change(ctx, req.in(tenant), func(ref agent.Ref) error {
		return c.rt.Resume(ctx, ref, debounce.ResumeOptions{Requeue: req.Requeue})
	})
}

type replyDelayRequest struct {
	conversationRef
	DelayMS *int32 `json:"delayMs,omitempty" jsonschema:"0 to 60,000. Without it the channel's applies again."`
}

func (c conversations) setReplyDelay(ctx context.Context, tenant string, req replyDelayRequest) (none, error) {
	var window *time.Duration
	if req.DelayMS != nil {
		window = new(time.Duration(*req.DelayMS) * time.Millisecond)
	}
	return c.change(ctx, req.in(tenant), func(ref agent.Ref) error { return c.rt.SetReplyDelay(ctx, ref, window) })
}

type turnRef struct {
	conversationRef
	TurnID string `json:"turnId"`
}

func (c conversations) requeue(ctx context.Context, tenant string, req turnRef) (none, error) {
	return none{}, c.rt.Requeue(ctx, req.in(tenant), req.TurnID)
}

type resolveRequest struct {
	conversationRef
	EntryID  string `json:"entryId" jsonschema:"The id of an entry in the conversation's unknown."`
	Happened bool   `json:"happened"`
}

func (c conversations) resolve(ctx context.Context, tenant string, req resolveRequest) (none, error) {
	return none{}, c.rt.ResolveUnknown(ctx, req.in(tenant), req.EntryID, req.Happened)
}

// erase goes ahead whatever find says: a conversation may be damaged, or be a
// phone call that has left nothing but runs of app tools.
func (c conversations) erase(ctx context.Context, tenant string, req conversationRef) (none, error) {
	found := c.find(ctx, req.in(tenant))
	if err := c.thenHosts(ctx, req.in(tenant), c.rt.Erase(ctx, req.in(tenant))); err != nil || !errors.Is(found, agent.ErrNotFound) {
		return none{}, err
	}
	return none{}, fmt.Errorf("%w had no messages or monitors; nothing is stored under its id now", found)
}

type eraseTenantRequest struct {
	Tenant string `json:"tenant" jsonschema:"The caller's own tenant, to confirm. It is empty on a host with one tenant."`
}

func (c conversations) eraseTenant(ctx context.Context, tenant string, req eraseTenantRequest) (none, error) {
	if req.Tenant != tenant {
		return none{}, fmt.Errorf("%w: tenant %.100q; a caller can erase only its own", agent.ErrNotFound, req.Tenant)
	}
	return none{}, c.thenHosts(ctx, agent.Ref{Tenant: tenant}, c.rt.EraseTenant(ctx, tenant))
}

// thenHosts erases the host's records, unless erasing the runtime's gave an error.
func (c conversations) thenHosts(ctx context.Context, ref agent.Ref, err error) error {
	if err != nil || c.eraseHosts == nil {
		return err
	}
	return c.eraseHosts(ctx, ref)
}
