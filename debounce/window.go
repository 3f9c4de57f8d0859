package debounce

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// admit logs a contact's message or an event as part of b, which may be new.
func (c *conversation) admit(e agent.Entry, b *batch) {
	if b.ID == 0 {
		*b = batch{ID: c.Seq + 1, First: c.Seq + 1, Opened: c.now, Wake: e.Kind == agent.KindEvent}
	}
	entry := logEntry{Entry: e, Batch: b.ID}
	if t := c.current(); t != nil {
		entry.During = c.turnID(t)
	}
	b.Last = c.log(entry)
	b.Count++
}

// enqueue adds a contact's message to the pending input and restarts the window.
func (c *conversation) enqueue(e agent.Entry, window time.Duration) *batch {
	b := c.lastPending(false)
	// A window closes before a message of the same instant is taken.
	if b == nil || b.Closes == c.now && b.Window > 0 && c.current() == nil {
		b = c.newPending()
	}
	c.admit(e, b)
	b.Window = window
	c.restart(b)
	if !b.Urgent && (e.Urgent || b.Count >= c.d.cfg.MaxBatch) {
		b.Urgent, b.Closes = true, min(b.Closes, c.now)
	}
	c.observe(Fate{}, Fate{State: Pending}, 1)
	return b
}

// wake adds an event to the pending input.
func (c *conversation) wake(e agent.Entry) *batch {
	b := c.lastPending(true)
	if b == nil {
		b = c.newPending()
	}
	e.Kind, e.Author = agent.KindEvent, agent.FromAutomation
	c.admit(e, b)
	c.observe(Fate{}, Fate{State: Pending}, 1)
	return b
}

func (c *conversation) restart(b *batch) {
	if !b.Urgent {
		longest := cmp.Or(c.d.cfg.MaxWait, max(time.Minute, 5*b.Window))
		b.Closes = min(c.now.Add(b.Window), b.Opened.Add(longest))
	}
}

// lastPending returns the batch that new input of a kind can join, or nil.
func (h *head) lastPending(wake bool) *batch {
	for i := range slices.Backward(h.Pending) {
		if b := &h.Pending[i]; b.Wake == wake && !b.Settled {
			return b
		}
	}
	return nil
}

func (h *head) newPending() *batch {
	h.Pending = append(h.Pending, batch{})
	return &h.Pending[len(h.Pending)-1]
}

// turnDue returns when the next attempt may start, or 0 if none may.
func (h *head) turnDue() engine.Instant {
	t := h.current()
	switch {
	case t != nil && t.Running != 0:
		return t.Due // whoever else finds it so must clean up after it
	case len(h.Provisional) > 0:
		return 0
	case t != nil:
		return t.Due
	case h.paused():
		return 0
	}
	var closes, woken engine.Instant
	for _, b := range h.Pending {
		if b.Wake {
			woken = earliest(woken, max(b.Opened, b.Freed))
		} else {
			closes = earliest(closes, b.Closes)
		}
	}
	return cmp.Or(closes, woken) // an event waits for a window that is open
}

// takePending removes and returns the pending batches that match.
func (h *head) takePending(match func(batch) bool) (taken []batch) {
	h.Pending = slices.DeleteFunc(h.Pending, func(b batch) bool {
		if match(b) {
			taken = append(taken, b)
		}
		return match(b)
	})
	return taken
}

// dropStale ignores the input that has waited too long, and returns the rest.
func (c *conversation) dropStale(batches []batch) []batch {
	stale := func(b *batch, at engine.Instant) bool { return max(at, b.Freed).Add(staleAfter) <= c.now }
	fresh := batches[:0]
	for _, b := range batches {
		whole, dropped := b, 0
		for stale(&b, b.Opened) && b.First <= b.Last {
			var e logEntry
			if c.tx.Peek(logKey(c.ref, b.First), &e) && e.Batch == b.ID {
				if !stale(&b, engine.InstantOf(e.At)) {
					break
				}
				dropped++
			}
			b.First++
		}
		if b.First > b.Last {
			c.settle(&whole, Fate{State: Pending}, ignored(ReasonStale))
			continue
		}
		b.Count -= dropped
		c.observe(Fate{State: Pending}, ignored(ReasonStale), dropped)
		fresh = append(fresh, b)
	}
	return fresh
}

// count returns the number of messages in the batches.
func count(batches []batch) (n int) {
	for _, b := range batches {
		n += b.Count
	}
	return n
}
