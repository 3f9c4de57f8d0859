package release

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// supersededLife is how long a save that once served is kept for the retries
// of turns that began with it.
const supersededLife = 30 * 24 * time.Hour

// A SaveRequest replaces an agent's draft, or makes the agent.
type SaveRequest struct {
	AgentID string `json:"agentId"`

	// Definition may hold the masks that a read of this agent returned. Each
	// stands for its value, as long as its header and endpoint are the same.
	Definition *definition.Definition `json:"definition"`

	// BaseVersion is the [Draft.Version] that was edited, or 0 for a new agent.
	// If the draft has another, the save fails with a [*StaleError].
	// Without it the save overwrites.
	BaseVersion *int64 `json:"baseVersion,omitempty"`
}

// Save stores a draft. Until the agent is first published, the draft is also
// what contacts get. Its tests must be well-formed and its app tools must
// exist; other faults can be saved, and [Service.Validate] lists them.
func (s *Service) Save(ctx context.Context, tenant string, req SaveRequest) (Draft, error) {
	by, err := authorizeDraft(ctx, agent.ScopeWrite, agent.ScopeAdmin)
	if err != nil {
		return Draft{}, err
	}
	c, err := s.prepare(ctx, tenant, req)
	if err != nil {
		return Draft{}, err
	}
	var base *int64 // a copy, because the transition can outlive this call
	if req.BaseVersion != nil {
		base = new(*req.BaseVersion)
	}
	on := engine.On{Tenant: tenant, Keys: []store.Key{headKey(tenant, req.AgentID)}, Once: true}
	d, err := engine.Update(ctx, s.db, on, func(tx *engine.Tx) (draft, error) {
		h, absent := getHead(tx, req.AgentID)
		if base != nil && *base != h.Saves {
			if absent != nil {
				return draft{}, absent
			}
			return draft{}, s.stale(tx, h)
		}
		if err := s.save(tx, h, by, c); err != nil {
			return draft{}, err
		}
		d, err := s.draft(tx, h)
		return d, refuse(d.unknown, err)
	})
	if err != nil {
		return Draft{}, err
	}
	return d.view()
}

// prepare does the work of a save that needs no transition.
func (s *Service) prepare(ctx context.Context, tenant string, req SaveRequest) (*content, error) {
	if err := engine.CheckID("agentId", req.AgentID); err != nil {
		return nil, err
	}
	if req.Definition == nil {
		return nil, fmt.Errorf("%w: definition is missing", agent.ErrInvalid)
	}
	c, err := newContent(*req.Definition)
	if err == nil && maskPattern.Match(c.definition) {
		c, err = s.unmask(ctx, tenant, req)
	}
	if err == nil && c.tests != "" && s.db.Gate != nil {
		err = s.db.Gate.CheckTests(req.Definition.Tests)
	}
	return c, err
}

func (s *Service) save(tx *engine.Tx, h *head, by agent.Principal, c *content) error {
	if by.Kind == agent.Automation {
		if err := limitAutomation(h, c); err != nil {
			return err
		}
	}
	switch old := versionKey(tx.Tenant, h.agentID, h.Draft); {
	case h.Saves == 0:
		h.Secret = []byte(rand.Text())
	case h.DraftServed:
		tx.Expire(old, tx.Now.Add(supersededLife))
	default:
		tx.Delete(old)
	}
	h.Saves++
	h.Draft, h.DraftServed, h.SavedAt, h.SavedBy = newID("draft", h.Saves), h.Releases == 0, tx.Now, actor(by)
	h.Labels, h.Digest, h.Tests, h.DraftTools = c.labels, c.digest, c.tests, c.tools

	v := version{Definition: c.definition}
	for _, id := range c.tools {
		v.AppTools = append(v.AppTools, engine.ToolCopy{ID: id})
	}
	tx.Create(versionKey(tx.Tenant, h.agentID, h.Draft), v)
	if h.DraftServed {
		s.serve(tx, h, h.Draft, v)
	}
	h.commit(tx, Event{Kind: Saved, By: h.SavedBy, DraftVersion: h.Saves})
	return nil
}

// Draft returns an agent's draft.
func (s *Service) Draft(ctx context.Context, tenant, agentID string) (Draft, error) {
	if _, err := authorizeDraft(ctx, agent.ScopeRead, agent.ScopeWrite, agent.ScopeAdmin); err != nil {
		return Draft{}, err
	}
	d, err := update(ctx, s, engine.On{Tenant: tenant}, agentID, s.draft)
	if err != nil {
		return Draft{}, err
	}
	return d.view()
}

// A draft is a head's draft with its app tools as they are now.
type draft struct {
	*head
	version
	hash    string
	unknown definition.Problems // app tools that do not exist
}

func (s *Service) draft(tx *engine.Tx, h *head) (draft, error) {
	// Going on without the version lets one round trip fetch the tools as well.
	v, missing := h.load(tx, h.Draft)
	d := draft{head: h, version: version{Definition: v.Definition}}
	parts := []string{"content", h.Digest}
	for i, id := range h.DraftTools {
		var tool engine.ToolCopy
		var err error
		if s.db.AppTools != nil {
			tool, err = s.db.AppTools.Copy(tx, id)
		}
		if errors.Is(err, agent.ErrNotFound) {
			d.unknown = append(d.unknown, appToolProblem(i, err.Error()))
		} else if err != nil {
			return d, err
		}
		settings, err := digest(tool.Settings)
		if err != nil {
			return d, err
		}
		tool.ID = id
		d.AppTools, parts = append(d.AppTools, tool), append(parts, settings)
	}
	d.hash = h.sign(parts...)
	return d, missing
}

func (d draft) view() (Draft, error) {
	def, err := d.hide(d.Labels, d.mask)
	return Draft{d.agentID, d.Saves, d.hash, def, d.SavedAt, d.SavedBy}, err
}

func (d draft) snapshot() engine.Snapshot {
	return engine.Snapshot{AgentID: d.agentID, ContentHash: d.hash, Definition: d.Definition, AppTools: d.AppTools}
}

// stale returns the error that hands back the current draft.
func (s *Service) stale(tx *engine.Tx, h *head) error {
	d, err := s.draft(tx, h)
	if err != nil {
		return err
	}
	return d.stale()
}

func (d draft) stale() error {
	view, err := d.view()
	if err != nil {
		return err
	}
	return &StaleError{view}
}
