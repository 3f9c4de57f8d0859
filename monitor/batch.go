package monitor

import (
	"context"
	"errors"
	"sync"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// eachIndexed calls f with the monitors whose ids are in a range of an index,
// a page at a time.
func (s *Service) eachIndexed(ctx context.Context, tenant string, index store.Range, f func([]record) error) error {
	return s.db.Each(ctx, index, func(page []store.Record) (bool, error) {
		return true, s.withMonitors(ctx, tenant, engine.DecodeAll[string](ctx, s.db, page), f)
	})
}

// withMonitors calls f with those of the monitors that exist.
func (s *Service) withMonitors(ctx context.Context, tenant string, ids []string, f func([]record) error) error {
	keys := make([]store.Key, len(ids))
	for i, id := range ids {
		keys[i] = monitorKey(tenant, id)
	}
	records, err := s.db.Read(ctx, tenant, keys...)
	if err != nil {
		return err
	}
	return f(engine.DecodeAll[record](ctx, s.db, records))
}

// A transition changes a monitor that is armed.
type transition func(*engine.Tx, *record) error

// updateAll runs the transition that plan returns for each monitor, if any, side
// by side so that they share commits. Trouble with one stops none of the others.
func (s *Service) updateAll(ctx context.Context, records []record, plan func(*record) transition) error {
	var wg sync.WaitGroup
	for i := range records {
		seen := &records[i]
		f := plan(seen)
		if f == nil {
			continue
		}
		wg.Go(func() {
			err := s.db.Do(ctx, s.onWake(seen), func(tx *engine.Tx) error {
				var r record
				if tx.Get(seen.key(), &r); r.State != Armed || r.ID != seen.ID {
					return nil
				}
				return f(tx, &r)
			})
			if err != nil && ctx.Err() == nil && !errors.Is(err, agent.ErrFenced) && !errors.Is(err, engine.ErrErasing) {
				s.config.Logger.ErrorContext(ctx, "turnkeep: a monitor could not be updated", "tenant", seen.Tenant, "monitor", seen.ID, "error", err)
			}
		})
	}
	wg.Wait()
	return context.Cause(ctx)
}
