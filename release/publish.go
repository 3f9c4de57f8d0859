package release

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
)

const maxReason = 2000 // characters

// A PublishRequest turns the draft into the next release.
type PublishRequest struct {
	AgentID string `json:"agentId"`

	// ExpectedContentHash is the hash of the draft that was reviewed. If the
	// draft now has another, publishing fails with a [*StaleError].
	ExpectedContentHash string `json:"expectedContentHash"`

	// Activate makes the release live, unless it is set to false.
	Activate *bool `json:"activate,omitempty"`
}

// Publish makes a release of the draft. It fails with definition.Problems if
// [Service.Validate] finds errors, and with [ErrNotPassed] if the draft has
// tests but no full passing run of this very content.
func (s *Service) Publish(ctx context.Context, tenant string, req PublishRequest) (Release, error) {
	by, err := engine.AuthorizeAdmin(ctx)
	if err != nil {
		return Release{}, err
	}
	return s.publish(ctx, tenant, req, Release{PublishedBy: actor(by)})
}

// ForcePublish is [Service.Publish] without the tests, and with every other
// check. The release keeps the reason.
func (s *Service) ForcePublish(ctx context.Context, tenant string, req PublishRequest, reason string) (Release, error) {
	by, err := engine.AuthorizeAdmin(ctx)
	if err != nil {
		return Release{}, err
	}
	reason = strings.TrimSpace(reason)
	if reason == "" || !utf8.ValidString(reason) || utf8.RuneCountInString(reason) > maxReason {
		return Release{}, fmt.Errorf("%w: reason must be text of 1 to %d characters", agent.ErrInvalid, maxReason)
	}
	return s.publish(ctx, tenant, req, Release{PublishedBy: actor(by), Basis: Forced, Reason: reason})
}

// publish completes and stores the release that proposed begins. The slow
// checks come first; the hash then proves that they were of what is committed.
func (s *Service) publish(ctx context.Context, tenant string, req PublishRequest, proposed Release) (Release, error) {
	if req.ExpectedContentHash == "" {
		return Release{}, fmt.Errorf("%w: expectedContentHash is empty; validate the draft to get it", agent.ErrInvalid)
	}
	activate := req.Activate == nil || *req.Activate
	reviewed := func(tx *engine.Tx, h *head) (draft, error) {
		d, err := s.draft(tx, h)
		if err == nil && d.hash != req.ExpectedContentHash {
			err = d.stale()
		}
		return d, err
	}
	d, err := update(ctx, s, engine.On{Tenant: tenant}, req.AgentID, reviewed)
	if err != nil {
		return Release{}, err
	}
	if err := refuse(s.problems(ctx, tenant, d.version)); err != nil {
		return Release{}, err
	}
	if proposed.Basis, err = s.basis(ctx, tenant, d, proposed.Basis); err != nil {
		return Release{}, err
	}
	return update(ctx, s, engine.On{Tenant: tenant, Once: true}, req.AgentID, func(tx *engine.Tx, h *head) (Release, error) {
		rel := proposed
		if rel.Basis == Tested {
			rel.TestRunID = s.db.Gate.Passed(tx, h.agentID, req.ExpectedContentHash)
		}
		d, err := reviewed(tx, h)
		if err == nil {
			err = refuse(s.goneTools(tx, d.version))
		}
		if err != nil {
			return Release{}, err
		}
		if rel.Basis == Tested && rel.TestRunID == "" {
			return Release{}, fmt.Errorf("%w; run all of them on this draft, or force it with a reason", ErrNotPassed)
		}
		return s.add(tx, d, rel, activate), nil
	})
}

// basis returns the ground on which d can be published.
func (s *Service) basis(ctx context.Context, tenant string, d draft, asked Basis) (Basis, error) {
	switch {
	case asked == Forced:
		return Forced, nil
	case d.Tests == "":
		return Untested, nil
	}
	found, err := s.inspect(ctx, tenant, d)
	if err == nil && found.Untestable != "" {
		err = fmt.Errorf("%w, and they cannot run (%s); force it with a reason", ErrNotPassed, found.Untestable)
	}
	return Tested, err
}

func (s *Service) add(tx *engine.Tx, d draft, rel Release, activate bool) Release {
	h, v := d.head, d.version
	h.Releases++
	rel.ID, rel.Number = newID("release", h.Releases), h.Releases
	rel.AgentID, rel.ContentHash, rel.PublishedAt = h.agentID, d.hash, tx.Now
	tx.Create(engine.Key(tx.Tenant, releaseKind, h.agentID, engine.Num(rel.Number)), rel)
	tx.Create(versionKey(tx.Tenant, h.agentID, rel.ID), version{v.Definition, v.AppTools, &rel})

	e := Event{Kind: Published, By: rel.PublishedBy, DraftVersion: h.Saves, ReleaseID: rel.ID, Reason: rel.Reason}
	switch {
	case activate:
		e.Activated, e.PreviousReleaseID, h.Live = true, h.Live, rel.ID
		s.serve(tx, h, rel.ID, v)
	case rel.Number == 1:
		// The draft was serving. A copy goes on doing so, out of reach of
		// later saves and of edits to its app tools.
		id := newID("draft", h.Saves)
		tx.Create(versionKey(tx.Tenant, h.agentID, id), v)
		s.serve(tx, h, id, v)
	}
	h.commit(tx, e)
	return rel
}

// A SetLiveRequest chooses the release that serves.
type SetLiveRequest struct {
	AgentID   string `json:"agentId"`
	ReleaseID string `json:"releaseId"`

	// ExpectedLiveReleaseID is the release that is live now, or empty if none is.
	ExpectedLiveReleaseID string `json:"expectedLiveReleaseId"`
}

// SetLive makes any release serve the next turn, and leaves the draft alone.
// It fails with definition.Problems if the release can no longer work, as when a
// credential was revoked, and with [agent.ErrConflict] if another is live than expected.
func (s *Service) SetLive(ctx context.Context, tenant string, req SetLiveRequest) error {
	by, err := engine.AuthorizeAdmin(ctx)
	if err != nil {
		return err
	}
	target := func(tx *engine.Tx, h *head) (version, error) {
		v, err := h.release(tx, req.ReleaseID)
		if err == nil && h.Live != req.ExpectedLiveReleaseID {
			err = fmt.Errorf("%w: the live release is %q, not the expectedLiveReleaseId", agent.ErrConflict, h.Live)
		}
		return v, err
	}
	v, err := update(ctx, s, engine.On{Tenant: tenant}, req.AgentID, target)
	if err != nil {
		return err
	}
	if err := refuse(s.problems(ctx, tenant, v)); err != nil {
		return err
	}
	_, err = update(ctx, s, engine.On{Tenant: tenant, Once: true}, req.AgentID, func(tx *engine.Tx, h *head) (none struct{}, _ error) {
		if _, err := target(tx, h); err != nil {
			return none, err
		}
		if err := refuse(s.goneTools(tx, v)); err != nil {
			return none, err
		}
		e := Event{Kind: Activated, By: actor(by), ReleaseID: req.ReleaseID, Activated: true, PreviousReleaseID: h.Live}
		h.Live = req.ReleaseID
		s.serve(tx, h, h.Live, v)
		h.commit(tx, e)
		return none, nil
	})
	return err
}

// serve points the agent at a version.
func (s *Service) serve(tx *engine.Tx, h *head, id string, v version) {
	h.Serving, h.ServingTools = id, toolIDs(v.AppTools)
	for _, follow := range s.db.Followers {
		follow(tx, h.agentID)
	}
}
