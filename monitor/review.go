package monitor

import (
	"cmp"
	"context"

	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// AgentChanged has an agent's tool watches compared with its tools now, and not
// only at their next poll. Package turnkeep does this whenever another release
// begins to serve.
func (s *Service) AgentChanged(ctx context.Context, tenant, agentID string) error {
	if err := checkAgentID(agentID); err != nil || s.config.Tools == nil {
		return err
	}
	on := engine.On{Tenant: tenant, Keys: []store.Key{engine.Key(tenant, kindAgent, agentID)}}
	return s.db.Do(ctx, on, func(tx *engine.Tx) error {
		agentChanged(tx, agentID)
		return nil
	})
}

func agentChanged(tx *engine.Tx, agentID string) {
	key, changes := engine.Key(tx.Tenant, kindAgent, agentID), 0
	tx.Get(key, &changes)
	tx.Put(key, changes+1)
	tx.Schedule(key, agentQueue, tx.Now)
}

// review stops the watches whose tool an agent's change has affected.
func (s *Service) review(ctx context.Context, j *engine.Job) error {
	var claimed int
	if err := engine.Decode(j.Record, &claimed); err != nil {
		return err
	}
	pollers := engine.Under(engine.Key(j.Tenant(), kindPoller, engine.Parts(j.Key)[2]), 0)
	err := s.eachIndexed(ctx, j.Tenant(), pollers, func(records []record) error {
		// Tools are looked up after the monitors were read, so none is older than its monitor.
		var down error
		verdicts := map[[2]string]error{} // a lookup costs a read, and most watches share their tool
		err := s.updateAll(ctx, records, func(seen *record) transition {
			if down != nil {
				return nil
			}
			tool := [2]string{seen.Tool.Name, seen.Tool.Fingerprint}
			err, known := verdicts[tool]
			if !known {
				_, err = s.current(ctx, seen)
				verdicts[tool] = err
			}
			if isOutage(err) {
				down = err
			}
			if err == nil || down != nil {
				return nil
			}
			return func(tx *engine.Tx, r *record) error { return s.apply(tx, r, verdict{failure: err, final: true}) }
		})
		return cmp.Or(err, down)
	})
	if err != nil {
		return err
	}
	return j.Finish(func(tx *engine.Tx) error {
		var changes int
		if tx.Get(j.Key, &changes); changes == claimed {
			tx.Delete(j.Key)
		} else {
			tx.Schedule(j.Key, agentQueue, tx.Now)
		}
		return nil
	})
}
