package monitor

import (
	"context"
	"encoding/json"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
)

// DocumentType is the read-only type under which data actions see monitors.
const DocumentType = "monitors"

// Reader returns the monitors as documents of the type [DocumentType], each the
// JSON of a [Monitor], for [action.Config.ReadOnlyTypes].
func (s *Service) Reader() action.DocumentReader { return reader{s} }

type reader struct{ m *Service }

func (r reader) Get(ctx context.Context, tenant, _, id string) (json.RawMessage, error) {
	w, err := r.m.Get(ctx, tenant, id)
	if err != nil {
		return nil, err
	}
	return w.document(), nil
}

func (r reader) Search(ctx context.Context, tenant string, q action.Query) (found []action.Document, next string, err error) {
	monitors, next, err := r.m.list(ctx, searched(tenant, q), q.Page, func(w Monitor) bool { return q.Matches(w.document()) })
	for _, w := range monitors {
		found = append(found, action.Document{ID: w.ID, Data: w.document()})
	}
	return found, next, err
}

func (r reader) Count(ctx context.Context, tenant string, q action.Query) (n int, _ error) {
	for w, err := range r.m.all(ctx, searched(tenant, q), "") {
		if err != nil {
			return 0, err
		}
		if q.Matches(w.document()) {
			n++
		}
	}
	return n, nil
}

// searched returns the conversation that a query is confined to, or else the tenant.
func searched(tenant string, q action.Query) agent.Ref {
	ref := agent.Ref{Tenant: tenant}
	_ = json.Unmarshal(q.Where["conversationId"], &ref.Conversation) // anything but a string confines nothing
	return ref
}

func (w Monitor) document() json.RawMessage {
	data, _ := json.Marshal(w) // all of it was decoded from JSON
	return data
}
