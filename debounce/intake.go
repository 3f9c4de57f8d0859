package debounce

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// Receive takes in a message and returns once it is durable. It never waits for
// a turn. A contact's message restarts the window, a human's pauses the agent,
// and any other only joins the history.
//
// A message whose ID the conversation has seen is dropped without error, so
// after an error it is safe to pass it again. One with no ID is always new.
// Too many pending messages are refused with [agent.ErrLimit].
func (d *Debouncer) Receive(ctx context.Context, m agent.Message) error {
	e, err := d.incoming(m)
	if err != nil {
		return err
	}
	route, err := d.resolve(ctx, m.Ref())
	if err != nil {
		return err
	}
	seen := idKey(m.Ref(), spaceReceived, e.ID)
	also := []store.Key{seen}
	if e.Author != agent.FromContact {
		also = append(also, idKey(m.Ref(), spaceSent, e.ID))
	}
	return d.do(ctx, m.Ref(), engine.On{Also: also}, func(c *conversation) error {
		if c.tx.Get(seen, nil) {
			return nil
		}
		r, err := c.receive(e, &route)
		r.At = c.now
		c.tx.Put(seen, r)
		return err
	})
}

func (c *conversation) receive(e agent.Entry, route *Route) (idRecord, error) {
	var b batch
	switch {
	case e.Author != agent.FromContact && c.isEcho(e.Message):
		return idRecord{}, nil
	case e.Author == agent.FromHuman:
		c.receiveHuman(e, route.Channel.Pause)
	case e.Author != agent.FromContact:
		c.log(logEntry{Entry: e})
	case route.Off != "":
		b = c.ignore(e, route.Off)
	case c.paused():
		b = c.receivePaused(e)
	case c.waiting() >= c.d.cfg.MaxPending:
		return idRecord{}, fmt.Errorf("%w: %d messages are pending in this conversation; pass this one again later", agent.ErrLimit, c.waiting())
	default:
		b = *c.enqueue(e, route.Channel.window(c.Window))
	}
	return idRecord{Seq: c.Seq, Batch: b.ID}, nil
}

func (c *conversation) ignore(e agent.Entry, reason string) (b batch) {
	c.admit(e, &b)
	c.settle(&b, Fate{}, ignored(reason))
	return b
}

// waiting counts the contact's messages that no turn has taken.
func (h *head) waiting() (n int) {
	for _, b := range h.Pending {
		if !b.Wake {
			n += b.Count
		}
	}
	return n
}

// Wake has the agent answer an event, such as "the order has shipped", that
// only it sees. The event has no window of its own but joins one that is open,
// and it waits for a pause to end. It is deduplicated by ID, as in Receive.
func (d *Debouncer) Wake(ctx context.Context, event agent.Message) error {
	e, err := d.incoming(event)
	if err != nil {
		return err
	}
	seen := idKey(event.Ref(), spaceWake, e.ID)
	return d.do(ctx, event.Ref(), engine.On{Also: []store.Key{seen}}, func(c *conversation) error {
		if !c.tx.Get(seen, nil) {
			b := c.wake(e)
			c.tx.Put(seen, idRecord{Seq: b.Last, Batch: b.ID, At: c.now})
		}
		return nil
	})
}

// An inbox lets other features wake conversations in their own transitions.
type inbox struct{ d *Debouncer }

func (inbox) Key(ref agent.Ref) store.Key { return headKey(ref) }

func (i inbox) Wake(tx *engine.Tx, event agent.Entry) error {
	return i.d.transition(tx, event.Ref(), headKey(event.Ref()), func(c *conversation) error {
		c.wake(event)
		return nil
	})
}

// Typing reports that the contact is typing, which restarts a window that is open.
func (d *Debouncer) Typing(ctx context.Context, ref agent.Ref) error {
	return d.do(ctx, ref, engine.On{}, func(c *conversation) error {
		if b := c.lastPending(false); b != nil && c.now < b.Closes {
			c.restart(b)
		}
		return nil
	})
}

// Import appends messages of any authors to their conversations' histories, in
// order, without a turn or a pause. They are deduplicated as in Receive, so an
// import that failed midway can be repeated if they have ids.
func (d *Debouncer) Import(ctx context.Context, messages ...agent.Message) error {
	entries := make([]agent.Entry, len(messages))
	for i, m := range messages {
		var err error
		if entries[i], err = d.incoming(m); err != nil {
			return fmt.Errorf("message %d: %w", i, err)
		}
	}
	for len(entries) > 0 {
		// Escaping can make a record six times its message.
		n, size := 0, 0
		for n < min(len(entries), store.MaxTxOps/4) && size < store.MaxTxBytes/12 && entries[n].Ref() == entries[0].Ref() {
			n, size = n+1, size+sizeOf(entries[n].Message)
		}
		if err := d.importRun(ctx, entries[:n]); err != nil {
			return err
		}
		entries = entries[n:]
	}
	return nil
}

func (d *Debouncer) importRun(ctx context.Context, entries []agent.Entry) error {
	ref := entries[0].Ref()
	seen := make([]store.Key, len(entries))
	for i, e := range entries {
		seen[i] = idKey(ref, spaceReceived, e.ID)
	}
	return d.do(ctx, ref, engine.On{Also: seen}, func(c *conversation) error {
		for i, e := range entries {
			if !c.tx.Get(seen[i], nil) {
				c.tx.Put(seen[i], idRecord{Seq: c.log(logEntry{Entry: e}), At: c.now})
			}
		}
		return nil
	})
}

var authors = []agent.Author{agent.FromContact, agent.FromHuman, agent.FromAgent, agent.FromAutomation}

// incoming checks a message from the host and makes it an entry.
func (d *Debouncer) incoming(m agent.Message) (agent.Entry, error) {
	if m.ID == "" {
		m.ID = rand.Text() // a lost answer from the store must not double it
	}
	if m.Author = cmp.Or(m.Author, agent.FromContact); !slices.Contains(authors, m.Author) {
		return agent.Entry{}, fmt.Errorf("%w: author is %q, want one of %q", agent.ErrInvalid, m.Author, authors)
	}
	return agent.Entry{Message: m, Kind: agent.KindMessage}, cmp.Or(engine.CheckID("id", m.ID), d.checkMessage(m))
}
