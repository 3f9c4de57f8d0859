package debounce

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// Begin implements [agent.Backend].
func (a *attempt) Begin(ctx context.Context, e agent.Entry) error {
	e.ID = a.head.effectID(a.id, e.Effect.ID)
	elsewhere := e.Ref() != a.ref
	// A write waits for the store even when failing open.
	mayFailOpen := !e.Effect.Guarded || e.Kind == agent.KindMessage && !elsewhere
	ctx, stop := a.within(ctx)
	defer stop()
	seq, err := untilClear(ctx, func() (int64, error) {
		return a.fenced(ctx, mayFailOpen, func(c *conversation, t *turn) (int64, error) {
			if t.Held && !elsewhere {
				return 0, agent.ErrHeld
			}
			return c.begin(t, e)
		})
	})
	if err == nil && seq == 0 && errors.Is(context.Cause(a.agentCtx), agent.ErrHeld) {
		err = agent.ErrHeld // failing open overrides no hold that is known
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil && a.ctx.Err() != nil {
		err = context.Cause(a.ctx) // finish may have counted it as never run
	}
	a.cut = a.cut || err != nil && a.ctx.Err() != nil
	if errors.Is(err, agent.ErrHeld) {
		a.refused = true
		a.hold(err)
	} else if errors.Is(err, agent.ErrFenced) {
		a.cancel(agent.ErrFenced)
	}
	if err == nil && seq != 0 {
		if a.begun == nil {
			a.begun = map[string]int64{}
		}
		a.begun[e.Effect.ID] = seq
	}
	return err
}

// begin journals a guarded effect of the running turn, and returns its seq.
func (c *conversation) begin(t *turn, e agent.Entry) (int64, error) {
	if !e.Effect.Guarded {
		return 0, nil
	}
	o := c.opening(e.ID) // from a commit whose answer was lost, or an idempotent one
	if len(c.Provisional) > 0 && e.Ref() == c.ref && (o == nil || o.Owner != int64(t.Running)) {
		return 0, errWait
	}
	if o == nil {
		o = c.open(e, 0)
		t.noteEffect(o.Seq)
		if o.Text != "" {
			t.Sends++
		}
	}
	o.Owner = int64(t.Running)
	return o.Seq, nil
}

func (t *turn) noteEffect(seq int64) {
	if t.LastEffect = seq; t.FirstEffect == 0 {
		t.FirstEffect = seq
	}
}

// End implements [agent.Backend].
func (a *attempt) End(_ context.Context, e agent.Entry) error {
	if e.Effect.Guarded {
		return a.end(e, outcome{status: e.Effect.Status, output: e.Effect.Output, text: e.Effect.Error})
	}
	e.ID = a.head.effectID(a.id, e.Effect.ID)
	var tried []int64
	_, err := a.fenced(a.job.Settle(), true, func(c *conversation, t *turn) (int64, error) {
		if c.tx.Doubt && slices.ContainsFunc(tried, func(seq int64) bool {
			var there logEntry
			return c.tx.Peek(logKey(c.ref, seq), &there) && there.ID == e.ID
		}) {
			return 0, nil
		}
		seq := c.log(logEntry{Entry: e})
		if t.noteEffect(seq); !slices.Contains(tried, seq) {
			tried = append(tried, seq)
		}
		return 0, nil
	})
	return err
}

// end records the outcome of a guarded effect, however long the store takes.
func (a *attempt) end(e agent.Entry, out outcome) error {
	a.mu.Lock()
	seq := a.begun[e.Effect.ID]
	a.mu.Unlock()
	if seq == 0 {
		return nil // it failed open
	}
	record := func() error {
		err := a.d.recordOutcome(a.job.Settle(), a.ref, a.head.Epoch, seq, out)
		a.mu.Lock()
		defer a.mu.Unlock()
		if err == nil || errors.Is(err, agent.ErrFenced) {
			delete(a.begun, e.Effect.ID)
		}
		if len(a.begun) == 0 && a.idle != nil {
			close(a.idle)
			a.idle = nil
		}
		return err
	}
	if !a.d.cfg.FailOpen {
		return record()
	}
	done := make(chan error, 1)
	go func() { done <- record() }()
	select {
	case err := <-done:
		return err
	case <-time.After(a.patience()):
		return nil
	}
}

// Send implements [agent.Backend].
func (a *attempt) Send(ctx context.Context, e agent.Entry) ([]string, error) {
	if err := a.d.checkMessage(e.Message); err != nil {
		return nil, err
	}
	m := e.Message
	m.ID = a.head.effectID(a.id, e.Effect.ID)
	ctx, stop := a.within(ctx)
	defer stop()
	unheld, release := contain.Shield(ctx, agent.ErrHeld)
	defer release()

	if m.Ref() != a.ref {
		if err := a.Begin(unheld, e); err != nil {
			return nil, err
		}
		ids, err := a.d.Send(unheld, m)
		out := outcomeOf(ids, err)
		if out.ids = nil; out.status == agent.StatusUnknown && !errors.Is(err, agent.ErrUnknown) {
			out.status = agent.StatusNotSent // as far as this journal goes: the other one knows
		}
		return ids, errors.Join(err, a.end(e, out))
	}
	return retrySend(ctx, func() ([]string, error) {
		if err := a.Begin(ctx, e); err != nil {
			return nil, err
		}
		ids, err := a.d.deliver(unheld, agent.Outgoing{Message: m, Key: m.ID})
		if lost := a.end(e, outcomeOf(ids, err)); lost != nil {
			return nil, unrecorded(lost)
		}
		return ids, err
	})
}

// Typing implements [agent.Backend].
func (a *attempt) Typing(ctx context.Context) error {
	typist, ok := a.d.cfg.Sender.(agent.Typist)
	if !ok {
		return nil
	}
	probe := agent.Entry{Message: agent.Message{Tenant: a.ref.Tenant, Conversation: a.ref.Conversation}, Effect: &agent.Effect{}}
	if err := a.Begin(ctx, probe); err != nil {
		return err
	}
	return contain.Call(func() error { return typist.Typing(ctx, a.ref) })
}

// within returns a context that also ends with the attempt, whatever context
// the agent has passed.
func (a *attempt) within(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	relay := func() { cancel(context.Cause(a.ctx)) }
	if a.ctx.Err() != nil {
		relay()
	}
	unhook := context.AfterFunc(a.ctx, relay)
	return ctx, func() { unhook(); cancel(nil) }
}

// fenced runs f on the attempt's turn, under its fence. It waits for the
// store, unless it may fail open and the host has asked for that.
func (a *attempt) fenced(ctx context.Context, mayFailOpen bool, f func(*conversation, *turn) (int64, error)) (int64, error) {
	failOpen, call := mayFailOpen && a.d.cfg.FailOpen, ctx
	if failOpen {
		var cancel context.CancelFunc
		call, cancel = context.WithTimeout(ctx, a.patience())
		defer cancel()
	}
	seq, err := update(call, a.d, a.ref, engine.On{Persist: !failOpen}, func(c *conversation) (int64, error) {
		if err := a.job.Fence(c.tx); err != nil {
			return 0, err
		}
		return f(c, c.current())
	})
	unreachable := errors.Is(err, agent.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)
	switch {
	case errors.Is(err, engine.ErrErasing):
		return 0, agent.ErrFenced
	case failOpen && unreachable && ctx.Err() == nil && time.Now().Before(a.job.Expires()):
		return 0, nil
	}
	return seq, err
}

// patience is how long a turn that fails open waits for the store.
func (a *attempt) patience() time.Duration { return a.d.cfg.Lease / 15 }

// recordOutcome closes the entry at seq, unless its conversation was erased.
func (d *Debouncer) recordOutcome(ctx context.Context, ref agent.Ref, epoch string, seq int64, out outcome) error {
	err := d.do(ctx, ref, engine.On{Also: out.keys(ref, seq), Persist: true}, func(c *conversation) error {
		if c.Epoch != epoch {
			return engine.ErrErasing
		}
		c.close(seq, out)
		return nil
	})
	if errors.Is(err, engine.ErrErasing) {
		return agent.ErrFenced
	}
	return err
}

// untilClear repeats f while it must wait for an earlier send.
func untilClear[T any](ctx context.Context, f func() (T, error)) (T, error) {
	for try := 1; ; try++ {
		v, err := f()
		if !errors.Is(err, errWait) {
			return v, err
		}
		if err := engine.Sleep(ctx, engine.Backoff(try, 5*time.Millisecond, 100*time.Millisecond)); err != nil {
			return v, err
		}
	}
}
