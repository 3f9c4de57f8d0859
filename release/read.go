package release

import (
	"context"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// Get returns a release with its definition.
func (s *Service) Get(ctx context.Context, tenant, agentID, releaseID string) (Release, error) {
	var v version
	h, err := s.read(ctx, tenant, agentID)
	if err == nil {
		v, err = s.getRelease(ctx, tenant, agentID, releaseID)
	}
	if err != nil {
		return Release{}, err
	}
	v.Release.Definition, err = v.hide(labels{}, h.mask)
	return *v.Release, err
}

// List returns a page of an agent's releases, newest first, and the cursor of
// the next. [Service.Live] says which is live.
func (s *Service) List(ctx context.Context, tenant, agentID string, page agent.Page) (_ []Release, next string, _ error) {
	return list[Release](ctx, s, tenant, releaseKind, agentID, page)
}

// Live returns the id of an agent's live release, or "" if none was activated.
// It costs one read, where [Service.Status] compares two definitions.
func (s *Service) Live(ctx context.Context, tenant, agentID string) (releaseID string, _ error) {
	h, err := s.read(ctx, tenant, agentID)
	if err != nil {
		return "", err
	}
	return h.Live, nil
}

// An Event is one entry of an agent's audit trail.
type Event struct {
	Seq  int64     `json:"seq"` // from 1, without gaps
	Kind EventKind `json:"kind"`
	At   time.Time `json:"at"`
	By   Actor     `json:"by"`

	DraftVersion int64  `json:"draftVersion,omitzero"` // that was saved or published
	ReleaseID    string `json:"releaseId,omitempty"`   // that was published or activated
	Reason       string `json:"reason,omitempty"`      // for forcing it

	// Activated says that the release became live, in place of PreviousReleaseID.
	Activated         bool   `json:"activated,omitzero"`
	PreviousReleaseID string `json:"previousReleaseId,omitempty"`
}

// EventKind says what was done.
type EventKind string

const (
	Saved     EventKind = "saved"
	Published EventKind = "published"
	Activated EventKind = "activated"
)

// Audit returns a page of an agent's saves, publications and activations,
// newest first, and the cursor of the next.
func (s *Service) Audit(ctx context.Context, tenant, agentID string, page agent.Page) (_ []Event, next string, _ error) {
	return list[Event](ctx, s, tenant, eventKind, agentID, page)
}

func list[T any](ctx context.Context, m *Service, tenant, kind, agentID string, page agent.Page) ([]T, string, error) {
	if _, err := m.read(ctx, tenant, agentID); err != nil {
		return nil, "", err
	}
	return engine.ListOf[T](ctx, m.db, engine.Key(tenant, kind, agentID), page, engine.Descending)
}

// read returns an agent's head to a caller that may read.
func (s *Service) read(ctx context.Context, tenant, agentID string) (*head, error) {
	if _, err := agent.Authorize(ctx, agent.ScopeRead); err != nil {
		return nil, err
	}
	return update(ctx, s, engine.On{Tenant: tenant}, agentID, func(_ *engine.Tx, h *head) (*head, error) { return h, nil })
}

func (s *Service) getRelease(ctx context.Context, tenant, agentID, id string) (version, error) {
	return update(ctx, s, engine.On{Tenant: tenant}, agentID, func(tx *engine.Tx, h *head) (version, error) { return h.release(tx, id) })
}
