package debounce

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

const (
	sendTimeout  = time.Minute
	sendTries    = 4
	longestDelay = time.Minute // a provider that asks for more gets it between attempts
	sendBackoff  = 250 * time.Millisecond

	// recordGrace is how long after sendTimeout an outcome may still be recorded.
	recordGrace = 15 * time.Second

	// withdrawGrace is how long a caller who has given up is kept waiting.
	withdrawGrace = time.Second
)

// Send sends a message of the host's own, as automation, and returns the
// provider's ids. It starts no pause and no pause stops it. The message joins
// the history, and its echo is recognised.
//
// A second call with the same ID sends nothing and returns the first one's
// result, unless that was an [agent.NotSentError].
func (d *Debouncer) Send(ctx context.Context, m agent.Message) (ids []string, err error) {
	m.Author = agent.FromAutomation
	e, err := d.incoming(m)
	switch {
	case err != nil:
		return nil, err
	case d.cfg.Sender == nil:
		return nil, fmt.Errorf("%w: sending needs Config.Sender", agent.ErrInvalid)
	case m.Text == "" && len(m.Parts) == 0:
		return nil, fmt.Errorf("%w: the message has no text and no parts", agent.ErrInvalid)
	}
	e.Effect = &agent.Effect{ID: e.ID, Class: agent.Send, Guarded: true, Status: agent.StatusBegun}
	seen, owner := idKey(m.Ref(), spaceAutomation, e.ID), -1-rand.Int64() // leases are positive
	return retrySend(ctx, func() ([]string, error) {
		b, err := untilClear(ctx, func() (begun, error) {
			return update(ctx, d, m.Ref(), engine.On{Also: []store.Key{seen}}, func(c *conversation) (begun, error) {
				return c.beginAutomation(e, seen, owner)
			})
		})
		if err != nil {
			d.withdraw(ctx, m.Ref(), owner)
			return nil, err
		}
		if b.earlier != nil {
			return resultOf(b.earlier)
		}
		ids, err := d.deliver(ctx, agent.Outgoing{Message: e.Message, Key: b.key})
		settle, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordGrace)
		defer cancel()
		if lost := d.recordOutcome(settle, m.Ref(), b.epoch, b.seq, outcomeOf(ids, err)); lost != nil {
			return nil, unrecorded(lost)
		}
		return ids, err
	})
}

// unrecorded is the error of a send whose outcome the journal did not take.
func unrecorded(err error) error {
	return fmt.Errorf("%w: recording the send: %w", agent.ErrUnknown, err)
}

// withdraw takes back a send that may have been journalled for a caller who
// never learnt of it. If that fails too, the send ends unknown.
func (d *Debouncer) withdraw(ctx context.Context, ref agent.Ref, owner int64) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawGrace)
	defer cancel()
	_ = d.do(ctx, ref, engine.On{}, func(c *conversation) error {
		if i := slices.IndexFunc(c.Open, func(o opening) bool { return o.Owner == owner }); i >= 0 {
			c.close(c.Open[i].Seq, outcome{status: agent.StatusNotSent})
		}
		return nil
	})
}

// begun is a send to make, or else the earlier one with its id.
type begun struct {
	seq        int64
	epoch, key string
	earlier    *agent.Effect
}

func (c *conversation) beginAutomation(e agent.Entry, seen store.Key, owner int64) (begun, error) {
	b := begun{epoch: c.Epoch, key: c.effectID(spaceAutomation, e.ID)}
	if o := c.opening(e.ID); o != nil {
		if b.seq = o.Seq; o.Owner != owner {
			return b, errWait
		}
		return b, nil
	}
	var r idRecord
	if c.tx.Get(seen, &r) {
		earlier := logEntry{Entry: agent.Entry{Effect: &agent.Effect{Status: agent.StatusDone}}} // if it has left the history
		c.tx.Peek(logKey(c.ref, r.Seq), &earlier)
		b.earlier = earlier.Effect
		return b, nil
	}
	if len(c.Provisional) > 0 {
		return b, errWait
	}
	o := c.open(e, owner)
	b.seq, o.Deadline = o.Seq, c.now.Add(sendTimeout+recordGrace)
	c.tx.Put(seen, idRecord{Seq: o.Seq, At: c.now})
	return b, nil
}

// deliver calls the sender once. An error that it does not explain is unknown.
func (d *Debouncer) deliver(ctx context.Context, m agent.Outgoing) (ids []string, err error) {
	if ctx.Err() != nil {
		return nil, &agent.NotSentError{Err: context.Cause(ctx)}
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	err = contain.Call(func() (err error) {
		ids, err = d.cfg.Sender.Send(ctx, m)
		return err
	})
	if outcomeOf(ids, err).status == agent.StatusUnknown && !errors.Is(err, agent.ErrUnknown) {
		err = fmt.Errorf("%w: %w", agent.ErrUnknown, err)
	}
	return ids, err
}

func outcomeOf(ids []string, err error) outcome {
	out := outcome{status: agent.StatusDone, ids: ids}
	if len(ids) > 0 {
		out.output, _ = json.Marshal(ids) // strings always encode
	}
	if err == nil {
		return out
	}
	_, notSent := errors.AsType[*agent.NotSentError](err)
	switch out.text = contain.Text(err); {
	case errors.Is(err, agent.ErrUnknown), len(ids) > 0: // some pieces have left
		out.status = agent.StatusUnknown
	case notSent:
		out.status = agent.StatusNotSent
	case errors.Is(err, agent.ErrRejected):
		out.status = agent.StatusFailed
	default:
		out.status = agent.StatusUnknown
	}
	return out
}

func resultOf(e *agent.Effect) (ids []string, err error) {
	switch {
	case e.Status == agent.StatusFailed:
		return nil, fmt.Errorf("%w earlier: %s", agent.ErrRejected, e.Error)
	case e.Status != agent.StatusDone:
		return nil, agent.ErrUnknown
	case len(e.Output) > 0:
		err = json.Unmarshal(e.Output, &ids)
	}
	return ids, err
}

// retrySend repeats a send that certainly did not leave. Each try begins anew,
// so a takeover in between stops it.
func retrySend(ctx context.Context, send func() ([]string, error)) ([]string, error) {
	for try := 1; ; try++ {
		ids, err := send()
		notSent, ok := errors.AsType[*agent.NotSentError](err)
		if !ok || errors.Is(err, agent.ErrUnknown) || try == sendTries || notSent.RetryAfter > longestDelay {
			return ids, err
		}
		if cause := engine.Sleep(ctx, max(notSent.RetryAfter, engine.Backoff(try, sendBackoff, longestDelay))); cause != nil {
			return nil, fmt.Errorf("%w: %w", cause, err)
		}
	}
}
