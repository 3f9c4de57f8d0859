package appaction

import (
	"context"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// Erase removes a conversation's prepared changes, runs and notices. Erasing it
// through debounce does this too. If it fails, call it again.
func (s *Service) Erase(ctx context.Context, ref agent.Ref) error {
	if err := engine.CheckRef(ref); err != nil {
		return err
	}
	const batch = 100
	err := s.db.Each(ctx, engine.Under(conversationKey(ref, ofRun), batch), func(index []store.Record) (bool, error) {
		keys := s.runKeys(ctx, ref.Tenant, index)
		return true, s.db.Do(ctx, engine.On{Tenant: ref.Tenant, Keys: keys}, func(tx *engine.Tx) error {
			for _, key := range keys {
				if r := new(runRecord); tx.Get(key, r) {
					r.remove(tx)
				}
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	// The index is left out: an entry goes only with its run.
	return s.db.Purge(ctx, "", conversationKey(ref, ofPrepared), conversationKey(ref, ofMark), conversationKey(ref, ofNotice))
}

// EraseTenant removes every record that turnkeep has of a tenant in the store,
// of app tools and of any other feature. Once begun, Run finishes it.
func (s *Service) EraseTenant(ctx context.Context, tenant string) error {
	return s.db.EraseTenant(ctx, tenant)
}
