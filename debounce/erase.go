package debounce

import (
	"context"
	"errors"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// Erase fences a conversation's turn and removes every record of it. Until it
// is done, the conversation refuses messages with [agent.ErrConflict]; after
// that they start a new one. If it is interrupted, a worker finishes it.
func (d *Debouncer) Erase(ctx context.Context, ref agent.Ref) error {
	if err := engine.CheckRef(ref); err != nil {
		return err
	}
	k := headKey(ref)
	err := d.db.Do(ctx, engine.On{Tenant: ref.Tenant, Keys: []store.Key{k}}, func(tx *engine.Tx) error {
		// The head is not decoded, so that a damaged one can be erased too.
		tx.Delete(k) // with its lease
		tx.Put(k, head{Erasing: true})
		tx.Schedule(k, turnQueue, tx.Now.Add(engine.ErasureHandover))
		for _, f := range filters {
			tx.Delete(flagKey(ref, f))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if a, ok := d.running.Load(ref); ok {
		a.(*attempt).cancel(agent.ErrFenced)
	}
	return d.finishErasure(ctx, ref)
}

// errErased stops an eraser that another has overtaken, before it takes the
// records of a new conversation with the same name.
var errErased = errors.New("the erasure is over")

func (d *Debouncer) finishErasure(ctx context.Context, ref agent.Ref) error {
	k := headKey(ref)
	ctx = d.db.WithGuard(ctx, ref.Tenant, k, func(tx *engine.Tx) error {
		if h := (head{}); !tx.Peek(k, &h) || !h.Erasing {
			return errErased
		}
		return nil
	})
	err := d.purge(ctx, ref)
	if err == nil {
		err = d.db.Do(ctx, engine.On{Tenant: ref.Tenant, Keys: []store.Key{k}}, func(tx *engine.Tx) error {
			tx.Delete(k)
			return nil
		})
	}
	if errors.Is(err, errErased) {
		return nil
	}
	return err
}

// purge removes all that the features keep about a conversation, but for its head.
func (d *Debouncer) purge(ctx context.Context, ref agent.Ref) error {
	for _, erase := range d.db.Erasers {
		if err := erase(ctx, ref); err != nil {
			return err
		}
	}
	return d.db.Purge(ctx, "", engine.Key(ref.Tenant, body, ref.Conversation))
}

// EraseTenant is [Debouncer.Erase] for everything that the store holds about a
// tenant, of every feature.
func (d *Debouncer) EraseTenant(ctx context.Context, tenant string) error {
	err := d.db.EraseTenant(ctx, tenant)
	for ref, a := range d.running.Range {
		if err == nil && ref.(agent.Ref).Tenant == tenant {
			a.(*attempt).cancel(agent.ErrFenced)
		}
	}
	return err
}
