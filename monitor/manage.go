package monitor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// Get returns a monitor, or [agent.ErrNotFound].
func (m *Monitors) Get(ctx context.Context, tenant, id string) (Monitor, error) {
	r, err := m.get(ctx, tenant, id)
	return r.monitor(), err
}

func (m *Monitors) get(ctx context.Context, tenant, id string) (r record, _ error) {
	if !wellFormed(id) {
		return r, notFound(id)
	}
	got, err := m.db.Read(ctx, tenant, monitorKey(tenant, id))
	if err != nil {
		return r, err
	}
	if len(got[0].Value) == 0 {
		return r, notFound(id)
	}
	err = engine.Decode(got[0], &r)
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
// order is stable, and keeps each conversation's monitors together. A filtered
// page may be short without being the last.
func (m *Monitors) List(ctx context.Context, tenant string, f Filter, page agent.Page) (_ []Monitor, next string, _ error) {
	if states := []State{Armed, Fired, Expired, Cancelled, Errored}; f.State != "" && !slices.Contains(states, f.State) {
		return nil, "", invalid("monitorState is %.40q, want one of %q", f.State, states)
	}
	return m.list(ctx, agent.Ref{Tenant: tenant, Conversation: f.Conversation}, page, func(w Monitor) bool {
		return f.State == "" || f.State == w.State
	})
}

const defaultPage, maxPage = 50, 500

// list returns a page of the monitors that keep selects, from a conversation
// or, if that is empty, from the whole tenant.
func (m *Monitors) list(ctx context.Context, in agent.Ref, page agent.Page, keep func(Monitor) bool) (_ []Monitor, next string, _ error) {
	if err := engine.CheckTenant(in.Tenant); err != nil {
		return nil, "", err
	}
	prefix := engine.Key(in.Tenant, kindMonitor)
	if in.Conversation != "" {
		prefix = monitorsOf(in)
	}
	monitors, want := []Monitor{}, cmp.Or(page.Limit, defaultPage)
	for {
		page.Limit = want - len(monitors)
		records, next, err := engine.ListOf[record](ctx, m.db, prefix, page, engine.Ascending)
		if err != nil {
			return nil, "", err
		}
		for i := range records {
			if w := records[i].monitor(); (in.Conversation == "" || in.Conversation == w.Conversation) && keep(w) {
				monitors = append(monitors, w)
			}
		}
		// Half a page is enough: filling the last places would take a round trip each.
		if next == "" || len(monitors) > want/2 {
			return monitors, next, nil
		}
		page.Cursor = next
	}
}

// each calls f with all the monitors that list would go through.
func (m *Monitors) each(ctx context.Context, in agent.Ref, f func(Monitor)) error {
	_, _, err := m.list(ctx, in, agent.Page{Limit: maxPage}, func(w Monitor) bool {
		f(w)
		return false
	})
	return err
}

// Cancel ends an armed monitor without a wake and frees its slot. Cancelling
// again is harmless. If the monitor ended in another way first, Cancel returns
// it as it ended, with an error that wraps [agent.ErrConflict].
func (m *Monitors) Cancel(ctx context.Context, tenant, id string) (Monitor, error) {
	seen, err := m.get(ctx, tenant, id)
	if err != nil {
		return Monitor{}, err
	}
	monitor, err := m.cancel(ctx, &seen)
	if err == nil && monitor.State != Cancelled {
		err = fmt.Errorf("%w: the monitor had already ended, in the state %q", agent.ErrConflict, monitor.State)
	}
	return monitor, err
}

func (m *Monitors) cancel(ctx context.Context, seen *record) (Monitor, error) {
	return engine.Update(ctx, m.db, seen.on(), func(tx *engine.Tx) (_ Monitor, err error) {
		var r record
		if !tx.Get(seen.key(), &r) {
			return Monitor{}, notFound(seen.ID)
		}
		if r.State == Armed {
			err = m.end(tx, &r, Cancelled, nil)
		}
		return r.monitor(), err
	})
}
