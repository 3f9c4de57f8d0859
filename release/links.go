package release

import (
	"encoding/json"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// links is what a service offers to the transitions of other features.
type links struct{ m *Service }

func (links) Key(tenant, agentID string) store.Key { return headKey(tenant, agentID) }

// Pin returns "" for an agent that has no draft, which leaves it to the host.
func (l links) Pin(tx *engine.Tx, agentID string) (string, error) {
	var p pin
	if tx.Peek(headKey(tx.Tenant, agentID), &p) {
		l.m.programs.relabel(programKey{tx.Tenant, agentID, p.Serving}, p.Labels)
	}
	return p.Serving, nil
}

func (l links) Snapshot(tx *engine.Tx, agentID string) (engine.Snapshot, error) {
	h, err := getHead(tx, agentID)
	if err != nil {
		return engine.Snapshot{}, err
	}
	d, err := l.m.draft(tx, h)
	return d.snapshot(), err
}

func (links) Listing(tx *engine.Tx, toolID string) (agentIDs []string) {
	tx.Get(listingKey(tx.Tenant, toolID), &agentIDs)
	return agentIDs
}

func (l links) Assign(tx *engine.Tx, by agent.Principal, agentID, toolID string) error {
	if err := engine.CheckID("agentId", agentID); err != nil {
		return err
	}
	h, err := getHead(tx, agentID)
	if err != nil || slices.Contains(h.DraftTools, toolID) {
		return err
	}
	v, err := h.load(tx, h.Draft)
	if err != nil {
		return err
	}
	def, err := v.decode(h.Labels)
	if err != nil {
		return err
	}
	def.AppTools, _ = json.Marshal(append(h.DraftTools, toolID)) // strings always encode
	c, err := newContent(*def)
	if err != nil {
		return err
	}
	return l.m.save(tx, h, by, c)
}
