package monitor

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/paging"
	"github.com/turnkeep/turnkeep/store"
)

// Get returns a monitor, or [agent.ErrNotFound].
func (s *Service) Get(ctx context.Context, tenant, id string) (Monitor, error) {
	r, err := s.get(ctx, tenant, id)
	return r.monitor(), err
}

func (s *Service) get(ctx context.Context, tenant, id string) (r record, _ error) {
	if !wellFormed(id) {
		return r, notFound(id)
	}
	got, err := s.db.Read(ctx, tenant, monitorKey(tenant, id))
	if err != nil {
		return r, err
	}
	if len(got[0].Value) > 0 {
		err = engine.Decode(got[0], &r)
	}
	if err == nil && r.ID != id {
		return record{}, notFound(id)
	}
	return r, err
}

func notFound(id string) error {
	return fmt.Errorf("%w: no monitor has the id %.64q; list the monitors to find it", agent.ErrNotFound, id)
}

// A Filter selects monitors. Its empty fields select all.
type Filter struct {
	Conversation string `json:"conversationId,omitempty"`
	State        State  `json:"monitorState,omitempty"`
}

// List returns a page of a tenant's monitors and the cursor of the next. The
// order is stable, and keeps each conversation's monitors together. A call reads
// at most 5,000, so a filtered page may be short, or empty, and not be the last.
func (s *Service) List(ctx context.Context, tenant string, f Filter, page agent.Page) (_ []Monitor, next string, _ error) {
	if states := []State{Armed, Fired, Expired, Cancelled, Errored}; f.State != "" && !slices.Contains(states, f.State) {
		return nil, "", invalid("monitorState is %.40q, want one of %q", f.State, states)
	}
	return s.list(ctx, agent.Ref{Tenant: tenant, Conversation: f.Conversation}, page, func(w Monitor) bool {
		return f.State == "" || f.State == w.State
	})
}

// maxRead bounds the monitors that one page of a filtered list looks at.
const maxRead = 5000

// list returns a page of the monitors that keep selects. Its cursor is an id.
func (s *Service) list(ctx context.Context, in agent.Ref, page agent.Page, keep func(Monitor) bool) (_ []Monitor, next string, _ error) {
	limit, err := paging.Limit(page)
	switch {
	case err != nil:
		return nil, "", err
	case page.Cursor != "" && !wellFormed(page.Cursor):
		return nil, "", invalid("cursor is not one that a list returned")
	}
	monitors, read := []Monitor{}, 0
	for w, err := range s.all(ctx, in, page.Cursor) {
		switch read++; {
		case err != nil:
			return nil, "", err
		case read > maxRead:
			return monitors, w.ID, nil
		case !keep(w):
		case len(monitors) == limit:
			return monitors, w.ID, nil
		default:
			monitors = append(monitors, w)
		}
	}
	return monitors, "", nil
}

// all yields the monitors of a conversation or, if that is empty, of the whole
// tenant. It begins at the id first, unless that is empty.
func (s *Service) all(ctx context.Context, in agent.Ref, first string) iter.Seq2[Monitor, error] {
	keys := engine.Under(engine.Key(in.Tenant, kindMonitor), 0)
	if in.Conversation != "" {
		keys = engine.Under(monitorsOf(in), 0)
	}
	if first != "" {
		keys.Start = min(max(keys.Start, monitorKey(in.Tenant, first)), keys.End)
	}
	return func(yield func(Monitor, error) bool) {
		err := engine.CheckTenant(in.Tenant)
		if err == nil {
			err = s.db.Each(ctx, keys, func(page []store.Record) (bool, error) {
				for _, r := range engine.DecodeAll[record](ctx, s.db, page) {
					if (in.Conversation == "" || in.Conversation == r.Conversation) && !yield(r.monitor(), nil) {
						return false, nil
					}
				}
				return true, nil
			})
		}
		if err != nil {
			yield(Monitor{}, err)
		}
	}
}

// Cancel ends an armed monitor without a wake and frees its slot. Cancelling
// again is harmless. If the monitor ended in another way first, Cancel returns
// it as it ended, with an error that wraps [agent.ErrConflict].
func (s *Service) Cancel(ctx context.Context, tenant, id string) (Monitor, error) {
	seen, err := s.get(ctx, tenant, id)
	if err != nil {
		return Monitor{}, err
	}
	monitor, err := s.cancel(ctx, &seen)
	if err == nil && monitor.State != Cancelled {
		err = fmt.Errorf("%w: the monitor had already ended, in the state %q", agent.ErrConflict, monitor.State)
	}
	return monitor, err
}

func (s *Service) cancel(ctx context.Context, seen *record) (Monitor, error) {
	return engine.Update(ctx, s.db, seen.on(), func(tx *engine.Tx) (_ Monitor, err error) {
		var r record
		if tx.Get(seen.key(), &r); r.ID != seen.ID {
			return Monitor{}, notFound(seen.ID)
		}
		if r.State == Armed {
			err = s.end(tx, &r, Cancelled, nil)
		}
		return r.monitor(), err
	})
}
