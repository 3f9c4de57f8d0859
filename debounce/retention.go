package debounce

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

func (l Limits) shortestRetention() time.Duration {
	return min(l.Retention, cmp.Or(l.HistoryRetention, l.Retention))
}

// A sweep removes what has outlived its retention from one conversation. It
// holds the conversation's lease, so no turn runs meanwhile.
type sweep struct {
	d    *Debouncer
	ref  agent.Ref
	now  engine.Instant
	next engine.Instant // when the first of what stays expires
	kept bool           // something stays
	last int64          // the seq of the last entry that has expired
}

func (d *Debouncer) sweep(ctx context.Context, job *engine.Job, ref agent.Ref, claimed *head) error {
	s := &sweep{d: d, ref: ref, now: engine.InstantOf(job.Now)}
	err := deleteWhere(ctx, s, kindID, func(r *idRecord) (expired, more bool) { return s.expired(r.At, d.cfg.Retention), true })
	if err == nil && claimed.Failed > 0 {
		err = s.failedTurns(ctx)
	}
	if err == nil && d.cfg.HistoryRetention > 0 {
		err = s.history(ctx, claimed)
	}
	if err != nil {
		return err
	}
	return d.finish(job, ref, func(c *conversation) {
		c.Unanswered = slices.DeleteFunc(c.Unanswered, func(b batch) bool { return b.Last <= s.last })
		idle := c.Seq == claimed.Seq && c.Failed == 0 && c.Unknown == 0 && !c.paused() && len(c.Pending)+len(c.Turns) == 0
		if idle && !s.kept && d.cfg.HistoryRetention > 0 {
			c.head = head{Epoch: newEpoch(), Window: c.Window}
			return
		}
		// Waiting a little longer makes sweeps few. Looking again after the
		// retention lets a HistoryRetention that is set later reach old history.
		shortest := d.cfg.shortestRetention()
		c.SweepAt = max(earliest(s.next, c.now.Add(shortest)), c.now.Add(shortest/8))
	})
}

func (s *sweep) expired(at engine.Instant, retention time.Duration) bool {
	if at.Add(retention) <= s.now {
		return true
	}
	s.next, s.kept = earliest(s.next, at.Add(retention)), true
	return false
}

func (s *sweep) failedTurns(ctx context.Context) error {
	return s.d.db.Each(ctx, engine.Under(prefix(s.ref, kindFailed), 0), func(records []store.Record) (bool, error) {
		// A turn cannot outlive its history: it would forget what it has done.
		records = slices.DeleteFunc(records, func(r store.Record) bool {
			var t turn
			return engine.Decode(r, &t) != nil || !s.expired(t.opened(), s.d.cfg.shortestRetention())
		})
		return true, s.d.do(ctx, s.ref, engine.On{}, func(c *conversation) error {
			for _, r := range records {
				if c.tx.Get(r.Key, nil) {
					c.tx.Delete(r.Key)
					c.Failed--
				}
			}
			return nil
		})
	})
}

// opened returns when the turn's oldest input came.
func (t *turn) opened() (at engine.Instant) {
	for _, b := range t.Batches {
		at = earliest(at, b.Opened)
	}
	return at
}

// history removes the oldest entries, up to the first that is young or still
// to be answered, and then the fates that were theirs alone.
func (s *sweep) history(ctx context.Context, h *head) error {
	needed := int64(math.MaxInt64)
	for _, t := range append([]turn{{Batches: h.Pending}}, h.Turns...) {
		for _, b := range t.Batches {
			needed = min(needed, b.ID)
		}
	}
	err := deleteWhere(ctx, s, kindLog, func(e *logEntry) (expired, more bool) {
		if e.Seq >= needed || !s.expired(engine.InstantOf(e.At), s.d.cfg.HistoryRetention) {
			return false, false
		}
		s.last = e.Seq
		return e.Effect == nil || e.Effect.Status != agent.StatusUnknown || e.Conversation != "", true
	})
	if err != nil {
		return err
	}
	return deleteWhere(ctx, s, kindFate, func(f *fateRecord) (expired, more bool) { return f.Last <= s.last, f.First <= s.last })
}

// deleteWhere walks the conversation's records of a kind, in order, and deletes
// those that judge finds expired, until it wants no more.
func deleteWhere[T any](ctx context.Context, s *sweep, kind string, judge func(*T) (expired, more bool)) error {
	return s.d.db.Each(ctx, engine.Under(prefix(s.ref, kind), 0), func(records []store.Record) (bool, error) {
		more := true
		records = slices.DeleteFunc(records, func(r store.Record) bool {
			var v T
			expired := false
			if more && engine.Decode(r, &v) == nil {
				expired, more = judge(&v)
			}
			s.kept = s.kept || !expired
			return !expired
		})
		_, err := s.d.db.DeleteAll(ctx, "", records)
		return more, err
	})
}
