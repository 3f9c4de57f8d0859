package testkit

import (
	"context"
	"sync"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/testkit/internal/script"
)

// A prepared is a plan that is ready to run.
type prepared struct {
	runner *Runner
	tests  []*script.Test
}

// load returns a run's plan, which a process compiles once for all its tests.
func (s *Service) load(ctx context.Context, ref runRef) (*prepared, error) {
	if p := s.runners.get(ref); p != nil {
		return p, nil
	}
	on := engine.On{Tenant: ref.tenant, Also: []store.Key{ref.planKey()}, Persist: true}
	stored, err := engine.Update(ctx, s.db, on, func(tx *engine.Tx) (stored plan, err error) {
		if !tx.Peek(ref.planKey(), &stored) {
			err = agent.ErrFenced
		}
		return stored, err
	})
	if err != nil {
		return nil, err
	}
	p, err := s.prepare(ref.tenant, stored)
	if err == nil {
		s.runners.put(ref, p)
	}
	return p, err
}

// A runnerCache holds the plans of recent runs. It is bounded because a run may
// end on another replica.
type runnerCache struct {
	mu    sync.Mutex
	plans map[runRef]*prepared
}

func (c *runnerCache) get(ref runRef) *prepared {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.plans[ref]
}

func (c *runnerCache) put(ref runRef, p *prepared) {
	const most = 64
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.plans == nil || len(c.plans) >= most {
		c.plans = map[runRef]*prepared{}
	}
	c.plans[ref] = p
}

func (c *runnerCache) drop(ref runRef) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.plans, ref)
}
