package debounce

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// A conversation is a head inside a transition. Its methods are the rules: they
// change the head and the records around it, and do no I/O.
type conversation struct {
	head
	d      *Debouncer
	tx     *engine.Tx
	ref    agent.Ref
	now    engine.Instant
	exists bool
}

// transition runs f on a conversation that has been brought up to the present,
// and stores what changed. k is its headKey.
func (d *Debouncer) transition(tx *engine.Tx, ref agent.Ref, k store.Key, f func(*conversation) error) error {
	c := &conversation{d: d, tx: tx, ref: ref, now: engine.InstantOf(tx.Now)}
	if c.exists = tx.Get(k, &c.head); !c.exists {
		c.Epoch = newEpoch()
	}
	if c.Erasing {
		return engine.ErrErasing
	}
	before := c.flags()
	c.expireProvisional()
	c.expireOpenings()
	c.expireUnechoed()
	c.expirePause()
	if err := f(c); err != nil {
		return err
	}
	for i, raised := range c.flags() {
		if raised && !before[i] {
			tx.Create(flagKey(ref, filters[i]), struct{}{})
		} else if before[i] && !raised {
			tx.Delete(flagKey(ref, filters[i]))
		}
	}
	if c.blank() {
		tx.Delete(k)
		return nil
	}
	tx.Save(k, &c.head)
	tx.Schedule(k, turnQueue, c.due().Time())
	return nil
}

func newEpoch() string { return rand.Text()[:16] }

// update runs f as a transition of its own. on needs neither the tenant nor the head.
func update[T any](ctx context.Context, d *Debouncer, ref agent.Ref, on engine.On, f func(*conversation) (T, error)) (result T, err error) {
	if err := engine.CheckRef(ref); err != nil {
		return result, err
	}
	k := headKey(ref)
	on.Tenant, on.Keys = ref.Tenant, []store.Key{k}
	return engine.Update(ctx, d.db, on, func(tx *engine.Tx) (result T, err error) {
		err = d.transition(tx, ref, k, func(c *conversation) (err error) {
			result, err = f(c)
			return err
		})
		return result, err
	})
}

// do is update without a result.
func (d *Debouncer) do(ctx context.Context, ref agent.Ref, on engine.On, f func(*conversation) error) error {
	_, err := update(ctx, d, ref, on, func(c *conversation) (struct{}, error) { return struct{}{}, f(c) })
	return err
}

// finish runs f as the transition that gives up a job's lease.
func (d *Debouncer) finish(job *engine.Job, ref agent.Ref, f func(*conversation)) error {
	return job.Finish(func(tx *engine.Tx) error {
		return d.transition(tx, ref, job.Key, func(c *conversation) error {
			f(c)
			return nil
		})
	})
}

// blank reports whether there is nothing to remember about the conversation.
func (h *head) blank() bool { return h.Seq == 0 && h.Window == nil && !h.paused() && h.SweepAt == 0 }

// flags says under which filters the conversation is listed.
func (h *head) flags() [len(filters)]bool {
	return [...]bool{h.paused(), h.Failed > 0, h.Unknown > 0}
}

// due returns when a worker must next look at the conversation.
func (h *head) due() engine.Instant {
	at := earliest(h.turnDue(), h.Pause.ends(), h.SweepAt)
	for _, p := range h.Provisional {
		at = earliest(at, p.At.Add(provisionalWait))
	}
	for _, o := range h.Open {
		at = earliest(at, o.Deadline)
	}
	return at
}

// log appends an entry to the history and returns its seq.
func (c *conversation) log(e logEntry) int64 {
	c.Seq++
	e.Seq, e.At, e.Tenant = c.Seq, c.tx.Now, ""
	if e.Conversation == c.ref.Conversation {
		e.Conversation = ""
	}
	c.tx.Create(logKey(c.ref, c.Seq), &e)
	c.planSweep(c.d.cfg.shortestRetention())
	return c.Seq
}

func (c *conversation) planSweep(after time.Duration) {
	c.SweepAt = earliest(c.SweepAt, c.now.Add(after))
}
