package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
)

const (
	maxFailures = 3

	// callTimeout bounds a poll, and any other call to the host, in real time.
	callTimeout = 25 * time.Second
)

var errOverrun = fmt.Errorf("no answer within %v", callTimeout)

// A verdict is what one look at a monitor found. The zero value is "not yet".
type verdict struct {
	met      bool
	snapshot json.RawMessage
	failure  error
	final    bool // the failure will not pass
}

// ring handles a time watch that is due, and a document watch that has expired.
func (s *Service) ring(_ context.Context, j *engine.Job) error {
	var claimed record
	if err := engine.Decode(j.Record, &claimed); err != nil {
		return err
	}
	return s.finish(j, &claimed, func(tx *engine.Tx, r *record) error {
		if r.Type == TimeWatch && !tx.Now.Before(r.FireAt.Time()) {
			return s.apply(tx, r, verdict{met: true})
		}
		return s.apply(tx, r, verdict{})
	})
}

// finish releases the monitor that j holds, and runs f on it if it is still armed.
func (s *Service) finish(j *engine.Job, claimed *record, f func(*engine.Tx, *record) error) error {
	on := s.onWake(claimed)
	on.Claimed = &j.Record
	return s.db.Do(j.Settle(), on, func(tx *engine.Tx) error {
		if err := j.Release(tx); err != nil {
			return err
		}
		var r record
		if tx.Get(j.Key, &r); r.State != Armed {
			return nil
		}
		return f(tx, &r)
	})
}

// onWake names the records of a worker's transition that may wake r's conversation.
func (s *Service) onWake(r *record) engine.On {
	on := r.on()
	if on.Persist = true; s.wakes == nil && s.db.Inbox != nil {
		on.Keys = append(on.Keys, s.db.Inbox.Key(r.Ref))
	}
	return on
}

func (r *record) expired(now time.Time) bool {
	return !now.Before(max(r.ExpiresAt, r.FireAt.Add(grace)).Time())
}

// apply moves an armed monitor on by a verdict.
func (s *Service) apply(tx *engine.Tx, r *record, v verdict) error {
	switch {
	case r.expired(tx.Now):
		return s.end(tx, r, Expired, nil)
	case v.failure == nil:
		if r.Failures, r.Error = 0, ""; v.met {
			return s.end(tx, r, Fired, v.snapshot)
		}
	case v.final:
		r.Error = contain.Text(v.failure)
		return s.end(tx, r, Errored, nil)
	default:
		r.Error = contain.Text(v.failure)
		if r.Failures++; r.Failures >= maxFailures {
			r.Error = fmt.Sprintf("%d checks failed in a row; the last: %s", r.Failures, r.Error)
			return s.end(tx, r, Errored, nil)
		}
	}
	r.save(tx)
	return nil
}

// end gives an armed monitor its final state. It is the only way out of Armed,
// so the slots, the wake and the notice always commit with that state.
func (s *Service) end(tx *engine.Tx, r *record, state State, snapshot json.RawMessage) error {
	r.State, r.EndedAt = state, engine.InstantOf(tx.Now)
	var u usage
	key := usageKey(r.Ref)
	tx.Get(key, &u)
	wake := state == Fired || r.AlwaysWake && state != Cancelled
	if limit := s.config.Limits.FiresPerDay; wake && !u.countWake(r.EndedAt, limit) {
		if wake = false; state != Errored {
			r.State, r.Error = Errored, fmt.Sprintf("monitors have already woken the conversation %d times in 24 hours", limit)
		}
	}
	u.Slots.add(-1, r.slots())
	tx.Put(key, &u)
	freeTenantSlots(tx, r.slots())
	switch r.Type {
	case DocumentWatch:
		removeWatcher(tx, r)
	case ToolWatch:
		tx.Delete(r.pollerKey())
	}
	r.save(tx)

	if r.State == Errored {
		s.tell(tx, r)
	}
	if !wake {
		return nil
	}
	if r.State == Errored {
		snapshot = snapshotOf(struct {
			Error string `json:"error"`
		}{r.Error})
	}
	return s.wake(tx, r, snapshot)
}

func (s *Service) wake(tx *engine.Tx, r *record, snapshot json.RawMessage) error {
	w := Wake{ID: r.ID, Ref: r.Ref, State: r.State, At: tx.Now, Note: r.Note, Depth: r.Depth + 1, Snapshot: snapshot}
	switch {
	case s.wakes != nil:
		s.wakes.Add(tx, r.outboxKey(wakeQueue), w)
		return nil
	case s.db.Inbox == nil:
		return invalid("Config.Sink is nil, so the wake has nowhere to go")
	}
	return s.db.Inbox.Wake(tx, agent.Entry{
		Message: agent.Message{Tenant: w.Tenant, Conversation: w.Conversation, ID: w.ID, Author: agent.FromAutomation, Text: w.Text()},
		Kind:    agent.KindEvent,
		Depth:   w.Depth,
	})
}

func (s *Service) tell(tx *engine.Tx, r *record) {
	// The reason can quote a document, so it stays out of the log.
	tx.After(func() {
		s.config.Logger.Warn("turnkeep: a monitor stopped with an error", "tenant", r.Tenant, "monitor", r.ID)
	})
	if s.notices != nil {
		s.notices.Add(tx, r.outboxKey(noticeQueue), agent.Notice{
			ID: r.ID + "/error", Ref: r.Ref, Kind: agent.NoticeMonitor, At: tx.Now, Subject: r.ID, Reason: r.Error,
		})
	}
}

// ask calls the host. It contains a panic, and returns errOverrun after
// callTimeout even if f ignores its context.
func ask[T any](ctx context.Context, f func(context.Context) (T, error)) (zero T, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errOverrun)
	defer cancel()
	var result T
	done := make(chan error, 1)
	go func() {
		done <- contain.Call(func() (err error) {
			result, err = f(ctx)
			return err
		})
	}()
	select {
	case err := <-done:
		if ctx.Err() == nil {
			return result, err
		}
	case <-ctx.Done():
	}
	return zero, context.Cause(ctx)
}

// An outage is a failure of the host, which says nothing about the monitor.
func outage(what string, err error) error {
	return fmt.Errorf("%s: %w", what, &outageError{err})
}

type outageError struct{ error }

func (e *outageError) Unwrap() []error { return []error{e.error, agent.ErrUnavailable} }

func isOutage(err error) bool { return errors.Is(err, agent.ErrUnavailable) }
