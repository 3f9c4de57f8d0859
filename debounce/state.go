package debounce

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// State is a conversation as it is now.
type State struct {
	agent.Ref

	// Pending counts the messages and events whose fate is [Pending]. Due is
	// when their next attempt may start, or zero if a pause stands in the way.
	Pending int       `json:"pending"`
	Due     time.Time `json:"due,omitzero"`

	// Turn is the id of the turn that is running or waiting for its retry, and
	// LastError how its last attempt failed.
	Turn      string `json:"turn,omitempty"`
	LastError string `json:"lastError,omitempty"`

	Paused      bool      `json:"paused"`
	PausedUntil time.Time `json:"pausedUntil,omitzero"` // zero for until resumed
	PauseReason string    `json:"pauseReason,omitempty"`

	// ReplyDelay is the conversation's own window, or nil.
	ReplyDelay *time.Duration `json:"-"`

	Failed  []string      `json:"failed,omitempty"`  // turns for [Debouncer.Requeue]
	Unknown []agent.Entry `json:"unknown,omitempty"` // effects for [Debouncer.ResolveUnknown]
}

// State returns a conversation's state, or [agent.ErrNotFound] if nothing is
// stored about it.
func (d *Debouncer) State(ctx context.Context, ref agent.Ref) (State, error) {
	h, err := update(ctx, d, ref, engine.On{}, func(c *conversation) (head, error) {
		if !c.exists {
			return head{}, fmt.Errorf("%w: conversation %q", agent.ErrNotFound, ref.Conversation)
		}
		return c.head, nil
	})
	if err != nil {
		return State{}, err
	}
	s := State{
		Ref: ref, Pending: count(h.Pending), Due: h.turnDue().Time(), ReplyDelay: h.Window,
		Paused: h.paused(), PausedUntil: h.Pause.ends().Time(), PauseReason: h.Pause.Reason,
	}
	for _, t := range h.Turns {
		s.Pending += count(t.Batches)
	}
	if t := h.current(); t != nil {
		s.Turn, s.LastError = h.turnID(t), t.Error
	}
	if h.Failed > 0 {
		err = d.db.Each(ctx, engine.Under(prefix(ref, kindFailed), 0), func(records []store.Record) (bool, error) {
			for _, t := range engine.DecodeAll[turn](ctx, d.db, records) {
				s.Failed = append(s.Failed, h.turnID(&t))
			}
			return true, nil
		})
	}
	if h.Unknown > 0 && err == nil {
		s.Unknown, err = d.unknown(ctx, ref)
	}
	return s, err
}

// SetReplyDelay gives a conversation a window of its own, 0 to 60 s, from its
// next message on. nil returns it to the channel's.
func (d *Debouncer) SetReplyDelay(ctx context.Context, ref agent.Ref, window *time.Duration) error {
	if err := checkWindow("the reply delay", window); err != nil {
		return err
	}
	return d.do(ctx, ref, engine.On{}, func(c *conversation) error {
		c.Window = window
		return nil
	})
}

// A Filter selects conversations in [Debouncer.Conversations].
type Filter string

const (
	All         Filter = ""
	OnlyPaused  Filter = "paused"
	OnlyFailed  Filter = "failed"  // with a turn that failed
	OnlyUnknown Filter = "unknown" // with an unknown outcome
)

// filters are those with an index, in the order of [head.flags].
var filters = [...]Filter{OnlyPaused, OnlyFailed, OnlyUnknown}

// Conversations returns a page of a tenant's conversations in the order of their
// ids, and the cursor of the next page. A pause that has run out leaves the list
// when a worker gets to it.
func (d *Debouncer) Conversations(ctx context.Context, tenant string, f Filter, page agent.Page) (_ []agent.Ref, next string, _ error) {
	if err := engine.CheckTenant(tenant); err != nil {
		return nil, "", err
	}
	under := engine.Key(tenant, kindFlag, string(f))
	if f == All {
		under = engine.Key(tenant, kindHead)
	} else if !slices.Contains(filters[:], f) {
		return nil, "", fmt.Errorf("%w: filter is %q, want none or one of %q", agent.ErrInvalid, f, filters)
	}
	records, next, err := d.db.List(ctx, under, page, engine.Ascending)
	refs := make([]agent.Ref, len(records))
	for i, r := range records {
		refs[i] = refOf(r.Key)
	}
	return refs, next, err
}
