package debounce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

const (
	ratePeriod   = 15 * time.Minute
	firstBackoff = time.Second
	lastBackoff  = time.Minute
)

// A tally counts the turns that began within a second.
type tally struct {
	At engine.Instant `json:"t"`
	N  int            `json:"n"`
}

// current returns the turn that is running or waiting for its retry, or nil.
func (h *head) current() *turn {
	if len(h.Turns) == 0 {
		return nil
	}
	return &h.Turns[0]
}

// start readies the turn that is due for an attempt under lease, or returns nil
// if there is none to make. unrouted is the error that came instead of a route.
func (c *conversation) start(lease store.Version, route *Route, unrouted error) *turn {
	if t := c.current(); t != nil && t.Running == lease {
		return t // this transition has committed before
	} else if t != nil && t.Running != 0 {
		c.recoverTurn(t)
	}
	due := c.turnDue()
	if !reached(due, c.now) {
		return nil
	}
	t := c.current()
	switch {
	case t != nil && route.Off != "":
		c.endTurn(0, ignored(route.Off))
		return nil
	case t != nil && t.Began.Add(staleAfter) <= c.now:
		c.endTurn(0, ignored(ReasonStale))
		return nil
	case t == nil:
		if t = c.newTurn(due, route.Off); t == nil {
			return nil
		}
	}
	if unrouted == nil && !t.Pinned {
		t.AgentID, t.Release = route.AgentID, route.Release
		if releases := c.d.db.Releases; releases != nil && t.AgentID != "" && t.Release == "" {
			t.Release, unrouted = releases.Pin(c.tx, t.AgentID)
		}
		t.Pinned = unrouted == nil
	}
	if unrouted != nil {
		c.failAttempt(t, contain.Text(unrouted), 0)
		return nil
	}
	t.Running = lease
	return t
}

// recoverTurn cleans up after an attempt that lost its lease.
func (c *conversation) recoverTurn(t *turn) {
	c.stopAttempt(t)
	switch {
	case t.Held:
		c.endHeld(0)
	case c.d.db.FailedSince(c.d.db.Clock().Now().Add(-2 * c.d.cfg.Lease)):
		// It could not renew its lease, and that was not its fault.
	default:
		c.failAttempt(t, "the attempt was interrupted", 0)
		if retry := c.current(); retry != nil {
			retry.Due = c.now // waiting out the lease was its backoff
		}
	}
}

// newTurn makes a turn of the input that is ready, unless it is to be ignored.
func (c *conversation) newTurn(due engine.Instant, off string) *turn {
	if off == "" && !c.withinRate() {
		c.pause(never, ReasonTooManyTurns, "")
		return nil
	}
	ready := c.dropStale(c.takePending(func(b batch) bool { return b.Closes <= c.now }))
	if off != "" {
		for _, b := range ready {
			c.settle(&b, Fate{State: Pending}, ignored(off))
		}
	}
	if off != "" || len(ready) == 0 {
		return nil
	}
	if n := len(c.Starts); n > 0 && c.Starts[n-1].At.Add(time.Second) > c.now {
		c.Starts[n-1].N++
	} else {
		c.Starts = append(c.Starts, tally{c.now, 1})
	}
	c.TurnNo++
	c.Turns = []turn{{No: c.TurnNo, Batches: ready, Began: c.now, Due: due}}
	return c.current()
}

func (c *conversation) withinRate() bool {
	c.Starts = slices.DeleteFunc(c.Starts, func(t tally) bool { return t.At.Add(ratePeriod) <= c.now })
	n := 0
	for _, t := range c.Starts {
		n += t.N
	}
	return n < c.d.cfg.MaxTurns
}

// endAttempt records the agent's result. A blameless failure uses no attempt.
func (c *conversation) endAttempt(t *turn, err error, blameless bool) {
	c.stopAttempt(t)
	switch {
	case t.Held && (err != nil || t.Sends == 0):
		c.endHeld(0)
	case err == nil:
		c.endTurn(0, c.fateOf(t, Answered))
	case blameless:
		t.Due = c.now
	default:
		var wait time.Duration
		if notSent, ok := errors.AsType[*agent.NotSentError](err); ok {
			wait = min(notSent.RetryAfter, time.Hour)
		}
		c.failAttempt(t, contain.Text(err), wait)
	}
}

// stopAttempt notes that nothing runs t any more. What it had begun is unknown,
// but for what the next attempt may safely run again.
func (c *conversation) stopAttempt(t *turn) {
	c.abandon(func(o opening) bool { return o.Deadline == 0 && !o.Idempotent })
	for i, o := range c.Open {
		c.Open[i].Ran = o.Idempotent
	}
	t.Running = 0
}

// failAttempt has the current turn retried, not before wait, or else fails it.
func (c *conversation) failAttempt(t *turn, reason string, wait time.Duration) {
	t.Failures++
	t.Error = reason
	if t.Failures < c.d.cfg.Attempts {
		t.Due = c.now.Add(max(wait, engine.Backoff(t.Failures, firstBackoff, lastBackoff)))
		return
	}
	f := c.fateOf(t, Failed)
	f.Reason = reason
	failed := c.endTurn(0, f)
	c.Failed++
	c.tx.Create(key(c.ref, kindFailed, f.Turn), &failed)
	c.tell(agent.NoticeFailed, f.Turn, reason)
}

// endTurn removes the ith turn and gives its input a fate.
func (c *conversation) endTurn(i int, f Fate) turn {
	t := c.Turns[i]
	c.Turns = slices.Delete(c.Turns, i, i+1)
	for j := range t.Batches {
		c.settle(&t.Batches[j], Fate{State: Pending}, f)
	}
	if i == 0 {
		c.abandon(func(o opening) bool { return o.Deadline == 0 })
	}
	return t
}

// endHeld ends the ith turn for a pause. If it said nothing, its events wait for
// another turn, and so does input that Resume has asked for meanwhile.
func (c *conversation) endHeld(i int) {
	t := &c.Turns[i]
	silent := t.Sends == 0
	t.Batches = slices.DeleteFunc(t.Batches, func(b batch) bool {
		waits := silent && (b.Wake || t.Requeue && b.Last > c.LastHuman)
		if waits {
			b.Freed = c.now
			c.Pending = append(c.Pending, b)
		}
		return waits
	})
	for _, b := range c.endTurn(i, c.fateOf(t, Held)).Batches {
		if !b.Wake {
			c.leaveUnanswered(b, silent)
		}
	}
}

// Requeue gives a failed turn a new set of attempts, on the agent's present
// release. It keeps its id and its journal, so nothing that it did is repeated.
// A paused conversation refuses with [agent.ErrConflict].
func (d *Debouncer) Requeue(ctx context.Context, ref agent.Ref, turnID string) error {
	if err := engine.CheckID("turn", turnID); err != nil {
		return err
	}
	k := key(ref, kindFailed, turnID)
	return d.do(ctx, ref, engine.On{Once: true, Also: []store.Key{k}}, func(c *conversation) error {
		var t turn
		if !c.tx.Get(k, &t) {
			return fmt.Errorf("%w: no failed turn has the id %q", agent.ErrNotFound, turnID)
		}
		if c.paused() {
			return fmt.Errorf("%w: the conversation is paused; resume it first", agent.ErrConflict)
		}
		c.tx.Delete(k)
		c.Failed--
		t.Failures, t.Pinned, t.Began, t.Due = 0, false, c.now, c.now
		c.Turns = append(c.Turns, t)
		c.observe(c.fateOf(&t, Failed), Fate{State: Pending}, count(t.Batches))
		return nil
	})
}
