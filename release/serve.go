package release

import (
	"context"
	"sync"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// Respond answers the turn with the version of its agent that it began with,
// or with the one that serves now if it names none.
func (s *Service) Respond(ctx context.Context, t *agent.Turn) error {
	p, err := s.Program(ctx, t.Tenant, t.AgentID, t.Release)
	if err != nil {
		return err
	}
	return p.Respond(ctx, t)
}

// Program returns a version of an agent, ready to run: the one with the id of an
// [agent.Turn.Release], or with "" the one that serves now, which costs a read.
// Versions are built once and cached. It is for the host's own use and checks
// no scope.
func (s *Service) Program(ctx context.Context, tenant, agentID, id string) (*definition.Program, error) {
	if id == "" {
		var err error
		id, err = update(ctx, s, engine.On{Tenant: tenant}, agentID, func(tx *engine.Tx, _ *head) (string, error) {
			return links{s}.Pin(tx, agentID)
		})
		if err != nil {
			return nil, err
		}
	}
	key := programKey{tenant, agentID, id}
	for {
		e, mine := s.programs.entry(key)
		if mine {
			s.build(ctx, key, e)
		}
		select {
		case <-e.done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if mine || !e.abandoned {
			return e.program, e.err
		}
	}
}

func (s *Service) build(ctx context.Context, key programKey, e *entry) {
	type found struct {
		version
		labels
	}
	f, err := update(ctx, s, engine.On{Tenant: key.tenant}, key.agentID, func(tx *engine.Tx, h *head) (found, error) {
		if err := engine.CheckID("version", key.id); err != nil {
			return found{}, err
		}
		v, err := h.load(tx, key.id)
		return found{v, h.Labels}, err
	})
	e.err, e.abandoned = err, err != nil && ctx.Err() != nil
	if err == nil {
		e.err = contain.Call(func() error {
			def, err := f.decode(f.labels)
			if err != nil {
				return err
			}
			if s.db.AppTools != nil && len(f.AppTools) > 0 {
				// The builder hands these back in each turn, in place of bare ids.
				if def.AppTools, err = marshal(f.AppTools); err != nil {
					return err
				}
			}
			e.program, err = s.builder.Build(def)
			return err
		})
	}
	s.programs.finish(key, e, f.labels, len(f.Definition)+entryBytes, err == nil)
}

const (
	cacheBytes = 32 << 20 // of source text
	entryBytes = 4 << 10  // the least that an entry counts for
)

// programs caches built versions. Versions never change, so only their labels
// can go stale.
type programs struct {
	mu      sync.Mutex
	entries map[programKey]*entry
	bytes   int
}

type programKey struct{ tenant, agentID, id string }

type entry struct {
	done      chan struct{} // closed once the next three are set
	program   *definition.Program
	err       error
	abandoned bool // its builder's context ended, which must not fail others

	// Guarded by programs.mu, and zero until it is built.
	labels labels
	bytes  int
}

// entry returns key's entry, and whether it is new and the caller's to build.
func (c *programs) entry(key programKey) (_ *entry, mine bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil {
		return e, false
	}
	if c.entries == nil {
		c.entries = map[programKey]*entry{}
	}
	e := &entry{done: make(chan struct{})}
	c.entries[key] = e
	return e, true
}

func (c *programs) finish(key programKey, e *entry, l labels, bytes int, keep bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(e.done)
	if !keep {
		delete(c.entries, key)
		return
	}
	for victim := range c.entries { // in random order
		if c.bytes+bytes <= cacheBytes {
			break
		}
		c.evict(victim)
	}
	e.labels, e.bytes = l, bytes
	c.bytes += bytes
}

// relabel drops a program that was built under other labels.
func (c *programs) relabel(key programKey, l labels) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil && e.labels != l {
		c.evict(key)
	}
}

// evict spares an entry that is still being built.
func (c *programs) evict(key programKey) {
	if e := c.entries[key]; e.bytes > 0 {
		c.bytes -= e.bytes
		delete(c.entries, key)
	}
}
