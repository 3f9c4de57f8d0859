package monitor

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// Erase cancels a conversation's monitors and removes every record of them,
// undelivered wakes and notices included. If it fails, call it again.
// Package turnkeep does this when it erases a conversation.
func (s *Service) Erase(ctx context.Context, ref agent.Ref) error {
	if err := engine.CheckRef(ref); err != nil {
		return err
	}
	key := usageKey(ref)
	on := engine.On{Tenant: ref.Tenant, Keys: []store.Key{key, slotsKey(ref.Tenant)}}
	for done := false; !done; {
		before, err := engine.Update(ctx, s.db, on, func(tx *engine.Tx) (u usage, err error) {
			if stored := tx.Raw(key); len(stored.Value) > 0 {
				if err = engine.Decode(stored, &u); errors.Is(err, engine.ErrCorrupt) {
					u, err = usage{}, nil
					tx.Put(key, &u) // so that its monitors can end
				}
			}
			return u, err
		})
		if err != nil {
			return err
		}
		if err := s.eraseMonitors(ctx, ref); err != nil {
			return err
		}
		if err := s.db.Purge(ctx, "", engine.Key(ref.Tenant, kindOutbox, ref.Conversation)); err != nil {
			return err
		}
		done, err = engine.Update(ctx, s.db, on, func(tx *engine.Tx) (bool, error) {
			var u usage
			if known := tx.Get(key, &u); !known || u.Mark != before.Mark {
				return !known, nil
			}
			if u.Slots.Armed > 0 { // by monitors that could not be decoded
				freeTenantSlots(tx, u.Slots)
			}
			tx.Delete(key)
			return true, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) eraseMonitors(ctx context.Context, ref agent.Ref) error {
	return s.db.Each(ctx, engine.Under(monitorsOf(ref), 0), func(page []store.Record) (bool, error) {
		var g errgroup.Group
		for _, stored := range page {
			g.Go(func() error { return s.eraseMonitor(ctx, ref, stored) })
		}
		return true, g.Wait()
	})
}

func (s *Service) eraseMonitor(ctx context.Context, ref agent.Ref, stored store.Record) error {
	var seen record
	switch err := engine.Decode(stored, &seen); {
	case errors.Is(err, engine.ErrCorrupt):
		return s.remove(ctx, []store.Record{stored})
	case err != nil || seen.Ref != ref:
		return err
	}
	return s.db.Do(ctx, seen.on(), func(tx *engine.Tx) (err error) {
		var r record
		if tx.Get(stored.Key, &r); r.State == Armed {
			err = s.end(tx, &r, Cancelled, nil)
		}
		tx.Delete(stored.Key)
		return err
	})
}

// EraseTenant removes every record that turnkeep has of a tenant in the store,
// of monitors and of any other feature. Once begun, Run finishes it.
func (s *Service) EraseTenant(ctx context.Context, tenant string) error {
	return s.db.EraseTenant(ctx, tenant)
}

// tidy removes a conversation's monitors that ended longer ago than the
// retention, and its usage once nothing depends on it.
func (s *Service) tidy(ctx context.Context, j *engine.Job) error {
	var claimed usage
	if err := engine.Decode(j.Record, &claimed); err != nil {
		return err
	}
	ref := agent.Ref{Tenant: j.Tenant(), Conversation: engine.Parts(j.Key)[2]}
	now := engine.InstantOf(j.Now)
	next, kept := now.Add(s.config.Retention), false
	err := s.db.Each(ctx, engine.Under(monitorsOf(ref), 0), func(page []store.Record) (bool, error) {
		var old []store.Record
		for _, stored := range page {
			var r record
			switch err := engine.Decode(stored, &r); {
			case err != nil || r.Ref != ref:
			case r.State == Armed:
				kept = true
			case r.EndedAt.Add(s.config.Retention) > now:
				next, kept = min(next, r.EndedAt.Add(s.config.Retention)), true
			default:
				old = append(old, stored)
			}
		}
		return true, s.remove(ctx, old)
	})
	if err != nil {
		return err
	}
	return j.Finish(func(tx *engine.Tx) error {
		var u usage
		tx.Get(j.Key, &u)
		switch counted := len(u.Wakes) > 0 && u.Wakes[len(u.Wakes)-1].Add(day) > now; {
		case kept || u.Slots.Armed > 0 || u.Mark != claimed.Mark:
			// A busy conversation is tidied in batches, not once for each monitor.
			tx.Schedule(j.Key, tidyQueue, max(next, now.Add(s.config.Retention/8)).Time())
		case counted:
			tx.Schedule(j.Key, tidyQueue, min(next, u.Wakes[len(u.Wakes)-1].Add(day)).Time())
		default:
			tx.Delete(j.Key)
		}
		return nil
	})
}

// remove deletes records as they were read. It fails if one has changed.
func (s *Service) remove(ctx context.Context, records []store.Record) error {
	if len(records) == 0 {
		return nil
	}
	tx := make(store.Tx, len(records))
	for i, r := range records {
		tx[i] = store.Op{Kind: store.Delete, Record: store.Record{Key: r.Key, Version: r.Version}}
	}
	committed, err := s.db.Commit(ctx, []store.Tx{tx})
	switch {
	case err != nil:
		return engine.Unavailable(err)
	case !committed[0]:
		return agent.ErrConflict
	}
	return nil
}
