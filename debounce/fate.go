package debounce

import (
	"context"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// A Fate is what became of a contact's message or an event.
type Fate struct {
	State   FateState `json:"state"`
	Reason  string    `json:"reason,omitempty"` // why it was ignored, or how its turn failed
	Turn    string    `json:"turn,omitempty"`
	Release string    `json:"release,omitempty"`
}

// FateState is the kind of a [Fate].
type FateState string

const (
	Pending  FateState = "pending"  // waiting, or in a turn that has not ended
	Answered FateState = "answered" // its turn ended well, with or without a reply
	Ignored  FateState = "ignored"  // no turn answered it
	Held     FateState = "held"     // a person took over during its turn
	Failed   FateState = "failed"   // its turn used up its attempts
)

// The reasons for which a message is ignored, besides those in [Route.Off].
const (
	ReasonPaused   = "paused"
	ReasonStale    = "stale_queue_expired" // it was pending for six hours
	ReasonNotInput = "not_input"           // it was imported, or not written by the contact
)

// The reasons for which a conversation pauses by itself.
const (
	ReasonTakeover     = "human_takeover"
	ReasonTooManyTurns = "too_many_turns"
)

// A FateChange reports that some messages went from one fate to another. From
// is zero for new ones. After a lost answer from the store, one may be missed.
type FateChange struct {
	agent.Ref
	From, To Fate
	Messages int
}

// Fate returns what became of the message or event with an id. After
// [Limits.Retention] the id is forgotten, but [Debouncer.History] still has the fate.
func (d *Debouncer) Fate(ctx context.Context, ref agent.Ref, id string) (Fate, error) {
	if err := engine.CheckID("id", id); err != nil {
		return Fate{}, err
	}
	received, woken := idKey(ref, spaceReceived, id), idKey(ref, spaceWake, id)
	return update(ctx, d, ref, engine.On{Also: []store.Key{received, woken}}, func(c *conversation) (Fate, error) {
		var r idRecord
		if !c.tx.Peek(received, &r) && !c.tx.Peek(woken, &r) {
			return Fate{}, fmt.Errorf("%w: no message has the id %q", agent.ErrNotFound, id)
		}
		if r.Batch == 0 {
			return ignored(ReasonNotInput), nil
		}
		if f, ok := c.fate(r.Batch, r.Seq); ok {
			return f, nil
		}
		return Fate{}, fmt.Errorf("%w: the message %q has left the history", agent.ErrNotFound, id)
	})
}

func ignored(reason string) Fate { return Fate{State: Ignored, Reason: reason} }

// fate returns the fate of the input at seq.
func (c *conversation) fate(batchID, seq int64) (Fate, bool) {
	var r fateRecord
	live := func(batches []batch, f Fate) bool {
		i := slices.IndexFunc(batches, func(b batch) bool { return b.ID == batchID })
		if i >= 0 {
			r = fateRecord{Fate: f, First: batches[i].First}
		}
		return i >= 0
	}
	found := live(c.Pending, Fate{State: Pending}) ||
		slices.ContainsFunc(c.Turns, func(t turn) bool { return live(t.Batches, c.fateOf(&t, Pending)) }) ||
		c.tx.Peek(fateKey(c.ref, batchID), &r)
	if seq < r.First {
		return ignored(ReasonStale), true
	}
	return r.Fate, found
}

func (c *conversation) fateOf(t *turn, state FateState) Fate {
	return Fate{State: state, Turn: c.turnID(t), Release: t.Release}
}

// settle gives a batch its fate.
func (c *conversation) settle(b *batch, from, to Fate) {
	c.storeFate(b, to)
	c.observe(from, to, b.Count)
}

func (c *conversation) storeFate(b *batch, f Fate) {
	write := c.tx.Create
	if b.Settled {
		write = c.tx.Put
	}
	write(fateKey(c.ref, b.ID), fateRecord{f, b.First, b.Last})
	b.Settled = true
}

func (c *conversation) observe(from, to Fate, n int) {
	if onFate := c.d.cfg.OnFate; onFate != nil && n > 0 {
		c.tx.After(func() {
			if err := contain.Call(func() error { onFate(FateChange{c.ref, from, to, n}); return nil }); err != nil {
				c.d.db.Log().Error("turnkeep: OnFate failed", "error", err)
			}
		})
	}
}
